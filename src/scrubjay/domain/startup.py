"""Which agent a terminal opens when none is named, and what a new one starts with."""

from typing import Literal, NamedTuple

SMALL_WINDOW = 8192  # a model with no more than this has no room for the terminal's file and shell tools

# What the terminal, the console and setup give a new agent.
FIRST_NAME = "jay"
PERSONA = "I am {name}. I am direct and brief, and I say so when I don't know."


class StartupTarget(NamedTuple):
    action: Literal["resume", "select", "create"]
    agent_id: str | None = None
    conversation_id: str | None = None


def resolve_startup_target(
    *,
    local_agent_id: str | None,
    local_conversation_id: str | None,
    local_agent_exists: bool,
    global_agent_id: str | None,
    global_agent_exists: bool,
    merged_pinned_count: int,
    force_new: bool,
    needs_model_picker: bool,
) -> StartupTarget:
    """`local` is the folder's last session and `global` the user's. The first rule that matches wins."""
    if force_new:
        return StartupTarget("create")
    if local_agent_id and local_agent_exists:
        return StartupTarget("resume", local_agent_id, local_conversation_id or None)
    if global_agent_id and global_agent_exists:
        return StartupTarget("resume", global_agent_id)  # conversations belong to a folder
    if needs_model_picker or merged_pinned_count > 0:
        return StartupTarget("select")
    return StartupTarget("create")
