"""What the console's forms must know of the server. They import it as shared.js."""

import json

from scrubjay.domain.records import Json
from scrubjay.domain.startup import FIRST_NAME, PERSONA
from scrubjay.gateway.platforms import PLATFORMS
from scrubjay.gateway.slack_app import creation_link
from scrubjay.models.providers import CLOUDS, DIALECTS, SELF_HOSTED

_TITLES = {
    "openai": "OpenAI",
    "openrouter": "OpenRouter",
    "vllm": "vLLM",
    "lmstudio": "LM Studio",
    "deepseek": "DeepSeek",
    "xai": "xAI",
    "azure": "Azure OpenAI",
    "bedrock": "Amazon Bedrock",
    "vertex": "Google Vertex AI",
}
_PLACES = {"azure": ["base_url"], "bedrock": ["region"], "vertex": ["project", "region"]}


def _provider(name: str) -> Json:
    dialect = DIALECTS[name]
    return {
        "title": _TITLES.get(name, name.capitalize()),
        "base_url": dialect.base_url,
        "key_env": dialect.key_env,
        "takes_key": bool(dialect.key_env),
        "needs": _PLACES.get(name, []) if name in (*CLOUDS, *SELF_HOSTED) else ["key"],
    }


def shared_script() -> bytes:
    constants = {
        "FIRST_NAME": FIRST_NAME,
        "PERSONA": PERSONA,
        "PROVIDERS": {name: _provider(name) for name in DIALECTS},
        "PLATFORMS": {
            kind: {"has_app_token": each.has_app_token, "has_homeserver": each.has_homeserver}
            for kind, each in PLATFORMS.items()
        },
        "SLACK_APP_LINK": creation_link(),
    }
    return "".join(f"export const {name} = {json.dumps(value)};\n" for name, value in constants.items()).encode()
