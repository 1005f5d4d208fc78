"""Which proxy, if any, a request to the outside goes through."""

from collections.abc import Mapping
from ipaddress import ip_address
from urllib.parse import urlsplit


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    """By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, where the lower-case form wins. Loopback is always direct."""
    parts = urlsplit(url)
    scheme = {"ws": "http", "wss": "https"}.get(parts.scheme, parts.scheme)
    proxy, exempt = (environ.get(name) or environ.get(name.upper(), "") for name in (f"{scheme}_proxy", "no_proxy"))
    if not (proxy := proxy.strip()) or _is_loopback(parts.hostname or ""):
        return None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": exempt}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
