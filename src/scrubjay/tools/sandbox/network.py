"""The network rules of a sandbox job."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from scrubjay.domain.records import Json
from scrubjay.models.public_addresses import parse_destination
from scrubjay.tools.settings import ToolSettings


def _name_servers() -> Iterator[str]:
    found = []
    with suppress(OSError):
        found = re.findall(r"^nameserver\s+([^\s%]+)", Path("/etc/resolv.conf").read_text("latin-1"), re.MULTILINE)
    for address in found or ["127.0.0.1"]:
        with suppress(ValueError):
            parse_destination(entry := f"[{address}]:53")
            yield entry


def network_rules(settings: ToolSettings, project: str, public_only: bool) -> Json:
    """Code that may go anywhere needs no supervisor."""
    allowed = list(settings.sandbox.allow_private.get(project, ()))
    if public_only:
        allowed += _name_servers()
        allowed += [urlsplit(settings.api_url).netloc] if settings.api_url else []
    mode = "supervised" if public_only or settings.database else "open"
    return {
        "network": mode if settings.sandbox.network else "off",
        "destinations": {"public_only": public_only, "allowed": allowed, "database": settings.database},
    }
