"""Where models are served: the `[providers.NAME]` tables, and how each service differs."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from scrubjay.domain.records import Json
from scrubjay.models.prices import Price

Kind = Literal[
    "openai", "anthropic", "gemini", "openrouter", "groq", "mistral", "deepseek", "xai", "moonshot",
    "azure", "bedrock", "vertex", "ollama", "vllm", "lmstudio",
]  # fmt: skip
CLOUDS = ("azure", "bedrock", "vertex")  # each account has its own address, and can sign in without a key
SELF_HOSTED = ("ollama", "vllm", "lmstudio")
Tokens = Annotated[int, Meta(gt=0)]


class Provider(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[providers.NAME]` table."""

    kind: Kind | None = None  # None: told from the table's name or the address, else "openai"
    base_url: str | None = None
    api: Literal["responses", "chat"] | None = None  # None: chosen for each model
    region: str | None = None  # of Bedrock and Vertex
    project: str | None = None  # of Vertex
    api_key_env: str | tuple[str, ...] = ()  # several keys are tried in order
    models: tuple[str, ...] = ()  # if given, the provider is not asked for its list
    context_window: Tokens | None = None
    context_windows: dict[str, Tokens] = {}  # by model
    prices: dict[str, Price] = {}  # by model
    timeout: Annotated[float, Meta(gt=0)] = 300  # seconds of silence
    retries: Annotated[int, Meta(ge=0, le=10)] = 2
    headers: dict[str, str] = {}
    extra_body: Json = {}  # added to every chat request


class Dialect(Struct, frozen=True):
    """What one service does differently from plain chat completions."""

    protocol: Literal["openai", "responses", "anthropic", "ollama", "converse"] = "openai"
    base_url: str | None = None
    url_env: str | None = None
    key_env: str | None = None
    favourites: tuple[str, ...] = ()  # the first that it lists is its default model
    service: str | None = None  # its id in `genai-prices`
    lists_all: bool = True  # it serves no name that its listing lacks
    output_limit_field: str = "max_tokens"
    responses: bool = False  # it may have the Responses API, which OpenAI's reasoning models need
    parallel_switch: bool = True  # it knows `parallel_tool_calls`
    speaker_names: bool = True  # it knows a message's `name`
    call_id_length: int | None = None  # ids must be exactly this many letters and digits
    signatures: Literal["gemini", "openrouter"] | None = None  # the format of reasoning signatures
    returns_reasoning: bool = False  # it wants `reasoning_content` back beside tool calls
    reasoning_object: bool = False  # it takes `reasoning: {...}` in place of `reasoning_effort`


PLAIN = Dialect()
# A new service needs a row here, and its name in `Kind`.
DIALECTS: dict[str, Dialect] = {
    "anthropic": Dialect(
        protocol="anthropic",
        base_url="https://api.anthropic.com/v1",
        url_env="ANTHROPIC_BASE_URL",
        key_env="ANTHROPIC_API_KEY",
        favourites=("claude-sonnet-5-6", "claude-sonnet"),
        service="anthropic",
    ),
    "openai": Dialect(
        base_url="https://api.openai.com/v1",
        url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        favourites=("gpt-5.4-mini", "gpt-5-mini", "gpt-4.1-mini", "gpt-4o-mini"),
        service="openai",
        output_limit_field="max_completion_tokens",
        responses=True,
    ),
    "gemini": Dialect(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_env="GEMINI_API_KEY",
        favourites=("gemini-flash-latest", "gemini-2.5-flash"),
        service="google",
        parallel_switch=False,
        speaker_names=False,
        signatures="gemini",
    ),
    "openrouter": Dialect(
        base_url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        favourites=("openai/gpt-5.4-mini", "openai/gpt-5-mini", "openrouter/auto"),
        service="openrouter",
        signatures="openrouter",
        reasoning_object=True,
    ),
    "vllm": Dialect(base_url="http://127.0.0.1:8000/v1", url_env="VLLM_BASE_URL", key_env="VLLM_API_KEY"),
    "lmstudio": Dialect(base_url="http://127.0.0.1:1234/v1", url_env="LMSTUDIO_BASE_URL", speaker_names=False),
    "ollama": Dialect(protocol="ollama", base_url="http://127.0.0.1:11434/v1", url_env="OLLAMA_BASE_URL"),
    "groq": Dialect(
        base_url="https://api.groq.com/openai/v1",
        key_env="GROQ_API_KEY",
        favourites=("openai/gpt-oss-120b", "llama-3.3-70b-versatile"),
        service="groq",
        output_limit_field="max_completion_tokens",
        speaker_names=False,
    ),
    "mistral": Dialect(
        base_url="https://api.mistral.ai/v1",
        key_env="MISTRAL_API_KEY",
        favourites=("mistral-medium-latest", "mistral-small-latest"),
        service="mistral",
        call_id_length=9,
        speaker_names=False,
    ),
    "deepseek": Dialect(
        base_url="https://api.deepseek.com/v1",
        key_env="DEEPSEEK_API_KEY",
        favourites=("deepseek-flash", "deepseek-v4-flash", "deepseek-chat"),
        service="deepseek",
        returns_reasoning=True,
    ),
    "xai": Dialect(
        base_url="https://api.x.ai/v1",
        key_env="XAI_API_KEY",
        favourites=("grok-4.7", "grok-4"),
        service="x-ai",
        lists_all=False,  # it leaves out aliases
    ),
    "moonshot": Dialect(
        base_url="https://api.moonshot.ai/v1",
        key_env="MOONSHOT_API_KEY",
        favourites=("kimi-k2.6", "kimi-k"),
        service="moonshotai",
        returns_reasoning=True,
    ),
    "azure": Dialect(
        url_env="AZURE_OPENAI_ENDPOINT",
        key_env="AZURE_OPENAI_API_KEY",
        service="azure",
        lists_all=False,
        output_limit_field="max_completion_tokens",
        responses=True,
    ),
    "bedrock": Dialect(
        protocol="converse",
        key_env="AWS_BEARER_TOKEN_BEDROCK",
        favourites=("global.anthropic.claude-sonnet-5-6", "global.anthropic.claude-sonnet"),
        service="aws",
        lists_all=False,
    ),
    "vertex": Dialect(
        favourites=("gemini-3.8-flash", "gemini-3.5-flash", "gemini-2.5-flash"),
        service="google",
        lists_all=False,
        parallel_switch=False,
        speaker_names=False,
        signatures="gemini",
    ),
}


class Endpoint(Struct, frozen=True):
    """A provider with its address and keys looked up."""

    name: str
    kind: str
    base_url: str
    dialect: Dialect = PLAIN
    config: Provider = Provider()
    keys: tuple[str, ...] = ()
    proxy: str | None = None
    discovered: bool = False  # found on this computer, not set up by the user
    public_only: bool = False
    default_window: int | None = None  # from OLLAMA_CONTEXT_LENGTH
    sign: Callable[[str, str, bytes | None], Awaitable[dict[str, str]]] | None = None  # the headers in place of a key

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r})"  # without the keys

    @property
    def public_url(self) -> str:
        """The address without any user name and password in it."""
        parts = urlsplit(self.base_url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    @property
    def signs_in(self) -> bool:
        """Whether it needs the cloud's own credentials, as it was given no key in any form."""
        has_header = any(name.lower() in ("authorization", "api-key") for name in self.config.headers)
        return self.kind in CLOUDS and not (self.keys or has_header)

    def headers(self, key: str | None) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if self.kind == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
            if key:
                headers["x-api-key"] = key
        elif key:
            headers["authorization"] = f"Bearer {key}"
        return headers | self.config.headers
