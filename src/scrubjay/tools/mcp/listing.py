"""Filters a list of tools before the MCP library reads it, as that rejects the whole list for one bad tool."""

import logging
from typing import Any, Literal

import msgspec

from scrubjay.domain.records import Json

log = logging.getLogger(__name__)


class _Schema(msgspec.Struct, rename={"dialect": "$schema"}):
    type: Literal["object"] = "object"
    dialect: str | None = None
    properties: dict[str, Json | bool] | None = None
    required: list[str] | None = None


class _Tool(msgspec.Struct, rename="camel"):
    name: str
    description: str | None = None
    input_schema: _Schema | None = None


def well_formed(server_name: str, tools: list[Any]) -> list[Json]:
    """Only the fields that we use. A tool with no schema takes no arguments."""
    kept = []
    for given in tools:
        try:
            tool = msgspec.convert(given, _Tool)
        except msgspec.ValidationError as error:
            name = given.get("name") if isinstance(given, dict) else None
            log.warning("Skipped the tool %r of the MCP server %r. %s", name, server_name, error)
            continue
        schema = {"type": "object"} | (given.get("inputSchema") or {})
        kept.append({"name": tool.name, "description": tool.description or "", "inputSchema": schema})
    return kept
