"""The commands that people can send in a chat. Adapters register them with their platforms."""

import re
from typing import NamedTuple


class Command(NamedTuple):
    description: str  # at most 100 characters, for Discord
    argument: str = ""  # one lower-case word for what may follow it


COMMANDS = {
    "help": Command("List the commands"),
    "new": Command("Start a new conversation, with the same memory"),
    "stop": Command("Stop the answer that is being written"),
    "status": Command("Show the agent, its model and how full the conversation is"),
    "model": Command("Show the model, or as the owner change it", "model"),
    "memory": Command("Show what the agent remembers in this chat", "topic"),
    "forget": Command("Find what has these words, and erase it once you confirm", "text"),
    "compact": Command("Summarize the conversation to make room"),
}

_UNDERSTOOD = COMMANDS | {"reset": COMMANDS["new"]}
_TYPED = re.compile(r"[/!]([a-zA-Z]+)(?:\s+(.*))?", re.DOTALL)


def parse_command(text: str) -> tuple[str, str] | None:
    """The name and the argument. Words after a command that takes none make it an ordinary message."""
    if (found := _TYPED.fullmatch(text.strip())) is None:
        return None
    name, argument = found[1].lower(), " ".join((found[2] or "").split())
    return (name, argument) if name in _UNDERSTOOD and (_UNDERSTOOD[name].argument or not argument) else None


def busy_notice(prefix: str) -> str:
    """The answer to a command that has to wait for a turn."""
    return f"I am in the middle of a turn. Wait for it, or send `{prefix}stop` first."
