"""The config's `[sandbox]`, `[web]` and `[mcp]` tables."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from scrubjay.domain.records import Value

Seconds = Annotated[float, Meta(gt=0)]


class SandboxSettings(Value, frozen=True, forbid_unknown_fields=True):
    timeout: Seconds = 180
    memory_mb: Annotated[int, Meta(ge=64, le=2**40)] = 2048
    max_output_bytes: Annotated[int, Meta(ge=1000)] = 2_000_000  # each of the result, stdout and stderr
    max_running: Annotated[int, Meta(ge=1)] = 64  # further calls wait
    confine: bool = True
    network: bool = True
    shared_tmp: bool | None = None  # Python tools may use /tmp; None: if the server is on loopback
    read: tuple[str, ...] = ()  # further paths that tool code may read and run
    write: tuple[str, ...] = ()  # and those that it may change
    env: dict[str, str] = {}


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


class ToolSettings(Value, frozen=True):
    sandbox: SandboxSettings = SandboxSettings()
    web: WebSettings = WebSettings()
    mcp: McpSettings = McpSettings()
    on_loopback: bool = True  # nobody but this machine can reach the server
    api_url: str | None = None  # where tool code reaches this server, as http://IP:PORT; None when embedded
    private_paths: tuple[Path, ...] = ()  # the database, the config and workspaces that lie outside the home folder
