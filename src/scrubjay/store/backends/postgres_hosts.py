"""The hosts and ports that a PostgreSQL URL leads to."""

import re
from collections.abc import Mapping
from configparser import ConfigParser, Error
from contextlib import suppress
from os.path import expanduser
from urllib.parse import parse_qsl, unquote, urlsplit

_HOST = re.compile(r"\[?(.*?)\]?(?::(\d+))?")


def _service(name: str | None, environ: Mapping[str, str]) -> Mapping[str, str]:
    services = ConfigParser(interpolation=None)
    with suppress(Error, KeyError):
        if name:
            services.read(environ.get("PGSERVICEFILE") or expanduser("~/.pg_service.conf"))
            return services[name]
    return {}


def tcp_endpoints(url: str, environ: Mapping[str, str]) -> tuple[tuple[str, int], ...]:
    """Hosts and ports. A database that is reached by its Unix socket usually listens on loopback too."""
    parts = urlsplit(url)
    query = dict(parse_qsl(parts.query))
    given = {"host": environ.get("PGHOST"), "port": environ.get("PGPORT")}
    given |= {**_service(query.get("service") or environ.get("PGSERVICE"), environ), **query}
    # The driver ignores the query's port if the URL names a host, so both count.
    ports = re.findall(r"\d+", f"{given['port'] or 5432},{environ.get('PGPORT') or ''}")
    named = parts.netloc.rpartition("@")[2]
    ports += ["5432"] if named and not environ.get("PGPORT") else []
    found = []
    direct = query.get("direct", "").partition("/")[0]
    for entry in ((named or given["host"] or "") + (f",{direct}" if direct else "")).split(","):
        if match := _HOST.fullmatch(entry):
            host = unquote(match[1])
            host = "localhost" if host[:1] in ("", "/") else host
            found += [(host, int(port)) for port in ([match[2]] if match[2] else ports)]
    return tuple(dict.fromkeys(found))
