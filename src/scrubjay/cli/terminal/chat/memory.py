"""The chat's /memory: the agent's blocks, and the facts that it has extracted."""

import re

from rich.console import Group
from rich.text import Text

from scrubjay.cli.client import Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import local_time, printable
from scrubjay.cli.terminal.chat.chat import Chat
from scrubjay.cli.terminal.chat.render import plain
from scrubjay.cli.terminal.chat.reports import grid

_NEWEST_FACTS = 30
_CHANGE = re.compile(r"delete\s+(\d{1,9})|correct\s+(\d{1,9})\s+(.+)", re.DOTALL)
_HOW_TO_CHANGE = "/memory correct N TEXT, or /memory delete N"


def memory(chat: Chat, what: str) -> None:
    """Show the agent's memory, or correct or delete a fact"""
    if change := _CHANGE.fullmatch(what):
        _change_fact(chat, int(change[1] or change[2]), change[3])
        return
    blocks = [block for block in chat.session.blocks() if what in ("", block["label"])]
    for block in blocks:
        size = f"  {len(block['value']):,} of {block['limit']:,} characters{', read-only' * bool(block['read_only'])}"
        value = plain(block["value"].strip()) if block["value"].strip() else plain("(empty)", "dim")
        chat.screen.show(Group(Text.assemble((printable(block["label"]), "bold magenta"), (size, "dim")), value))
    facts = _facts(chat) if what in ("", "facts") else []
    if facts:
        _show_facts(chat, facts, len(facts) if what else _NEWEST_FACTS)
    elif not blocks and what.startswith(("correct", "delete")):
        raise UsageError(f"Use {_HOW_TO_CHANGE}.")
    elif not blocks:
        lacking = {"": "memory blocks or facts", "facts": "facts yet"}.get(what, f"block {what!r}")
        chat.screen.notice(f"The agent has no {lacking}.")


def _path(chat: Chat) -> str:
    """After a handoff too, a conversation's facts are those of the agent that it was opened with."""
    return f"/v1/agents/{chat.session.agent_id}/facts"


def _facts(chat: Chat) -> list[Json]:
    return [] if chat.session.is_letta else list(chat.session.client.pages(_path(chat), order="asc"))


def _show_facts(chat: Chat, facts: list[Json], limit: int) -> None:
    chat.listed_facts = facts
    rows = [(str(number), local_time(fact["valid_from"])[:10], fact["text"]) for number, fact in enumerate(facts, 1)]
    count = f"the newest {limit} of {len(facts):,}; /memory facts has all" if len(facts) > limit else f"{len(facts):,}"
    heading = Text.assemble(("facts", "bold magenta"), (f"  {count}", "dim"))
    chat.screen.show(Group(heading, grid(rows[-limit:]), plain(_HOW_TO_CHANGE, "dim")))


def _change_fact(chat: Chat, number: int, text: str | None) -> None:
    """A number means what it did in the list that the user saw, whatever has been added or deleted since."""
    if not 1 <= number <= len(chat.listed_facts):
        raise UsageError(f"No fact {number} was listed. See /memory facts.")
    fact, client = chat.listed_facts[number - 1], chat.session.client
    if text:
        fact.update(client.patch(f"{_path(chat)}/{fact['id']}", {"text": text}))
    else:
        client.delete(f"{_path(chat)}/{fact['id']}")
    chat.screen.notice(f"{'Corrected' if text else 'Deleted'}: {fact['text']}")
