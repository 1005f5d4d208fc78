"""Read and change an agent's memory blocks."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, Json, segment
from scrubjay.cli.command import add_audience_options, group
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, print_list, say
from scrubjay.cli.terminal.local.files import read_stdin


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    listing, showing, setting = add("list", list_blocks), add("show", show), add("set", set_block)
    for action in (listing, showing, setting):
        action.add_argument("agent")
        add_audience_options(action)
    for action in (showing, setting):
        action.add_argument("label", help="or the id of a specialist's value")
    setting.add_argument("value", type=str, help="the new text, or - for stdin")


def _blocks(agent_id: str) -> str:
    return f"/v1/agents/{agent_id}/core-memory/blocks"


def _values(client: Client, agent_id: str | None, audience: str | None) -> list[Json]:
    """The values stored in the audience's scope with one agent, or with any."""
    return [b for b in client.pages("/v1/blocks/", scope_agent_id=agent_id, audience=audience) if b.get("source_id")]


def _path(client: Client, agent_id: str, label: str, audience: str | None) -> str:
    """That of the agent's own block, or else of a specialist's value in its scope."""
    own = f"{_blocks(agent_id)}/{segment(label)}"
    if client.find(own, audience=audience):
        return own
    ids = [each["id"] for each in _values(client, agent_id, audience) if label in (each["label"], each["id"])]
    if len(ids) > 1:
        raise UsageError(f"Several values are labelled {label!r}. Give one of these ids: {', '.join(ids)}")
    return f"/v1/blocks/{ids[0]}" if ids else own


def list_blocks(client: Client, as_json: bool, agent: str, audience: str | None) -> None:
    """List an agent's blocks, and what specialists noted in its conversations."""
    agent_id = client.agent(agent)["id"]
    blocks = list(client.pages(_blocks(agent_id), audience=audience))
    names, sources = [block["label"] for block in blocks], {block.get("source_id") for block in blocks}
    shown = {block["id"] for block in blocks}
    for value in _values(client, None if audience else agent_id, audience):
        if value["scope_agent_id"] == agent_id and value["id"] not in shown:
            blocks.append(value)
            names.append(f"{value['label']} (a specialist's: {value['id']})")
        elif value["scope_agent_id"] != agent_id and value["source_id"] in sources:
            other = client.agent(value["scope_agent_id"])["name"]
            note(f"{value['label']} has another value in the conversations opened with {other}. List that agent's.")
    rows = [(name, f"{len(b['value'])}/{b['limit']}", b["value"][:200]) for name, b in zip(names, blocks, strict=True)]
    print_list(blocks, as_json, ["label", "size", "value"], rows, "The agent has no memory blocks.")


def show(client: Client, as_json: bool, agent: str, label: str, audience: str | None) -> None:
    """Print a block's text."""
    block = client.get(_path(client, client.agent(agent)["id"], label, audience), audience=audience)
    print_json(block) if as_json else say(block["value"])


def set_block(client: Client, as_json: bool, agent: str, label: str, value: str, audience: str | None) -> None:
    """Replace a block's text. A new label makes a new block, unless a user or group is named."""
    agent_id, text = client.agent(agent)["id"], read_stdin() if value == "-" else value
    path = _path(client, agent_id, label, audience)
    if known := audience is not None or client.find(path):
        block = client.patch(path, {"value": text}, audience=audience)
    else:
        block = client.post("/v1/blocks/", {"label": label, "value": text})
        client.patch(f"{_blocks(agent_id)}/attach/{block['id']}")
    print_json(block) if as_json else note(f"{'Changed' if known else 'Added'} the block {label}.")
