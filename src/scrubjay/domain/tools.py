"""A tool as it is stored."""

from scrubjay.domain.records import Json, Record


class Tool(Record, kw_only=True, frozen=True):
    name: str
    description: str = ""
    parameters: Json = {}  # JSON Schema of the arguments
    tool_type: str = "custom"  # Letta's names: custom, external_mcp, or letta_* for a built-in
    source_code: str | None = None
    source_type: str = "python"
    args_json_schema: Json | None = None
    pip_requirements: tuple[str, ...] = ()
    mcp_server_id: str | None = None
    tags: tuple[str, ...] = ()
    metadata: Json = {}
    return_char_limit: int = 50_000
    default_requires_approval: bool | None = None
    enable_parallel_execution: bool = False
    idempotent: bool = False  # safe to run again when a crash hid its outcome
    original_name: str | None = None  # if an import found that name taken
    mcp_name: str | None = None  # what its MCP server calls it, if that is not `name`
    public_only: bool = False  # a key other than the admin's wrote its code, which may not reach private addresses

    @property
    def is_builtin(self) -> bool:
        return self.source_code is None and self.mcp_server_id is None and self.tool_type != "custom"
