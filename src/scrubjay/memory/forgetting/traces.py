"""Takes a deleted block, file, folder, tool or request out of the prompts that are stored for steps' traces.

Each function is a context manager around the delete. It notes what will go, and afterwards cuts that out.
"""

import re
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from functools import partial
from html import escape

from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.tools import Tool
from scrubjay.store import prompts, removals, scopes
from scrubjay.store.blocks import BLOCKS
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
    scope_ids = {block.scope_id for block in (await BLOCKS.by_ids(store, block_ids)).values()}
    scope = await scopes.find(store, only) if len(scope_ids) == 1 and (only := scope_ids.pop()) else None
    yield
    gone = {(version.label, version.value) for version in versions + values if version.value or version.description}
    if not gone:
        return
    labels = "|".join({re.escape(label) for label, _ in gone})
    opening = rf"<({labels})>\n(?:<description>.*?</description>\n)?<metadata>[^\n]*</metadata>\n"
    pattern = re.compile(opening + r"<value>\n(.*?)\n</value>\n</\1>", re.DOTALL)

    def cut(shown: Collection[tuple[str, str]], found: re.Match[str]) -> str:
        return f"<{found[1]}>{DELETED}</{found[1]}>" if (found[1], found[2]) in shown else found[0]

    if scope:  # another user's block may read the same
        own = await find.AgentRecords.of(store, [scope.agent_id], scope.audience)
        await _rewrite(store, own.rows_of, partial(pattern.sub, partial(cut, gone)))
    else:
        openings = {f"<value>\n{v.value}\n</value>"[:_OPENING] for v in versions if v.value or v.description}
        for agent_id in holders | await find.agents_shown(store, openings):
            # Another block may read the same, as when agents are made from one template.
            if shown := gone - await find.texts_held(store, agent_id):
                await _rewrite(store, find.of_agent(agent_id), partial(pattern.sub, partial(cut, shown)))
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
        await _rewrite(store, find.of_agent(agent_id), partial(re.compile(pattern, re.DOTALL).sub, DELETED))
    await store.db.wipe()


@asynccontextmanager
async def without_tools(store: Store, tools: Sequence[Tool]) -> AsyncIterator[None]:
    """Their names stay, as calls in the histories use them."""
    yield
    names = {tool.name for tool in tools if not tool.is_builtin}

    def cut(spec: ToolSpec) -> ToolSpec:
        return ToolSpec(spec.name, DELETED, {}) if spec.name in names else spec

    for agent_id in await find.agents_shown(store, names):
        await rewrite.all_heads(store, find.of_agent(agent_id), lambda head: (head[0], list(map(cut, head[1]))))
    await store.db.wipe()


@asynccontextmanager
async def without_instructions(store: Store, conversation_id: str, run_id: str | None = None) -> AsyncIterator[None]:
    """Those that came with the requests of one run, or of the whole conversation, unless another run had them too."""
    keys = await find.heads_of_requests(store, "id" if run_id else "conversation_id", run_id or conversation_id)
    yield
    if unused := keys and await find.unused_heads(store, keys):
        await store.write(lambda tx: prompts.drop_heads(tx, conversation_id, unused))
        await store.db.wipe()


async def _rewrite(store: Store, rows_of: find.RowsOf, change: Callable[[str], str]) -> None:
    await rewrite.all_heads(store, rows_of, lambda head: (change(head[0]), head[1]))
    await rewrite.notes(store, rows_of, change)
