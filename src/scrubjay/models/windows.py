"""How many tokens of prompt a model takes: by the user's setting, else by its provider, else by `genai-prices`."""

from scrubjay.domain.messages import Text, ToolCall, ToolResult
from scrubjay.domain.prompts import Prompt
from scrubjay.domain.text import to_json
from scrubjay.models.known_models import capabilities_of
from scrubjay.models.listing import ListedModel
from scrubjay.models.model_data import ModelData
from scrubjay.models.providers import SELF_HOSTED, Endpoint

DEFAULT_WINDOW = 32_768
LOADED_WINDOW = 16_384  # for Ollama and LM Studio: room for an agent, at about 2 GB beside a model of 8B
SMALLEST_LOADED = 2048
_SHARED_WITH_OUTPUT = 400_000


def configured_window(endpoint: Endpoint, name: str) -> int | None:
    config = endpoint.config
    if endpoint.kind != "ollama":
        return config.context_windows.get(name) or config.context_window
    options = config.extra_body.get("options")
    if isinstance(options, dict) and type(sent := options.get("num_ctx")) is int and sent > 0:
        return sent
    plain, windows = name.removesuffix(":latest"), config.context_windows
    return windows.get(name) or windows.get(plain) or windows.get(f"{plain}:latest") or config.context_window


def served_window(endpoint: Endpoint, name: str, listed: ListedModel, data: ModelData) -> int:
    if endpoint.kind in ("ollama", "lmstudio"):
        window = listed.window or endpoint.default_window or LOADED_WINDOW
        return min(window, listed.max_window or window)
    if endpoint.kind in SELF_HOSTED:
        return listed.window or DEFAULT_WINDOW
    stated = listed.window or data.window(endpoint.dialect.service or data.service_at(endpoint.public_url), name)
    return prompt_window(name, stated)


def prompt_window(name: str, stated: int | None) -> int:
    """OpenAI states its large windows with the output in them, and refuses a prompt that reaches into that part.

    Its figures are round. A gateway that gives 922,000 has already taken the output off.
    """
    known = capabilities_of(name)
    if stated and known.reasons and stated >= _SHARED_WITH_OUTPUT and stated % 50_000 == 0:
        return stated - (known.output or 0)
    return stated or DEFAULT_WINDOW


def rough_tokens(prompt: Prompt) -> int:
    size = len(prompt.system) + sum(len(tool.description) + len(to_json(tool.parameters)) for tool in prompt.tools)
    for message in prompt.messages:
        size += sum(len(part.text) for part in message.parts if isinstance(part, Text | ToolResult))
        size += sum(len(part.arguments) for part in message.parts if isinstance(part, ToolCall))
    return size // 4
