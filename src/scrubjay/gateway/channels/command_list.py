"""The commands that people can send in a chat. Adapters register them with their platforms."""

from typing import NamedTuple


class Command(NamedTuple):
    description: str  # at most 100 characters, for Discord
    argument: str = ""  # one lower-case word for what may follow it


COMMANDS = {
    "help": Command("List the commands"),
    "new": Command("Start a new conversation"),
    "stop": Command("Stop the answer that is being written"),
    "status": Command("Show the agent, its model and how full the conversation is"),
    "model": Command("Show or change the model", "model"),
    "memory": Command("Show what the agent remembers", "topic"),
    "forget": Command("Make the agent forget something", "text"),
    "compact": Command("Summarize the conversation to make room"),
}
