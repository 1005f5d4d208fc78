"""Which agent a terminal opens when none is named."""

from typing import Literal, NamedTuple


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
