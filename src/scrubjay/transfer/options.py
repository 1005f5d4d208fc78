"""What a caller can ask of an import, and what it gets back."""

from msgspec import UNSET, UnsetType

from scrubjay.domain.records import Value
from scrubjay.letta.fields import Name


class ImportOptions(Value, frozen=True):
    name: Name | None = None
    append_copy_suffix: bool = True  # `_copy`, unless `name` is given
    model: Name | None = None  # for every agent
    embedding: Name | None = None
    model_map: dict[str, Name] = {}  # from a handle in the file to one of this server
    secrets: dict[str, str] = {}  # values for the secrets that the file's agents declare
    override_existing_tools: bool = False
    strip_messages: bool = False
    project_id: Name | None = None
    trust: bool = False  # the file may run commands, reach private addresses and say where conversations go
    dry_run: bool = False
    preview: bool = False  # a dry run that describes the file, and lists what needs `trust` in place of refusing it


class PreviewedAgent(Value, frozen=True):
    name: str
    model: str | None
    name_taken: bool


class ImportPreview(Value, frozen=True):
    agents: list[PreviewedAgent]
    blocks: list[str]
    tools: list[str]  # those in Python
    mcp_servers: list[str]
    folders: list[str]
    files: int
    conversations: int
    messages: int
    passages: int
    facts: int
    users: int
    missing_models: list[str]  # chat models, for `model_map`
    risks: list[str]


class AgentImportResult(Value, frozen=True):
    agent_ids: list[str]
    warnings: list[str]
    preview: ImportPreview | UnsetType = UNSET


class ChatImportResult(Value, frozen=True):
    conversations: int
    messages: int
    new_messages: int  # 0 in a dry run
