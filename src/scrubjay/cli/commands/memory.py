"""Read and change an agent's memory blocks."""

from argparse import ArgumentParser

from scrubjay.cli.client import Client, segment
from scrubjay.cli.command import add_audience_options, group
from scrubjay.cli.output import note, print_json, print_list, say
from scrubjay.cli.terminal.local.files import read_stdin


def configure(parser: ArgumentParser) -> None:
    add = group(parser)
    listing, showing, setting = add("list", list_blocks), add("show", show), add("set", set_block)
    for action in (listing, showing, setting):
        action.add_argument("agent")
        add_audience_options(action)
    for action in (showing, setting):
        action.add_argument("label")
    setting.add_argument("value", type=str, help="the new text, or - for stdin")


def _blocks(client: Client, agent: str) -> str:
    return f"/v1/agents/{client.agent(agent)['id']}/core-memory/blocks"


def list_blocks(client: Client, as_json: bool, agent: str, audience: str | None) -> None:
    """List an agent's blocks."""
    blocks = list(client.pages(_blocks(client, agent), audience=audience))
    rows = [(block["label"], f"{len(block['value'])}/{block['limit']}", block["value"][:200]) for block in blocks]
    print_list(blocks, as_json, ["label", "size", "value"], rows, "The agent has no memory blocks.")


def show(client: Client, as_json: bool, agent: str, label: str, audience: str | None) -> None:
    """Print a block's text."""
    block = client.get(f"{_blocks(client, agent)}/{segment(label)}", audience=audience)
    print_json(block) if as_json else say(block["value"])


def set_block(client: Client, as_json: bool, agent: str, label: str, value: str, audience: str | None) -> None:
    """Replace a block's text. A new label makes a new block, unless a user or group is named."""
    path, text = _blocks(client, agent), read_stdin() if value == "-" else value
    if known := audience is not None or client.find(f"{path}/{segment(label)}"):
        block = client.patch(f"{path}/{segment(label)}", {"value": text}, audience=audience)
    else:
        block = client.post("/v1/blocks/", {"label": label, "value": text})
        client.patch(f"{path}/attach/{block['id']}")
    print_json(block) if as_json else note(f"{'Changed' if known else 'Added'} the block {label}.")
