"""List and add the server's tools, and give them to agents."""

from argparse import ArgumentParser
from pathlib import Path

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import group
from scrubjay.cli.output import confirm, note, print_fields, print_json, print_list, say
from scrubjay.cli.terminal.local.files import read_text
from scrubjay.domain.errors import NotFound
from scrubjay.domain.home import expanded


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("list", list_tools).add_argument("agent", nargs="?", help="only this agent's")
    add("show", show).add_argument("tool")
    add("add", add_tool).add_argument("file", type=Path)
    for action in (add("attach", attach), add("detach", detach)):
        action.add_argument("agent")
        action.add_argument("tool")
    deleting = add("delete", delete)
    deleting.add_argument("tool")
    deleting.add_argument("-y", "--yes", action="store_true", help="don't ask")


def _tool(client: Client, reference: str) -> Json:
    named = [tool for tool in client.get("/v1/tools/", name=reference) if tool["name"] == reference]
    if not named and not reference.startswith("tool-"):
        raise NotFound(f"No tool is named {reference!r}. See: scrubjay tools list")
    tool: Json = named[0] if named else client.get(f"/v1/tools/{segment(reference)}")
    return tool


def list_tools(client: Client, as_json: bool, agent: str | None) -> None:
    """List the tools, by name."""
    found = client.pages(f"/v1/agents/{client.agent(agent)['id']}/tools" if agent else "/v1/tools/")
    tools = sorted(found, key=lambda tool: tool["name"])
    rows = [(t["name"], t["tool_type"], (t.get("description") or "").partition("\n")[0][:120]) for t in tools]
    print_list(tools, as_json, ["name", "type", "description"], rows, "No tools.")


def show(client: Client, as_json: bool, tool: str) -> None:
    """Show a tool's parameters and source."""
    found = _tool(client, tool)
    if as_json:
        print_json(found)
        return
    parameters = (found.get("json_schema") or {}).get("parameters", {}).get("properties", {})
    print_fields({key: found.get(key) for key in ("id", "name", "description")} | {"parameters": list(parameters)})
    if found.get("source_code"):
        say(f"\n{found['source_code']}")


def add_tool(client: Client, as_json: bool, file: Path) -> None:
    """Add a Python file's last function as a tool, or replace the tool of that name. Prints the name."""
    tool = client.request("PUT", "/v1/tools/", {"source_code": read_text(expanded(file))})
    print_json(tool) if as_json else say(tool["name"])


def attach(client: Client, agent: str, tool: str) -> None:
    """Give an agent a tool."""
    client.patch(f"/v1/agents/{client.agent(agent)['id']}/tools/attach/{_tool(client, tool)['id']}")
    note(f"Attached {tool} to {agent}.")


def detach(client: Client, agent: str, tool: str) -> None:
    """Take a tool from an agent."""
    client.patch(f"/v1/agents/{client.agent(agent)['id']}/tools/detach/{_tool(client, tool)['id']}")
    note(f"Detached {tool} from {agent}.")


def delete(client: Client, tool: str, yes: bool) -> None:
    """Delete a tool from the server."""
    found = _tool(client, tool)
    if not yes:
        confirm(f"Delete {found['name']}, for every agent?")
    client.delete(f"/v1/tools/{found['id']}")
    note(f"Deleted {found['name']}.")
