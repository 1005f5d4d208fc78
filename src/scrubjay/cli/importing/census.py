"""Finds out what has arrived, through the ordinary routes."""

from collections import defaultdict
from contextlib import suppress

from scrubjay.cli.importing.shapes import counted
from scrubjay.cli.importing.source import Source
from scrubjay.domain.client_errors import ApiError

Census = defaultdict[str, set[str]]

KINDS = {
    "agents": "agents",
    "blocks": "blocks",
    "tools": "tools",
    "mcp_servers": "MCP servers",
    "sources": "folders",
    "files": "files",
    "archives": "archives",
    "passages": "passages",
    "identities": "identities",
    "groups": "groups",
    "conversations": "conversations",
    "messages": "messages",
}
_LISTS = {kind: f"/v1/{name.lower().replace(' ', '-')}/" for kind, name in KINDS.items()}


def _exists(server: Source, path: str) -> bool:
    with suppress(ApiError):
        return bool(server.get(path))
    return False


def census(server: Source, wanted: Census) -> Census:
    found: Census = defaultdict(set)
    for kind in ("blocks", "tools", "mcp_servers", "sources", "archives", "identities", "groups"):
        found[kind] = counted(kind, list(server.every(_LISTS[kind], show_hidden_blocks=True)))
    # A conversation's own copy of a block is in no list.
    found["blocks"] |= {id for id in wanted["blocks"] - found["blocks"] if _exists(server, f"/v1/blocks/{id}")}
    for id in wanted["sources"] & found["sources"]:
        found["files"] |= {file["id"] for file in server.every(f"/v1/folders/{id}/files")}
    for id in wanted["agents"]:
        with suppress(ApiError):  # then it counts as missing
            agent = server.agent(id)
            found["agents"].add(id)
            found["passages"] |= {passage["id"] for passage in server.passages(id)}
            for conversation, rows in server.histories(agent):
                found["conversations"].add(conversation["id"])
                found["messages"] |= {row["id"] for row in rows}
    return found
