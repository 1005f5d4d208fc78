"""Declares the assistant, and tells it the owner's name and time zone."""

import re
from argparse import Namespace
from pathlib import Path

from scrubjay.cli.client import Client
from scrubjay.cli.config_edits import change_config, saved_config
from scrubjay.cli.setup.provider import model_change
from scrubjay.cli.setup.questions import Questions
from scrubjay.cli.terminal.session import DEFAULT
from scrubjay.cli.terminal.state import State
from scrubjay.domain import timing
from scrubjay.domain.startup import FIRST_NAME, PERSONA

_NAME_LINE = re.compile(r"^Name: (.*?)\.?$", re.MULTILINE)


def set_up_assistant(client: Client, home: Path, model: str, options: Namespace, questions: Questions) -> str:
    """Returns its name. A stored agent of that name is taken over, with its memory."""
    config = saved_config()
    name = (options.agent or client.get("/v1/config/status")["default_agent"] or FIRST_NAME).lower()
    table = ("agents", name)
    if name not in config.agent_names:
        # The terminal brings the working folder's files, so a workspace would be a second set of file tools.
        change_config({table: {"workspace": False, "memory": {"persona": PERSONA.format(name=name)}}})
    elif config.get((*table, "model")):
        change_config(model_change(config, table, model))
    agent_id = client.post("/v1/config/reload")["agents"][name]  # of several workers, this one may be behind
    if client.get(f"/v1/agents/{agent_id}")["model"] != model:
        client.patch(f"/v1/agents/{agent_id}", {"model": model})
    state = State(home, None, Path.cwd())
    if not state.read()[0].get("agent"):
        state.remember(agent_id, DEFAULT)

    _tell_name(client, agent_id, options.name, questions)

    key = (*table, "timezone") if config.get((*table, "timezone")) else ("defaults", "timezone")
    suggested = config.get(key) or timing.host_zone()
    zone = questions.until_right(lambda: timing.zone(options.timezone or questions.text("Your time zone", suggested)))
    change_config({key: str(zone)})
    return name


def _tell_name(client: Client, agent_id: str, given: str | None, questions: Questions) -> None:
    path = f"/v1/agents/{agent_id}/core-memory/blocks/human"
    if (block := client.find(path)) is None:
        block = client.post("/v1/blocks/", {"label": "human", "value": ""})
        client.patch(f"/v1/agents/{agent_id}/core-memory/blocks/attach/{block['id']}")
    # Only a line that holds nothing else is replaced: the agent may have added to it.
    known = next((line for line in _NAME_LINE.finditer(block["value"]) if ". " not in line[1][4:]), None)
    name = " ".join((given or questions.text("Your name", known[1] if known else "")).split())
    if not name or (known and known[1] == name):
        return
    line, text = f"Name: {name}", block["value"]
    value = text[: known.start()] + line + text[known.end() :] if known else f"{line}\n{text}".strip()
    client.patch(path, {"value": value})
