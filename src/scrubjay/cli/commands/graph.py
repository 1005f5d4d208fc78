"""Print a swarm's handoffs as a Mermaid chart."""

import re
from argparse import ArgumentParser

from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.output import note, print_json, say


def configure(parser: ArgumentParser) -> None:
    command(parser, graph).add_argument("agent", nargs="?", help="draw only what handoffs lead to from this agent")


def _label(text: str) -> str:
    """Quoted, with all that Mermaid could read as markup written as entities."""
    return '"' + re.sub(r"[^\w .,:'!?/-]", lambda found: f"#{ord(found[0])};", text) + '"'


def graph(client: Client, as_json: bool, agent: str | None) -> None:
    swarm = client.get("/v1/swarm", agent=agent)
    if as_json:
        print_json(swarm)
        return
    nodes = {each["id"]: f"a{index}" for index, each in enumerate(swarm["agents"])}
    lines = ["flowchart LR", *(f"    {nodes[each['id']]}[{_label(each['name'])}]" for each in swarm["agents"])]
    for edge in swarm["edges"]:
        if edge["to"]:
            lines.append(f"    {nodes[edge['from']]} -->|{_label(edge['tool'])}| {nodes[edge['to']]}")
        else:
            way = "first([first agent])" if edge["kind"] == "triage" else "previous([previous agent])"
            lines.append(f"    {nodes[edge['from']]} -.->|{_label(edge['tool'])}| {way}")
    say("\n".join(lines))
    names = {each["id"]: each["name"] for each in swarm["agents"]}
    for edge in swarm["broken"]:
        note(f"The handoff {edge['tool']} of {names[edge['from']]} leads to an agent that was deleted.")
    if not swarm["edges"] and not swarm["broken"]:
        note("No handoffs are declared.")
