"""Lists what a server holds, through its ordinary routes, so that a copy can be checked."""

from collections import defaultdict
from contextlib import suppress

from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.records import Json
from scrubjay.transfer.letta_server.reader import ServerReader

Inventory = defaultdict[str, set[str]]  # the keys of a server's records, by kind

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


def keys_of(kind: str, entries: list[Json]) -> set[str]:
    """The keys by which two servers' entries are compared. Tools and servers are matched by name."""
    if kind == "tools":
        return {entry["name"] for entry in entries if not entry["tool_type"].startswith("letta_")}
    if kind == "groups":
        return {entry["id"] for entry in entries if entry["manager_type"] == "sleeptime"}
    key = {"mcp_servers": "server_name", "identities": "identifier_key"}.get(kind, "id")
    return {entry[key] for entry in entries} - {"default"}


def _exists(server: ServerReader, path: str) -> bool:
    with suppress(ApiError):
        return bool(server.get(path))
    return False


def take_inventory(server: ServerReader, wanted: Inventory) -> Inventory:
    found: Inventory = defaultdict(set)
    for kind in ("blocks", "tools", "mcp_servers", "sources", "archives", "identities", "groups"):
        found[kind] = keys_of(kind, list(server.list_all(_LISTS[kind], show_hidden_blocks=True)))
    # A conversation's own copy of a block is in no list.
    found["blocks"] |= {id for id in wanted["blocks"] - found["blocks"] if _exists(server, f"/v1/blocks/{id}")}
    for id in wanted["sources"] & found["sources"]:
        found["files"] |= {file["id"] for file in server.list_all(f"/v1/folders/{id}/files")}
    for id in wanted["agents"]:
        with suppress(ApiError):  # then it counts as missing
            agent = server.agent(id)
            found["agents"].add(id)
            found["passages"] |= {passage["id"] for passage in server.passages(id)}
            for conversation, rows in server.histories(agent):
                found["conversations"].add(conversation["id"])
                found["messages"] |= {row["id"] for row in rows}
    return found
