"""Blocks as clients send and see them."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.domain.blocks import STOCK_DESCRIPTIONS, Block, BlockScope
from scrubjay.domain.errors import Conflict
from scrubjay.domain.records import Json, Value, fields_of, new_id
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


def block_json(block: Block) -> Json:
    return {
        **fields_of(block, "id", "label", "value", "limit", "description"),
        **fields_of(block, "read_only", "tags", "metadata", "hidden", "is_template"),
        **fields_of(block, "template_name", "template_id", "base_template_id", "deployment_id", "entity_id"),
        **fields_of(block, "project_id", "preserve_on_migration", "version", "scope", "source_id"),
        "created_by_id": None,
        "last_updated_by_id": None,
    }
