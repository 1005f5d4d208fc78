"""A bundle: agents and everything attached to them, as records between a file and the store."""

from dataclasses import dataclass, field

from scrubjay.domain.agents import Agent, LastRun
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.conversations import Conversation, default_conversation_id
from scrubjay.domain.facts import Fact, SourceState
from scrubjay.domain.files import File, Folder
from scrubjay.domain.groups import Group
from scrubjay.domain.identities import Identity
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.messages import Message
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import Scope, User
from scrubjay.domain.tools import Tool


class OpenFile(Value, frozen=True):
    file_id: str
    first_line: int | None = None
    last_line: int | None = None


class BundledAgent(Value, kw_only=True, frozen=True):
    """An agent, and the ids of what is attached to it."""

    agent: Agent
    block_ids: tuple[str, ...] = ()
    tool_ids: tuple[str, ...] = ()
    tool_names: tuple[str, ...] = ()  # of tools that the bundle doesn't describe
    base_tools: bool = False
    base_rules: bool | None = False
    folder_ids: tuple[str, ...] = ()
    open_files: tuple[OpenFile, ...] = ()
    archive_id: str | None = None
    last_run: LastRun = LastRun()


class History(Value, frozen=True):
    """`messages` may be only part of the log. `window_ids` always lists the whole message window."""

    conversation: Conversation
    messages: list[Message]
    window_ids: frozenset[str]

    @property
    def is_agents_own(self) -> bool:
        """Whether it is the owner's default conversation, which is the one history that Letta reads."""
        return self.conversation.id == default_conversation_id(self.conversation.agent_id)


class BundledIdentity(Value, frozen=True):
    identity: Identity
    agent_ids: tuple[str, ...] = ()
    block_ids: tuple[str, ...] = ()


@dataclass
class Bundle:
    agents: list[BundledAgent] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    block_versions: list[BlockVersion] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    mcp_servers: list[McpServer] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)
    files: list[tuple[File, str | None]] = field(default_factory=list)  # with its text, if it has been read
    archives: list[Archive] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    # In an export the histories are empty. This says, by conversation, which log to read the messages from.
    logs: dict[str, str] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)
    identities: list[BundledIdentity] = field(default_factory=list)
    scopes: list[Scope] = field(default_factory=list)  # all but the agents' own
    users: list[User] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    fact_sources: dict[str, SourceState] = field(default_factory=dict)  # by message id
    knows_scopes: bool = True  # if not, its passages don't say whether they are private
