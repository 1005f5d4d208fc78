"""Takes a deleted block, file, folder or tool out of the prompts that are stored for steps' traces.

Each function is a context manager around the delete. It notes what will go, and afterwards cuts that out.
"""

import re
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from html import escape

from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.tools import Tool
from scrubjay.store import removals
from scrubjay.store.erasure import find, rewrite, scope_contents
from scrubjay.store.files import FILES, FOLDERS
from scrubjay.store.sql import Store

DELETED = "[deleted]"

_OPENING = 60  # characters of a block's value by which to find the prompts that may show it


@asynccontextmanager
async def without_blocks(store: Store, block_ids: Sequence[str]) -> AsyncIterator[None]:
    versions = await find.versions_of(store, *block_ids)
    holders = await find.holders_of(store, block_ids)
    if values := await scope_contents.value_versions(store, block_ids):  # too many to search the prompts for
        holders |= {agent_id for id in block_ids for agent_id in await removals.holders_ever(store, id)}
    yield
    gone = {(version.label, version.value) for version in versions + values if version.value or version.description}
    if not gone:
        return
    labels = "|".join({re.escape(label) for label, _ in gone})
    opening = rf"<({labels})>\n(?:<description>.*?</description>\n)?<metadata>[^\n]*</metadata>\n"
    pattern = re.compile(opening + r"<value>\n(.*?)\n</value>\n</\1>", re.DOTALL)

    def cut(shown: Collection[tuple[str, str]], found: re.Match[str]) -> str:
        return f"<{found[1]}>{DELETED}</{found[1]}>" if (found[1], found[2]) in shown else found[0]

    openings = {f"<value>\n{each.value}\n</value>"[:_OPENING] for each in versions if each.value or each.description}
    for agent_id in holders | await find.agents_shown(store, openings):
        # Another block may read the same, as when agents are made from one template.
        if shown := gone - await find.texts_held(store, agent_id):
            await _rewrite(store, agent_id, partial(pattern.sub, partial(cut, shown)))
    await store.db.wipe()


@asynccontextmanager
async def without_files(store: Store, folder_id: str, file_id: str | None = None) -> AsyncIterator[None]:
    """One file, or the whole folder."""
    name = escape((await FOLDERS.get(store, folder_id)).name)
    if file_id:
        name += f"/{escape((await FILES.get(store, file_id)).name)}"
        pattern = rf'<file status="\w+" name="{re.escape(name)}"(?: lines="\d+"/>|>\n.*?\n</file>)'
    else:
        pattern = rf'<directory name="{re.escape(name)}">\n.*?</directory>'
    yield
    for agent_id in await find.agents_shown(store, [f' name="{name}"']):
        await _rewrite(store, agent_id, partial(re.compile(pattern, re.DOTALL).sub, DELETED))
    await store.db.wipe()


@asynccontextmanager
async def without_tools(store: Store, tools: Sequence[Tool]) -> AsyncIterator[None]:
    """Their names stay, as calls in the histories use them."""
    yield
    names = {tool.name for tool in tools if not tool.is_builtin}

    def cut(spec: ToolSpec) -> ToolSpec:
        return ToolSpec(spec.name, DELETED, {}) if spec.name in names else spec

    for agent_id in await find.agents_shown(store, names):
        await rewrite.heads_of_agent(store, agent_id, lambda head: (head[0], list(map(cut, head[1]))))
    await store.db.wipe()


async def _rewrite(store: Store, agent_id: str, change: Callable[[str], str]) -> None:
    await rewrite.heads_of_agent(store, agent_id, lambda head: (change(head[0]), head[1]))
    await rewrite.notes(store, agent_id, change)
