"""The config's `[sandbox]`, `[web]` and `[mcp]` tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from scrubjay.domain.mcp import DeclaredServer
from scrubjay.domain.records import Value
from scrubjay.models.public_addresses import parse_destination

Seconds = Annotated[float, Meta(gt=0)]


class SandboxSettings(Value, frozen=True, forbid_unknown_fields=True):
    timeout: Seconds = 180
    memory_mb: Annotated[int, Meta(ge=64, le=2**40)] = 2048
    max_output_bytes: Annotated[int, Meta(ge=1000)] = 2_000_000  # each of the result, stdout and stderr
    disk_mb: Annotated[int, Meta(ge=1, le=2**40)] = 2048  # a workspace and the call's temporary files together
    max_processes: Annotated[int, Meta(ge=1, le=2**22)] = 512  # of a call, with their threads
    max_running: Annotated[int, Meta(ge=1)] = 64  # further calls wait
    confine: bool = True
    network: bool = True
    allow_private: dict[str, tuple[str, ...]] = {}  # by project: the private addresses that its code may reach
    shared_tmp: bool = False  # Python tools use the machine's /tmp
    read: tuple[str, ...] = ()  # further paths that tool code may read and run
    write: tuple[str, ...] = ()  # and those that it may change
    env: dict[str, str] = {}

    def __post_init__(self) -> None:
        for entry in (entry for entries in self.allow_private.values() for entry in entries):
            try:
                parse_destination(entry)
            except ValueError:
                raise ValueError(f"allow_private: {entry!r} is not like 10.0.0.5, 10.0.0.0/8 or 10.0.0.5:80") from None


class WebSettings(Value, frozen=True, forbid_unknown_fields=True):
    allow_private: bool = False
    allow_hosts: tuple[str, ...] = ()  # names, addresses or networks that may be fetched although they are private
    timeout: Seconds = 30
    max_page_bytes: Annotated[int, Meta(ge=1000)] = 2_000_000
    searxng_url: str | None = None
    exa_url: str = "https://api.exa.ai"
    exa_api_key_env: str = "EXA_API_KEY"


class McpSettings(Value, frozen=True, forbid_unknown_fields=True):
    allow_local: bool | None = None  # stdio and private addresses; None: if the server is on loopback
    connect_timeout: Seconds = 30
    call_timeout: Seconds = 60
    idle_timeout: Seconds = 600  # an unused connection is closed after this long
    max_result_bytes: Annotated[int, Meta(ge=1000)] = 16 << 20
    servers: dict[str, DeclaredServer] = {}


class ToolSettings(Value, frozen=True):
    sandbox: SandboxSettings = SandboxSettings()
    web: WebSettings = WebSettings()
    exa_key: str | None = None
    mcp: McpSettings = McpSettings()
    mcp_environ: Mapping[str, str] = {}  # for proxies and `${NAME}`: the environment, with the stored keys over it
    on_loopback: bool = True  # nobody but this machine can reach the server
    api_url: str | None = None  # where tool code reaches this server, as http://IP:PORT; None when embedded
    database: tuple[tuple[str, int], ...] = ()  # the hosts and TCP ports of the server's PostgreSQL
    private_paths: tuple[Path, ...] = ()  # the database, the config and workspaces that lie outside the home folder
