"""Reads a PostgreSQL URL as libpq would. The driver knows only some of libpq's parameters."""

import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode

from scrubjay.domain.errors import ConfigError

STATEMENT_SECONDS = 30

_SETTINGS = {
    "default_transaction_isolation": "read committed",
    # A node that is paused or cut off in mid-transaction loses its locks well before it loses its lease.
    "idle_in_transaction_session_timeout": "4s",
    "statement_timeout": f"{STATEMENT_SECONDS}s",
    "jit": "off",
}
# libpq's parameters for its end of the socket, with the server's setting for the other end, and our default.
_SOCKET = {
    "keepalives_idle": ("tcp_keepalives_idle", 30),
    "keepalives_interval": ("tcp_keepalives_interval", 0),
    "keepalives_count": ("tcp_keepalives_count", 0),
    "tcp_user_timeout": ("tcp_user_timeout", 30_000),
}
# Parameters with the values that say what happens anyway.
_FIXED = {
    "client_encoding": ("utf8", "utf-8", "unicode", "auto"),
    "gssdelegation": ("0",),
    "gssencmode": ("disable", "prefer"),
    "keepalives": ("1",),
    "load_balance_hosts": ("disable",),
    "sslcertmode": ("allow",),
    "sslcompression": ("0",),
    "sslsni": ("1",),
    "target_session_attrs": ("primary", "read-write", "any"),
}
_UNSUPPORTED = re.compile(
    r"hostaddr|replication|require\w+|sslcrldir|sslkeylogfile|(oauth|scram)_\w+|m.._protocol_version"
)
_URL = re.compile(r"(?P<start>\w+://(?:[^/]*@)?)(?P<hosts>[^/]*)(?P<database>.*)", re.DOTALL)


@dataclass(frozen=True)
class Address:
    urls: tuple[str, ...]  # for the driver, one for each host
    direct_urls: tuple[str, ...]  # the way round a pooler in transaction mode, if `urls` lead to one
    pool_size: int
    connect_seconds: int | None  # for each host
    statement_cache_size: int
    settings: Mapping[str, str]
    binds_channel: bool


def _number(options: dict[str, str], name: str, default: int, least: int = 0) -> int:
    text = options.pop(name, str(default))
    if not text.isdecimal() or not least <= int(text) < 2**31:
        raise ConfigError(f"{name} must be a whole number, {least} or more, not {text!r}.")
    return int(text)


def _choice(options: dict[str, str], name: str, allowed: tuple[str, ...]) -> str:
    if (text := options.pop(name, allowed[0]).lower()) not in allowed:
        raise ConfigError(f"{name}={text} is not supported. Leave it out, or use {' or '.join(allowed)}.")
    return text


def _set_verification(options: dict[str, str], environ: Mapping[str, str], binds_channel: bool) -> None:
    """The driver has no channel binding. A verified certificate keeps out the same man in the middle."""
    if "ssl" in options:  # JDBC's spelling, which libpq takes too
        _choice(options, "ssl", ("true",))
        options.setdefault("sslmode", "require")
    roots = options.get("sslrootcert") or environ.get("PGSSLROOTCERT")
    if not binds_channel and roots != "system":
        return
    if options.get("sslmode") == "disable":
        raise ConfigError("sslmode=disable can't go with channel_binding=require or sslrootcert=system.")
    options["sslmode"] = "verify-full"
    if roots == "system" or not (roots or Path("~/.postgresql/root.crt").expanduser().exists()):
        if (system_roots := ssl.get_default_verify_paths().cafile) is None:
            raise ConfigError("This system has no file of trusted certificates. Name one with sslrootcert=FILE.")
        options["sslrootcert"] = system_roots


def parse(url: str, environ: Mapping[str, str]) -> Address:
    base, _, query = url.partition("?")
    variables = {"connect_timeout": "PGCONNECT_TIMEOUT", "channel_binding": "PGCHANNELBINDING"}
    options = {name: environ[variable] for name, variable in variables.items() if environ.get(variable)}
    options |= parse_qsl(query)
    for name in options:
        if name in _SETTINGS:
            raise ConfigError(f"Scrubjay sets {name} itself. Take it out of the URL.")
        if _UNSUPPORTED.fullmatch(name):
            raise ConfigError(f"The parameter {name} is not supported. Take it out of the URL.")
    for name, allowed in _FIXED.items():
        _choice(options, name, allowed)
    binds_channel = _choice(options, "channel_binding", ("prefer", "require", "disable")) == "require"
    _set_verification(options, environ, binds_channel)
    fallback_name = options.pop("fallback_application_name", "scrubjay")
    options.setdefault("application_name", environ.get("PGAPPNAME") or fallback_name)
    socket = {
        setting: str(_number(options, name, _number(options, setting, default)))
        for name, (setting, default) in _SOCKET.items()
    }
    direct_hosts, _, direct_database = options.pop("direct", "").partition("/")
    pool_size, seconds = _number(options, "pool_size", 12, least=3), _number(options, "connect_timeout", 5)
    # A pooler that doesn't track prepared statements could run another node's statement of the same name.
    cache_size = _number(options, "statement_cache_size", 0 if direct_hosts else 400)
    if (parts := _URL.fullmatch(base)) is None:
        raise ConfigError("Not a valid URL.")

    def urls(hosts: str, database: str) -> tuple[str, ...]:
        return tuple(f"{parts['start']}{host}{database}?{urlencode(options)}" for host in hosts.split(","))

    direct = urls(direct_hosts, f"/{direct_database}" if direct_database else parts["database"]) if direct_hosts else ()
    usual = urls(parts["hosts"], parts["database"])
    return Address(usual, direct, pool_size, seconds or None, cache_size, _SETTINGS | socket, binds_channel)
