"""Where models are served: the `[providers.NAME]` tables, the environment, and how each service differs."""

import shutil
from collections.abc import Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.records import Json
from scrubjay.domain.urls import is_web_address
from scrubjay.models.prices import Price

Kind = Literal["openai", "anthropic", "ollama", "vllm", "lmstudio", "openrouter", "gemini"]
Tokens = Annotated[int, Meta(gt=0)]


class Provider(Struct, frozen=True, forbid_unknown_fields=True):
    """One `[providers.NAME]` table."""

    kind: Kind | None = None  # None: told from the table's name or the address, else "openai"
    base_url: str | None = None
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

    protocol: Literal["openai", "anthropic"] = "openai"
    base_url: str | None = None
    url_env: str | None = None
    key_env: str | None = None
    favourites: tuple[str, ...] = ()  # the first that it lists is its default model
    output_limit_field: str = "max_tokens"
    responses: bool = False  # reasoning models go through the Responses API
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
    ),
    "openai": Dialect(
        base_url="https://api.openai.com/v1",
        url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        favourites=("gpt-5.4-mini", "gpt-5-mini", "gpt-4.1-mini", "gpt-4o-mini"),
        output_limit_field="max_completion_tokens",
        responses=True,
    ),
    "gemini": Dialect(
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_env="GEMINI_API_KEY",
        favourites=("gemini-flash-latest", "gemini-2.5-flash"),
        parallel_switch=False,
        speaker_names=False,
        signatures="gemini",
    ),
    "openrouter": Dialect(
        base_url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        favourites=("openai/gpt-5.4-mini", "openai/gpt-5-mini", "openrouter/auto"),
        signatures="openrouter",
        reasoning_object=True,
    ),
    "vllm": Dialect(base_url="http://127.0.0.1:8000/v1", url_env="VLLM_BASE_URL", key_env="VLLM_API_KEY"),
    "lmstudio": Dialect(base_url="http://127.0.0.1:1234/v1", url_env="LMSTUDIO_BASE_URL", speaker_names=False),
    "ollama": Dialect(base_url="http://127.0.0.1:11434/v1", url_env="OLLAMA_BASE_URL", speaker_names=False),
}
_KIND_OF_HOST = {
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "gemini",
    "openrouter.ai": "openrouter",
}
_DIALECT_OF_HOST = {
    "api.openai.com": DIALECTS["openai"],
    "api.mistral.ai": Dialect(call_id_length=9, speaker_names=False),
    "api.deepseek.com": Dialect(returns_reasoning=True),
}
_RESERVED = ("local", "custom", "openai-proxy")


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

    def __repr__(self) -> str:
        return f"Endpoint({self.name!r})"  # without the keys

    @property
    def public_url(self) -> str:
        """The address without any user name and password in it."""
        parts = urlsplit(self.base_url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()

    def headers(self, key: str | None) -> dict[str, str]:
        headers = {"content-type": "application/json"}
        if self.dialect.protocol == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
            if key:
                headers["x-api-key"] = key
        elif key:
            headers["authorization"] = f"Bearer {key}"
        return headers | self.config.headers


def _proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    parts = urlsplit(url)
    proxies = {name.lower().removesuffix("_proxy"): v for name, v in environ.items() if name.lower().endswith("_proxy")}
    if not proxies.get(parts.scheme) or parts.hostname in ("127.0.0.1", "localhost", "::1"):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    return None if proxy_bypass_environment(parts.netloc, proxies) else proxies[parts.scheme]


def _base_url(name: str, kind: str, url: str) -> str:
    url = url.strip().rstrip("/")
    if not is_web_address(url):
        raise ConfigError(f"The address of provider {name!r} must be a URL such as http://127.0.0.1:8000/v1.")
    # These services are commonly named by their root, and have only one place for the API.
    return url if kind in ("openai", "gemini", "openrouter") or url.endswith("/v1") else f"{url}/v1"


def _keys(variables: tuple[str, ...], environ: Mapping[str, str]) -> tuple[str, ...]:
    keys = {variable: environ.get(variable, "").strip() for variable in variables}
    for variable, key in keys.items():
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{variable} has a character that an API key can't have.")
    return tuple(filter(None, keys.values()))


def _endpoint(name: str, config: Provider, environ: Mapping[str, str]) -> Endpoint:
    if name in _RESERVED or "/" in name or not name:
        raise ConfigError(f"A provider can't be named {name!r}: it has a slash or is one of {', '.join(_RESERVED)}.")
    kind: str = config.kind or (name if name in DIALECTS else "openai")
    dialect = DIALECTS[kind]
    # The service's usual variables serve only the provider of its name, so a key never goes to another's address.
    usual = environ if name == kind else {}
    if kind == "openai" and name != kind and not config.base_url:
        raise ConfigError(f"[providers.{name}] needs a base_url.")
    url = _base_url(name, kind, config.base_url or usual.get(dialect.url_env or "") or dialect.base_url or "")
    if kind == "openai":
        host = urlsplit(url).hostname or ""
        kind = _KIND_OF_HOST.get(host, kind)
        plain = Dialect(favourites=dialect.favourites)
        dialect = _DIALECT_OF_HOST.get(host, plain) if kind == "openai" else DIALECTS[kind]
    variables = (config.api_key_env,) if isinstance(config.api_key_env, str) else config.api_key_env
    keys = _keys(variables, environ) if variables else _keys((DIALECTS.get(name, PLAIN).key_env or "",), usual)
    return Endpoint(name, kind, url, dialect, config, keys, _proxy_for(url, environ))


def _installed_ollama(environ: Mapping[str, str]) -> Provider | None:
    if not shutil.which("ollama", path=environ.get("PATH", "")):
        return None
    host = environ.get("OLLAMA_HOST", "").strip().replace("0.0.0.0", "127.0.0.1") or "127.0.0.1"
    if "://" not in host:
        host = f"http://{host}" if ":" in host.rpartition("]")[2] else f"http://{host}:11434"
    return Provider(base_url=host) if is_web_address(host) else None


def find_endpoints(providers: Mapping[str, Provider], environ: Mapping[str, str]) -> dict[str, Endpoint]:
    """The configured providers, then those that the environment sets up. The first is asked for the default model."""
    found = dict(providers)
    for name, dialect in DIALECTS.items():
        if environ.get(dialect.key_env or "", "").strip() or environ.get(dialect.url_env or "", "").strip():
            found.setdefault(name, Provider())
    endpoints = {name: _endpoint(name, config, environ) for name, config in found.items()}
    if "ollama" not in found and (ollama := _installed_ollama(environ)):
        endpoints["ollama"] = replace(_endpoint("ollama", ollama, environ), discovered=True)
    return endpoints
