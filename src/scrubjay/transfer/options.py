"""What a caller can ask of an import, and what it gets back."""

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


class AgentImportResult(Value, frozen=True):
    agent_ids: list[str]
    warnings: list[str]


class ChatImportResult(Value, frozen=True):
    conversations: int
    messages: int
    new_messages: int  # 0 in a dry run
