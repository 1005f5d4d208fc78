"""The entries of an agent file. Those that are also request bodies are checked as bodies are."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from scrubjay.domain.agents import LastRun
from scrubjay.domain.blocks import BlockScope
from scrubjay.domain.facts import MAX_FACT_CHARS
from scrubjay.domain.identities import IdentityType, Property
from scrubjay.domain.mcp import OAuthClient, Transport
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, Value, now
from scrubjay.letta.fields import Count, Name, Names, Positive
from scrubjay.letta.memory import parse_datetime
from scrubjay.transfer.agent_file.document import validated, without_nulls
from scrubjay.transfer.agent_file.rows import checked_date
from scrubjay.transfer.bundle import OpenFile

Audience = Annotated[str, Meta(max_length=600)]


class Entry(Value, kw_only=True, frozen=True):
    id: Name
    created_at: datetime | None = None
    updated_at: datetime | None = None

    def dates(self) -> Json:
        updated_at = self.updated_at and checked_date(self.updated_at)
        return {"created_at": checked_date(self.created_at), "updated_at": updated_at}


class EmbeddingEntry(Value, frozen=True):
    handle: Name | None = None
    embedding_model: Name | None = None
    embedding_endpoint: str | None = None
    embedding_endpoint_type: str | None = None
    embedding_chunk_size: Positive | None = None


class EntryWithEmbedding(Entry, kw_only=True, frozen=True):
    embedding: str | None = None
    embedding_config: EmbeddingEntry | None = None


class ExactModel(Value, frozen=True):
    """Settings as they are stored, which `llm_config` shows only with defaults filled in."""

    digest: str  # of the exported `llm_config`. If someone has edited that since, it wins over these fields.
    model: Name | None = None
    settings: ModelSettings = ModelSettings()
    context_window: Positive | None = None


class FileLink(Value, frozen=True):
    file_id: str
    is_open: bool = True
    start_line: Count | None = None
    end_line: Count | None = None

    def opened(self, file_id: str) -> OpenFile:
        return OpenFile(file_id, self.start_line, self.end_line)


class Log(Value, frozen=True):
    messages: list[Any] = []  # as `parse_in_pieces` leaves them
    in_context_message_ids: list[str] = []


class AgentEntry(EntryWithEmbedding, kw_only=True, frozen=True):
    # Attached one by one, these can outnumber what a request may name.
    block_ids: tuple[str, ...] = ()
    tool_ids: tuple[str, ...] = ()
    folder_ids: tuple[str, ...] = ()
    source_ids: tuple[str, ...] = ()
    files_agents: list[FileLink] = []
    archive_id: str | None = None
    created_by_id: str | None = None
    exact_model: ExactModel | None = None
    last_run: LastRun = LastRun()


class VersionEntry(Value, frozen=True):
    version: Positive
    created_at: datetime
    label: Name
    value: str
    description: str | None = None
    author: str = ""


class BlockEntry(Entry, kw_only=True, frozen=True):
    version: Positive = 1
    versions: list[VersionEntry] = []
    scope: BlockScope | None = None
    private: bool = False
    shared_label: Name | None = None
    shared_description: str | None = None
    scope_id: str | None = None
    source_id: str | None = None


class ScopeEntry(Entry, kw_only=True, frozen=True):
    agent_id: str
    audience: Audience
    isolation: str | None = None


class UserEntry(Entry, kw_only=True, frozen=True):
    user_id: str
    name: Name | None = None
    timezone: Name | None = None


class ToolEntry(Entry, kw_only=True, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    tool_type: str = "custom"
    description: str = ""
    json_schema: Json = {}
    tags: tuple[str, ...] = ()
    metadata_: Json = {}
    mcp_server: Name | None = None
    mcp_name: str | None = None
    original_name: Name | None = None


class StdioConfig(Value, frozen=True):
    command: str = ""
    args: tuple[str, ...] = ()


class ServerEntry(Entry, kw_only=True, frozen=True):
    server_name: Name
    server_type: Transport
    server_url: str = ""
    stdio_config: StdioConfig = StdioConfig()
    auth_header: str | None = None
    cwd: str = ""
    oauth: OAuthClient = OAuthClient()


class FolderEntry(EntryWithEmbedding, kw_only=True, frozen=True):
    name: Name
    description: str | None = None
    instructions: str | None = None
    metadata: Json = {}


class FileEntry(Entry, kw_only=True, frozen=True):
    source_id: str
    file_name: str  # with its folder's name in front
    original_file_name: str | None = None
    file_type: str = "text/plain"
    file_size: Annotated[int, Meta(ge=0, lt=2**53)] | None = None
    error_message: str | None = None
    content: str | None = None


class ArchiveEntry(EntryWithEmbedding, kw_only=True, frozen=True):
    name: Name
    description: str | None = None
    metadata: Json = {}
    made_for: str | None = None
    scope_id: str | None = None


class PassageEntry(Entry, kw_only=True, frozen=True):
    archive_id: str
    text: str
    private: bool = False
    tags: tuple[str, ...] = ()
    metadata: Json = {}

    def dates(self) -> Json:
        """A client may date a passage by the event that it describes, so any year is allowed."""
        made = parse_datetime(self.created_at.isoformat() if self.created_at else None, "created_at") or now()
        return {"created_at": made, "updated_at": self.updated_at and checked_date(self.updated_at)}


_Offset = Annotated[int, Meta(ge=0, lt=2**31)]


class FactEntry(Entry, kw_only=True, frozen=True):
    agent_id: str | None = None  # for the owner's
    scope_id: str | None = None
    text: Annotated[str, Meta(max_length=2 * MAX_FACT_CHARS)]  # masking a secret can lengthen it
    topic: Annotated[str, Meta(max_length=200)] = ""
    quote: str = ""
    message_id: str | None = None
    valid_from: datetime
    valid_to: datetime | None = None
    replaced_by: str | None = None
    core: bool = False
    retracted_at: datetime | None = None
    digests: tuple[str, ...] = ()
    quote_span: tuple[_Offset, _Offset] | None = None


class ManagerConfig(Value, frozen=True):
    manager_type: str = "round_robin"
    manager_agent_id: str | None = None
    sleeptime_agent_frequency: Positive | None = None


class GroupEntry(Entry, kw_only=True, frozen=True):
    agent_ids: Names
    description: str = ""
    manager_config: ManagerConfig = ManagerConfig()
    turns_counter: int = 0


class ConversationEntry(Entry, kw_only=True, frozen=True):
    agent_id: str
    audience: Audience | None = None
    main: bool = False  # the agent's lasting conversation in the scope, whose id is derived
    scope_agent_id: str | None = None
    isolation: str | None = None
    summary: str | None = None
    description: str | None = None
    session_key: Name | None = None
    hidden: bool = False
    archived_at: datetime | None = None
    last_message_at: datetime | None = None
    model: Name | None = None
    model_settings: Json | None = None  # in the API's shape
    settings: ModelSettings | None = None  # in ours
    context_window_limit: Positive | None = None
    isolated_block_ids: Names = ()


class IdentityEntry(Entry, kw_only=True, frozen=True):
    identifier_key: Name
    name: Name
    identity_type: IdentityType
    project_id: Annotated[str, Meta(max_length=100)] | None = None
    properties: tuple[Property, ...] = ()
    agent_ids: tuple[str, ...] = ()
    block_ids: tuple[str, ...] = ()


E = TypeVar("E", bound=Entry)


def checked_entries(given: Iterable[Json], shape: type[E], noun: str) -> list[tuple[E, Json]]:
    """Each as `shape` and as JSON. For the kinds that only Scrubjay writes, in which a fault is an error."""
    return [(validated(raw, shape, f"The {noun} {str(raw.get('id'))[:50]}"), raw) for raw in map(without_nulls, given)]
