"""Works out each provider's kind, address and keys from its table and the environment."""

import re
import shutil
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec.structs import replace

from scrubjay.domain.errors import ConfigError
from scrubjay.domain.proxies import proxy_for
from scrubjay.domain.urls import is_web_address
from scrubjay.models.providers import CLOUDS, DIALECTS, PLAIN, SELF_HOSTED, Dialect, Endpoint, Provider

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
