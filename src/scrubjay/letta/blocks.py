"""Blocks as clients send and see them."""

from collections.abc import Sequence
from typing import Annotated, NotRequired, TypedDict

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.blocks import STOCK_DESCRIPTIONS, Block, BlockScope
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import Json, Value, new_id
from scrubjay.letta.fields import Count, Names, given

Label = Annotated[str, Meta(min_length=1, max_length=500, pattern=r"^[^\r\n]*\Z")]


class _BlockFields(Value, kw_only=True, frozen=True):
    limit: Count | None = None
    description: str | None = None
    read_only: bool | None = None
    tags: Names | None = None
    metadata: Json | None = None
    hidden: bool | None = None
    scope: BlockScope | None = None
    is_template: bool | None = None
    template_name: str | None = None
    template_id: str | None = None
    base_template_id: str | None = None
    deployment_id: str | None = None
    entity_id: str | None = None
    project_id: str | None = None
    preserve_on_migration: bool | None = None


class BlockCreate(_BlockFields, kw_only=True, frozen=True):
    label: Label
    value: str

    def block(self) -> Block:
        stock: Json = {"description": STOCK_DESCRIPTIONS.get(self.label)}
        return Block(id=new_id("block"), **stock | given(self))


def check_version(block: Block, expected: int | None) -> None:
    if expected not in (None, block.version):
        raise Conflict(f"The block has changed: it is at version {block.version}, not {expected}. Read it again.")


class BlockUpdate(_BlockFields, kw_only=True, frozen=True):
    label: Label | None = None
    value: str | None = None
    version: int | None = None  # the version that the client edited

    def applied_to(self, block: Block) -> Block:
        check_version(block, self.version)
        return replace(block, **given(self), private=block.private and self.scope is None)


class BlockJson(TypedDict):
    id: str
    label: str
    value: str
    limit: int
    description: str | None
    read_only: bool
    tags: Sequence[str]
    metadata: Json
    hidden: bool | None
    is_template: bool
    template_name: str | None
    template_id: str | None
    base_template_id: str | None
    deployment_id: str | None
    entity_id: str | None
    project_id: str | None
    preserve_on_migration: bool
    version: int
    scope: BlockScope | None
    source_id: str | None
    created_by_id: str | None
    last_updated_by_id: str | None
    scope_agent_id: NotRequired[str]  # only in the list of all blocks


def block_json(block: Block) -> BlockJson:
    return {
        "id": block.id,
        "label": block.label,
        "value": block.value,
        "limit": block.limit,
        "description": block.description,
        "read_only": block.read_only,
        "tags": block.tags,
        "metadata": block.metadata,
        "hidden": block.hidden,
        "is_template": block.is_template,
        "template_name": block.template_name,
        "template_id": block.template_id,
        "base_template_id": block.base_template_id,
        "deployment_id": block.deployment_id,
        "entity_id": block.entity_id,
        "project_id": block.project_id,
        "preserve_on_migration": block.preserve_on_migration,
        "version": block.version,
        "scope": block.scope,
        "source_id": block.source_id,
        "created_by_id": None,
        "last_updated_by_id": None,
    }
