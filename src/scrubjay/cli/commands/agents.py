"""List, show, create, rename and delete agents."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import confirm, local_time, note, print_fields, print_json, print_list, say
from scrubjay.cli.terminal.default_agent import create_agent, default_model, describe_model


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    add("list", list_agents).add_argument("--tag", action="append", help="only agents with one of these tags")
    add("show", show).add_argument("agent")
    creating = add("create", create)
    creating.add_argument("name", nargs="?")
    creating.add_argument("-m", "--model", help="default: the server's")
    renaming = add("rename", rename)
    renaming.add_argument("agent")
    renaming.add_argument("name")
    deleting = add("delete", delete)
    deleting.add_argument("agent")
    deleting.add_argument("--keep-memory", action="store_true", help="keep its blocks, archive and workspace")
    deleting.add_argument("-y", "--yes", action="store_true", help="don't ask")


def list_agents(client: Client, as_json: bool, tag: list[str] | None) -> None:
    """List the agents, newest first."""
    agents = list(client.pages("/v1/agents/", tags=tag))
    rows = [(agent["id"], agent["name"], agent.get("model"), local_time(agent["created_at"])) for agent in agents]
    print_list(agents, as_json, ["id", "name", "model", "created"], rows, "No agents yet. Run scrubjay to make one.")


def show(client: Client, as_json: bool, agent: str) -> None:
    """Show an agent's model, memory blocks and tools."""
    parts = ["agent.blocks", "agent.tools", "agent.tags"]
    state = client.get(f"/v1/agents/{client.agent(agent)['id']}", include=parts)
    if as_json:
        print_json(state)
        return
    fields = {key: state.get(key) for key in ("id", "name", "description", "model", "tags")}
    fields["blocks"] = [block["label"] for block in state["blocks"]]
    fields["tools"] = sorted(tool["name"] for tool in state["tools"])
    print_fields(fields | {"created": local_time(state["created_at"])})


def create(client: Client, as_json: bool, name: str | None, model: str | None) -> None:
    """Make an agent with the blocks human and persona, and print its id."""
    chosen = describe_model(client, model) if model else default_model(client)
    if chosen is None:
        raise UsageError("The server has no default model. Name one with --model. See: scrubjay models")
    agent = create_agent(client, chosen, name)
    print_json(agent) if as_json else say(agent["id"])


def rename(client: Client, as_json: bool, agent: str, name: str) -> None:
    """Give an agent another name."""
    state = client.patch(f"/v1/agents/{client.agent(agent)['id']}", {"name": name})
    print_json(state) if as_json else note(f"The agent is now {state['name']}.")


def delete(client: Client, as_json: bool, agent: str, keep_memory: bool, yes: bool) -> None:
    """Delete an agent, its conversations, and the memory that no other agent shares."""
    state = client.agent(agent)
    if not yes:
        memory = "" if keep_memory else ", with the blocks, archive and workspace that are its alone"
        confirm(f"Delete {state['name']} and its conversations{memory}?")
    client.delete(f"/v1/agents/{state['id']}", purge="false" if keep_memory else "true")
    print_json({"deleted": state["id"]}) if as_json else note(f"Deleted {state['name']}.")
