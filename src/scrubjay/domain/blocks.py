"""Memory blocks: labelled text that sits in the prompt of every agent that holds it."""

from typing import Literal

from msgspec.structs import force_setattr, replace

from scrubjay.domain.records import Json, Record, Value

BlockScope = Literal["user", "agent"]  # each scope has a value of its own, or all read the same one

DEFAULT_LIMIT = 100_000

STOCK_DESCRIPTIONS = {
    "human": "What you know about the person you are talking with.",
    "persona": "Who you are and how you behave.",
}


class Block(Record, kw_only=True, frozen=True):
    label: str
    value: str
    limit: int = DEFAULT_LIMIT
    description: str | None = None
    read_only: bool = False
    tags: tuple[str, ...] = ()
    metadata: Json = {}
    hidden: bool | None = None
    is_template: bool = False
    template_name: str | None = None
    template_id: str | None = None
    base_template_id: str | None = None
    deployment_id: str | None = None
    entity_id: str | None = None
    project_id: str | None = None  # a label of the client's
    preserve_on_migration: bool = False
    version: int = 1
    last_removal: int = 0  # the newest version in which an operator took text out
    settings_version: int = 0  # the newest version that changed its description, limit or `read_only`
    scope: BlockScope | None = None  # None takes the default for the values that it is made with
    private: bool = False  # an agent made it for the owner, so even its label is kept from others
    # What other scopes go on seeing after an agent has changed the owner's label or description.
    shared_label: str | None = None
    shared_description: str | None = None
    scope_id: str | None = None  # the one scope that it exists in
    source_id: str | None = None  # the block whose value it holds for that scope

    def __post_init__(self) -> None:
        if self.scope is None:
            shared = self.label != "human" and (self.label == "persona" or self.read_only or self.value.strip())
            force_setattr(self, "scope", "agent" if shared else "user")

    @property
    def prompt_epoch(self) -> int:
        """Goes up when prompts that show the block must be rendered afresh. A scope's value follows its source."""
        return self.last_removal + (self.settings_version if self.source_id else 0)

    @property
    def text(self) -> str:
        """What a prompt shows of it, besides the label."""
        return f"{self.description or ''}\n{self.value}"


def with_shared_texts(old: Block, new: Block, *, by_agent: bool) -> Block:
    """`new`, such that only an operator changes the label and description that a `user` block has in other scopes."""
    keep = by_agent and old.scope == "user" and not (old.private or old.scope_id)
    if new.label != old.label:
        new = replace(new, shared_label=(old.shared_label or old.label) if keep else None)
    if new.description != old.description:
        shown = (old.description or "") if old.shared_description is None else old.shared_description
        new = replace(new, shared_description=shown if keep else None)
    return new


class ShownEdit(Value, frozen=True):
    """A block as a tool's result shows it: whole, or as the lines that differ from the version `since`."""

    block: Block
    since: int | None = None


class BlockVersion(Record, kw_only=True, frozen=True):
    block_id: str
    version: int
    label: str
    value: str
    description: str | None = None
    author: str = ""  # a run's id, or the caller's name
