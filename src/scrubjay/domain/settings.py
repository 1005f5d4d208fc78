"""The `[server]` table of the config file."""

from typing import Annotated

from msgspec import Meta

from scrubjay.domain.records import Value

Seconds = Annotated[float, Meta(gt=0, le=1e9)]


class ServerSettings(Value, frozen=True, forbid_unknown_fields=True):
    queue_depth: Annotated[int, Meta(ge=0)] = 100  # turns that may wait in one conversation
    approval_timeout: Seconds | None = None
    drain_seconds: Seconds = 25  # how long turns may go on after SIGTERM
    lease_seconds: Seconds = 10  # how long a silent node keeps its runs
    event_retention_seconds: Seconds = 7 * 86400  # how long a finished run's stream can be replayed
    max_body_bytes: Annotated[int, Meta(gt=0)] = 16 * 2**20
    allowed_hosts: tuple[str, ...] = ()  # names, besides loopback's, by which a server with no key may be reached
    allowed_origins: tuple[str, ...] = ()  # web pages, besides the console, that may call the API
