"""Where models are served: the `[providers.NAME]` tables, the environment, and how each service differs."""

import re
import shutil
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.records import Json
from scrubjay.domain.urls import is_web_address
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
_GATEWAY = Dialect(favourites=DIALECTS["openai"].favourites, responses=True)
_KIND_OF_HOST = {urlsplit(each.base_url or "").hostname: kind for kind, each in DIALECTS.items() if each.service}
_KIND_OF_HOST |= {"api.moonshot.cn": "moonshot"}
# A table that is only named after a cloud, and has another address, is a gateway in front of it.
_CLOUD_ADDRESSES = {
    "azure": r"https://[^/]+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)(/openai(/v1)?)?",
    "bedrock": r"https://[^/]*bedrock-runtime[^/]+\.amazonaws\.com",
    "vertex": r"https://[^/]*aiplatform[^/]*\.googleapis\.com(/v1)?",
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


def _base_url(name: str, kind: str, url: str) -> str:
    url = url.strip().rstrip("/")
    if not is_web_address(url):
        raise ConfigError(f"The address of provider {name!r} must be a URL such as http://127.0.0.1:8000/v1.")
    # These services are commonly named by their root, and have only one place for the API.
    if kind in ("anthropic", "azure", "vertex", *SELF_HOSTED) and not url.endswith("/v1"):
        return f"{url.removesuffix('/openai')}/openai/v1" if kind == "azure" else f"{url}/v1"
    return url


def _kind(name: str, config: Provider, environ: Mapping[str, str]) -> str:
    if config.kind not in (None, "openai") or (
        name in DIALECTS and name not in (*CLOUDS, "openai") and not config.kind
    ):
        return config.kind or name
    url = (config.base_url or (environ.get("OPENAI_BASE_URL", "") if name == "openai" else "")).strip().rstrip("/")
    if not is_web_address(url):
        return config.kind or (name if name in CLOUDS else "openai")
    if (
        name in CLOUDS
        and not config.kind
        and (config.region or config.project or (url.endswith("/openai/v1") and name == "azure"))
    ):
        return name
    cloud = next((kind for kind, pattern in _CLOUD_ADDRESSES.items() if re.fullmatch(pattern, url)), None)
    return cloud or _KIND_OF_HOST.get(urlsplit(url).hostname, "openai")


def _placed(name: str, key: str, given: str | None, variables: tuple[str, ...], environ: Mapping[str, str]) -> str:
    """A region or a project, which becomes part of the address."""
    value = given or next(filter(None, (environ.get(variable, "").strip() for variable in variables)), None)
    if not value:
        raise ConfigError(f"[providers.{name}] needs a {key}, or {variables[0]} to be set.")
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]*" if key == "region" else r"\w[\w.:-]*", value):
        raise ConfigError(f"The {key} of provider {name!r} can't be {value!r}.")
    return value


def _in_cloud(name: str, kind: str, config: Provider, environ: Mapping[str, str]) -> Provider:
    """The table with its region and its whole address filled in."""
    if kind == "bedrock":
        in_host = re.search(r"bedrock-runtime[\w-]*\.([\w-]+)\.", config.base_url or "")
        given = config.region or (in_host[1] if in_host else None)
        region = _placed(name, "region", given, ("AWS_REGION", "AWS_DEFAULT_REGION"), environ)
        url = config.base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
        return replace(config, region=region, base_url=_base_url(name, kind, url))
    project = _placed(name, "project", config.project, ("GOOGLE_CLOUD_PROJECT",), environ)
    region = _placed(name, "region", config.region or environ.get("GOOGLE_CLOUD_LOCATION") or "global", (), environ)
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    url = _base_url(
        name, kind, config.base_url or f"https://{hosts.get(region, f'{region}-aiplatform')}.googleapis.com"
    )
    return replace(config, region=region, project=project, base_url=f"{url}/projects/{project}/locations/{region}")


def _check_keys_apply(name: str, kind: str, config: Provider) -> None:
    applies = {
        "api": kind not in ("anthropic", "ollama", "bedrock", "vertex"),
        "region": kind in ("bedrock", "vertex"),
        "project": kind == "vertex",
    }
    for key, fits in applies.items():
        if getattr(config, key) and not fits:
            raise ConfigError(f"[providers.{name}] is of kind {kind}, which takes no `{key}`.")


def _keys(variables: tuple[str, ...], environ: Mapping[str, str]) -> tuple[str, ...]:
    keys = {variable: environ.get(variable, "").strip() for variable in variables}
    for variable, key in keys.items():
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{variable} has a character that an API key can't have.")
    return tuple(filter(None, keys.values()))


def _endpoint(name: str, config: Provider, environ: Mapping[str, str]) -> Endpoint:
    if name in _RESERVED or "/" in name or not name:
        raise ConfigError(f"A provider can't be named {name!r}: it has a slash or is one of {', '.join(_RESERVED)}.")
    kind = _kind(name, config, environ)
    _check_keys_apply(name, kind, config)
    dialect = DIALECTS[kind]
    # A service's usual variables serve only the provider of its name, so a key never goes to another's address.
    usual = DIALECTS[name] if name == kind or name == (config.kind or "openai") else PLAIN
    if kind in ("bedrock", "vertex"):
        config = _in_cloud(name, kind, config, environ)
        url = config.base_url or ""
    else:
        default = None if kind == "openai" != name else dialect.base_url
        if not (given := config.base_url or environ.get(usual.url_env or "") or default):
            raise ConfigError(f"[providers.{name}] needs a base_url.")
        url = _base_url(name, kind, given)
    if kind == "openai" and not re.fullmatch(r"(\w+\.)?api\.openai\.com", urlsplit(url).hostname or ""):
        dialect = _GATEWAY
    variables = (config.api_key_env,) if isinstance(config.api_key_env, str) else config.api_key_env
    keys = _keys(variables or (usual.key_env or "",), environ)
    length = environ.get("OLLAMA_CONTEXT_LENGTH", "").strip() if kind == "ollama" else ""
    window = int(length) if re.fullmatch(r"[1-9][0-9]{0,8}", length) else None
    return Endpoint(name, kind, url, dialect, config, keys, proxy_for(url, environ), default_window=window)


def _is_set_up(name: str, environ: Mapping[str, str]) -> bool:
    """By the environment alone. A cloud needs both its key and its place, as other programs set either."""
    dialect = DIALECTS[name]
    places = ("AWS_REGION", "AWS_DEFAULT_REGION") if name == "bedrock" else (dialect.url_env or "",)
    has_key = bool(environ.get(dialect.key_env or "", "").strip())
    has_place = any(environ.get(place, "").strip() for place in places)
    return has_key and has_place if name in CLOUDS else has_key or has_place


def key_variable(name: str, config: Provider) -> str:
    """The name under which a key for this provider is stored."""
    named = (config.api_key_env,) if isinstance(config.api_key_env, str) else config.api_key_env
    usual = next(iter(named), DIALECTS.get(name, PLAIN).key_env)
    return usual or re.sub(r"\W|^(?=\d)", "_", name.upper(), flags=re.ASCII) + "_API_KEY"


def how_to_set_up(name: str) -> str:
    dialect = DIALECTS.get(name, PLAIN)
    variables = dialect.url_env if name in SELF_HOSTED else dialect.key_env
    if variables and name in CLOUDS:
        variables += f" and {dialect.url_env or 'AWS_REGION'},"
    return f"{f'set {variables} or ' if variables else ''}add [providers.{name}] to scrubjay.toml"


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
    for name in DIALECTS:
        if _is_set_up(name, environ):
            found.setdefault(name, Provider())
    endpoints = {name: _endpoint(name, config, environ) for name, config in found.items()}
    if "ollama" not in found and (ollama := _installed_ollama(environ)):
        endpoints["ollama"] = replace(_endpoint("ollama", ollama, environ), discovered=True)
    return endpoints
