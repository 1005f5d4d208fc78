"""What deleting an agent with `purge` would take and leave. It follows the rules of `deletion.py`."""

from collections.abc import Sequence
from typing import TypedDict

from scrubjay.agents.deletion import own_workspaces
from scrubjay.context.workspaces import Workspaces
from scrubjay.domain.agents import Agent
from scrubjay.domain.scopes import is_group, user_of
from scrubjay.store import archives, blocks, conversations, files, groups, schedules
from scrubjay.store.agents import AGENTS
from scrubjay.store.erasure import deletion, scope_contents
from scrubjay.store.paging import Page
from scrubjay.store.sql import Store

_ALL = Page(limit=2**31 - 1, order="asc")


class DeletionPlanJson(TypedDict):
    conversations: int
    users: int
    groups: int
    schedules: Sequence[str]
    reminders: int
    helpers: Sequence[str]
    blocks: Sequence[str]
    passages: int
    workspace: bool
    shared_blocks: Sequence[str]
    shared_archive: bool
    folders: Sequence[str]
    named_workspace: bool


async def deletion_plan(workspaces: Workspaces, store: Store, agent: Agent) -> DeletionPlanJson:
    group = await groups.sleeptime_of(store, agent.id)
    helpers = await AGENTS.by_ids(store, group.agent_ids if group else ())
    going = {agent.id, *helpers}
    held = await blocks.of_agent(store, agent.id)
    shared = [each for each in held if each.is_template or await deletion.block_holders(store, each.id) - going]
    archive = await archives.of_agent(store, agent.id)
    shared_archive = bool(archive and {*await archives.holders(store, archive.id)} - going)
    own_archives = [*await archives.of_scopes(store, agent.id), *([archive] if archive and not shared_archive else [])]
    passages = [await archives.count_passages(store, each.id) for each in own_archives]
    audiences = await scope_contents.audiences_of_agent(store, agent.id)
    timed = await schedules.page(store, _ALL, agent.id, None)
    listed = conversations.where(store, agent.id, "all", None, None)
    return {
        "conversations": await conversations.CONVERSATIONS.count(store, listed) + 1,  # the main one is not listed
        "users": sum(1 for each in audiences if user_of(each)),
        "groups": sum(map(is_group, audiences)),
        "schedules": [each.job.name or "one with no name" for each in timed if each.source != "agent"],
        "reminders": sum(each.source == "agent" for each in timed),
        "helpers": [each.name for each in helpers.values()],
        "blocks": [each.label for each in held if each not in shared],
        "passages": sum(passages),
        "workspace": bool(await own_workspaces(workspaces, store, agent)),
        "shared_blocks": [each.label for each in shared],
        "shared_archive": shared_archive,
        "folders": [each.name for each in await files.folders_of(store, agent.id)],
        "named_workspace": workspaces.has_named(agent),
    }
