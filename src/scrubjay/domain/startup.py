"""Which agent a terminal opens when none is named, and how one is made for a small model."""

from typing import Literal, NamedTuple

# A model with a window this small reads a few dozen tokens a second on a CPU, and is confused by a choice of tools.
SMALL_WINDOW = 8192
# What the terminal and the console add to the request that makes an agent for such a model.
SMALL_AGENT = {
    "system": (
        "You are a helpful assistant with a memory, shown below. When the user tells you a fact about themselves, "
        'save it with core_memory_append, label "human". Answer questions from your memory, briefly.'
    ),
    "include_base_tools": False,
    "tools": ["core_memory_append"],
}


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
