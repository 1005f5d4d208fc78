"""Queries on templates, their versions and the agents that were made from them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec

from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.templates import WORKING_COPY, Template, TemplateVersion
from scrubjay.domain.text import to_json
from scrubjay.store.paging import Where, json_field
from scrubjay.store.sql import Sql, Store, Tx, marks, unique
from scrubjay.store.table import Table

TEMPLATES = Table("templates", Template, "Template", {"name": lambda t: t.name})
VERSIONS = Table(
    "template_versions",
    TemplateVersion,
    "Template version",
    {"template_id": lambda v: v.template_id, "version": lambda v: v.version},
)


class TemplateAgent(NamedTuple):
    agent_id: str
    name: str
    version_id: str | None  # of the version that it is at
    place: int  # among the agents of the template's file
    variables: Mapping[str, str]


async def insert(tx: Tx, template: Template) -> None:
    with unique(f"A template is already named {template.name!r}."):
        await TEMPLATES.insert(tx, template)


async def named(sql: Sql, name: str) -> Template:
    if found := await TEMPLATES.named(sql, name):
        return found
    raise NotFound(f"No template is named {name!r}.")


async def numbered(sql: Sql, template: Template, version: int) -> TemplateVersion:
    if found := await VERSIONS.first(sql, "template_id = ? AND version = ?", template.id, version):
        return found
    raise NotFound(f"The template {template.name} has no version {version}. Its latest is {template.latest}.")


async def referenced(sql: Sql, reference: str) -> TemplateVersion:
    """`reference` is `NAME` or `NAME:VERSION`, with or without a project's name and a slash before it."""
    name, _, version = reference.rpartition("/")[2].partition(":")
    template = await named(sql, name)
    aliases = {"": template.latest, "latest": template.latest, "current": WORKING_COPY, "dev": WORKING_COPY}
    if version not in aliases and not re.fullmatch("[1-9][0-9]{0,8}", version):
        raise Invalid(f"A template's version is a number, `latest` or `current`, not {version[:50]!r}.")
    return await numbered(sql, template, aliases[version] if version in aliases else int(version))


async def saved_versions(sql: Sql, template_id: str) -> list[TemplateVersion]:
    return await VERSIONS.select(sql, "template_id = ? AND version > 0", template_id, tail="ORDER BY version")


async def add_agent(tx: Tx, template_id: str, agent_id: str, place: int, variables: Mapping[str, str]) -> None:
    query = "INSERT INTO template_agents (agent_id, template_id, place, variables) VALUES (?, ?, ?, ?)"
    await tx.rows(query, agent_id, template_id, place, to_json(variables))


async def agents_of(
    store: Store, template_id: str, tags: Sequence[str], match_all: bool, after: str, limit: int
) -> list[TemplateAgent]:
    """In the order of their ids. With `tags`, those that have one of them, or all."""
    where = Where("t.template_id = ? AND t.agent_id > ?", template_id, after)
    if tags := sorted(set(tags)):
        held = f"SELECT count(*) FROM agent_tags g WHERE g.agent_id = t.agent_id AND g.tag IN ({marks(tags)})"
        where.add(f"({held}) >= {len(tags) if match_all else 1}", *tags)
    page = f"SELECT agent_id, place, variables FROM template_agents t WHERE {where} ORDER BY agent_id LIMIT {limit:d}"
    rows = await store.slow_rows(
        f"SELECT p.agent_id, a.name, {json_field(store, 'template_id')}, p.place, p.variables"
        f" FROM ({page}) AS p JOIN agents a ON a.id = p.agent_id ORDER BY p.agent_id",
        *where.args,
    )
    return [TemplateAgent(id, name, at, place, msgspec.json.decode(text)) for id, name, at, place, text in rows]


async def count_agents(store: Store, template_id: str) -> int:
    return int((await store.slow_rows("SELECT count(*) FROM template_agents WHERE template_id = ?", template_id))[0][0])


async def has_user_values(sql: Sql, block_id: str) -> bool:
    return bool(await sql.rows("SELECT 1 FROM blocks WHERE source_id = ? LIMIT 1", block_id))


async def held_outside(sql: Sql, block_id: str, agent_ids: Sequence[str]) -> bool:
    """Whether any agent but these holds the block."""
    query = f"SELECT 1 FROM agent_blocks WHERE block_id = ? AND agent_id NOT IN ({marks(agent_ids)}) LIMIT 1"
    return bool(await sql.rows(query, block_id, *agent_ids))
