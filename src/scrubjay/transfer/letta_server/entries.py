"""Converts the API's responses to the entries of an agent file."""

from scrubjay.domain.records import Json
from scrubjay.transfer.letta_server.reader import ServerReader


def blocks_of(state: Json) -> list[Json]:
    blocks: list[Json] = state.get("blocks") or state["memory"]["blocks"]
    return blocks


def agent(state: Json, archives: list[Json], open_files: list[Json]) -> Json:
    last_run = {"completed_at": "last_run_completion", "duration_ms": "last_run_duration_ms"}
    return {key: value for key, value in state.items() if key not in ("blocks", "memory", "tools", "sources")} | {
        "block_ids": [block["id"] for block in blocks_of(state)],
        "tool_ids": [tool["id"] for tool in state["tools"]],
        "source_ids": [folder["id"] for folder in state.get("sources") or ()],
        "files_agents": open_files,
        "archive_id": archives[0]["id"] if archives else None,
        "last_run": {new: state.get(old) for new, old in (last_run | {"stop_reason": "last_stop_reason"}).items()},
        "include_base_tools": False,
        "include_base_tool_rules": False,
    }


def server(listed: Json) -> Json:
    command = {"command": listed.get("command") or "", "args": listed.get("args") or []}
    kept = {key: listed.get(key) for key in ("id", "server_name", "server_url", "auth_header")}
    return kept | {"server_type": listed["mcp_server_type"], "stdio_config": command}


def group(listed: Json) -> Json:
    manager = {key: listed.get(key) for key in ("manager_type", "manager_agent_id", "sleeptime_agent_frequency")}
    return listed | {"manager_config": manager}


def identity(listed: Json, source: ServerReader) -> Json:
    """Letta's list has the fields for an identity's agents and blocks, but may leave them empty."""
    path = f"/v1/identities/{listed['id']}"
    return listed | {
        f"{kind}_ids": [each["id"] for each in source.list_all(f"{path}/{kind}s")] for kind in ("agent", "block")
    }
