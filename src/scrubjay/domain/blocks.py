"""Memory blocks: labelled text that sits in the prompt of every agent that holds it."""

from scrubjay.domain.records import Json, Record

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

    @property
    def text(self) -> str:
        """What a prompt shows of it, besides the label."""
        return f"{self.description or ''}\n{self.value}"


class BlockVersion(Record, kw_only=True, frozen=True):
    block_id: str
    version: int
    label: str
    value: str
    description: str | None = None
    author: str = ""  # a run's id, or the caller's name
