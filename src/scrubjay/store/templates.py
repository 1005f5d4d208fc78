"""Queries on templates, their versions and the agents that were made from them."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.templates import WORKING_COPY, Template, TemplateVersion
from scrubjay.domain.text import to_json
from scrubjay.store.sql import Sql, Tx, unique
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


async def add_agent(tx: Tx, template_id: str, made: TemplateAgent) -> None:
    query = "INSERT INTO template_agents (agent_id, template_id, place, variables) VALUES (?, ?, ?, ?)"
    await tx.rows(query, made.agent_id, template_id, made.place, to_json(made.variables))


async def agents_of(sql: Sql, template_id: str) -> list[TemplateAgent]:
    query = "SELECT agent_id, place, variables FROM template_agents WHERE template_id = ? ORDER BY agent_id"
    rows = await sql.rows(query, template_id)
    return [TemplateAgent(id, place, msgspec.json.decode(text)) for id, place, text in rows]
