"""Writes a bundle into the store, inside the caller's transaction. Nothing is run and nothing is connected to.

A record whose id is already there is left alone, so the same bundle can be stored again after an interruption.
"""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from scrubjay.agents.lifecycle import create_agent
from scrubjay.agents.sleeptime import sync_helper
from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block, BlockVersion
from scrubjay.domain.errors import Invalid
from scrubjay.domain.files import File, Folder, ViewLimits, window
from scrubjay.memory.archives import add_passages
from scrubjay.memory.files import folders
from scrubjay.store import agents, archives, block_versions, blocks, files, groups, identities, scopes, tools, transfers
from scrubjay.store.sql import Tx
from scrubjay.transfer import name_conflicts, stand_ins
from scrubjay.transfer.bundle import Bundle, BundledAgent, BundledIdentity, History, OpenFile
from scrubjay.transfer.facts import store_facts
from scrubjay.transfer.histories import store_histories
from scrubjay.transfer.tool_importer import ToolImporter

AUTHOR = "import"  # recorded in block versions
_SAVING_TOOL = "archival_memory_insert"


class Importer:
    """Holds the state of one attempt, so a transaction that is retried needs a new one."""

    def __init__(
        self,
        tx: Tx,
        check_may_add_code: Callable[[], None],
        view_limits: Callable[[Agent], ViewLimits],
        *,
        overwrite_tools: bool,
        keep_ids: bool,
        share_folders: bool,  # reuse a stored folder of the same name
    ) -> None:
        self._tx, self._view_limits, self._share_folders = tx, view_limits, share_folders
        self.warnings: list[str] = []
        self.tools = ToolImporter(tx, check_may_add_code, self.warnings, overwrite=overwrite_tools, keep_ids=keep_ids)
        self.folder_ids: dict[str, str] = {}  # from a folder's id in the bundle to its stored one

    async def store_bundle(self, bundle: Bundle, *, staged: bool = False) -> None:
        """With `staged`, it leaves out what `StagedImport.add_bundle` has stored."""
        tx = self._tx
        await self.tools.store(bundle)
        await self.store_folders(bundle)
        earlier = defaultdict(list)
        for version in bundle.block_versions:
            earlier[version.block_id].append(version)

        async def store_memory(*, scoped: bool) -> None:
            for block in bundle.blocks:
                if bool(block.scope_id) == scoped:
                    await self._block(block, earlier[block.id])
            for archive in bundle.archives:
                if bool(archive.scope_id) == scoped and await archives.ARCHIVES.find(tx, archive.id) is None:
                    await archives.ARCHIVES.insert(tx, archive)

        await store_memory(scoped=False)
        created = [
            each.agent for each in bundle.agents if await self._agent(self.tools.with_stored_names(each), staged)
        ]
        for scope in () if staged else bundle.scopes:
            await scopes.lock(tx, scope)
        await self._users(bundle)
        await store_memory(scoped=True)
        self.warnings += await stand_ins.settle(tx, self._block) if bundle.agents else []
        if not (staged and bundle.knows_scopes):
            await self._passages(bundle)
        diverged = [] if staged else await store_histories(tx, await self._histories(bundle))
        self.warnings += [f"{id} has gone on here, so it was left as it is." for id in diverged]
        await store_facts(tx, bundle, {} if staged else bundle.fact_sources)
        for group in bundle.groups:
            for id in (group.manager_id or "", *group.agent_ids):
                await agents.AGENTS.get(tx, id)
            if await groups.sleeptime_of(tx, group.manager_id or "") is None:
                await groups.GROUPS.insert(tx, group)
        for agent in created:
            if agent.enable_sleeptime and await groups.sleeptime_of(tx, agent.id) is None:
                await sync_helper(tx, agent, author=AUTHOR)
        for person in bundle.identities:
            await self._identity(person)

    async def _users(self, bundle: Bundle) -> None:
        """A name or time zone that a user has here already is kept."""
        for user in bundle.users:
            stored = await scopes.lock_user(self._tx, user.user_id)
            filled = replace(stored, name=stored.name or user.name, timezone=stored.timezone or user.timezone)
            await scopes.USERS.update(self._tx, filled)

    async def _histories(self, bundle: Bundle) -> list[History]:
        renames = self.tools.renames(bundle)
        # Another server's histories come after their agents, in requests of their own.
        for agent_id in {history.conversation.agent_id for history in bundle.histories} - renames.keys():
            attached = await tools.of_agent(self._tx, agent_id)
            old = {tool.original_name or tool.mcp_name or tool.name: tool.name for tool in attached}
            renames[agent_id] = {name: old[name] for name in old.keys() - old.values()}
        return name_conflicts.rename_in_histories(bundle.histories, renames)

    async def store_folders(self, bundle: Bundle) -> None:
        for folder in bundle.folders:
            self.folder_ids[folder.id] = await self._folder(folder)
        for file, text in bundle.files:
            if self.folder_ids.get(file.folder_id, file.folder_id) == file.folder_id:
                await self._file(file, text)

    async def _folder(self, folder: Folder) -> str:
        if await files.FOLDERS.find(self._tx, folder.id):
            return folder.id
        if existing := await files.FOLDERS.named(self._tx, folder.name):
            if self._share_folders:
                return existing.id
            free = f"{folder.name[:240]}_{folder.id[-8:]}"
            self.warnings.append(f"A folder is already named {folder.name}, so the new one is {free}.")
            folder = replace(folder, name=free)
        return (await folders.create_folder(self._tx, folder)).id

    async def _file(self, file: File, text: str | None) -> None:
        if await files.FILES.find(self._tx, file.id):
            return
        if text is None:
            self.warnings.append(f"The file {file.name} came without its text. Upload it again.")
            file = replace(file, status="error", error=file.error or "It was imported without its text.")
        await folders.add_file(self._tx, file, text or "")

    async def _block(self, block: Block, versions: list[BlockVersion]) -> None:
        tx = self._tx
        if await blocks.BLOCKS.find(tx, block.id):
            # The source may have been used since the last try. An edit made here wins.
            stored = await blocks.BLOCKS.lock(tx, block.id)
            newest = await block_versions.find(tx, block.id, stored.version)
            if newest and newest.author == AUTHOR:
                await blocks.update(tx, stored, replace(stored, value=block.value), AUTHOR)
            return
        by_number = {version.version: version for version in versions}
        newest = by_number.get(block.version)
        await blocks.insert(tx, block, newest.author if newest and newest.value == block.value else AUTHOR)
        await block_versions.insert_history(tx, [each for number, each in by_number.items() if number < block.version])

    async def _passages(self, bundle: Bundle) -> None:
        ids = [passage.id for passage in bundle.passages]
        known = {*await archives.PASSAGES.by_ids(self._tx, ids), *await transfers.deleted(self._tx, ids)}
        by_archive = defaultdict(list)
        for passage in bundle.passages:
            if passage.id not in known:
                by_archive[passage.archive_id or ""].append(passage)
        for archive_id, new in by_archive.items():
            if not bundle.knows_scopes and await self._agents_save_to(archive_id, bundle):
                new = [replace(passage, private=True) for passage in new]
            await add_passages(self._tx, await archives.ARCHIVES.get(self._tx, archive_id), new)

    async def _agents_save_to(self, archive_id: str, bundle: Bundle) -> bool:
        """If agents save to the archive, its passages may be private. True also if no agent holds it."""
        holders = await agents.AGENTS.by_ids(self._tx, await archives.holders(self._tx, archive_id))
        names = {tool.name for id in holders for tool in await tools.of_agent(self._tx, id)}
        names |= {call.name for history in bundle.histories for message in history.messages for call in message.calls}
        policies = str([agent.profile.get("tools") for agent in holders.values()])
        return not holders or _SAVING_TOOL in names or _SAVING_TOOL in policies or "group:memory" in policies

    async def _agent(self, member: BundledAgent, staged: bool) -> bool:
        tx, agent = self._tx, member.agent
        if await agents.AGENTS.find(tx, agent.id):
            return False
        named = await tools.by_names(tx, member.tool_names)
        missing = [name for name in member.tool_names if name not in named]
        missing += filter(None, map(self.tools.missing.get, member.tool_ids))
        self.warnings += [f"This server has no tool {name}, so {agent.name} goes without it." for name in missing]
        await create_agent(
            tx,
            agent,
            block_ids=member.block_ids,
            tool_names=list(named),
            tool_ids=self.tools.stored_ids(member),
            base_tools=member.base_tools,
            base_rules=member.base_rules,
            staged=staged,
        )
        agents.set_last_run(tx, agent.id, member.last_run)
        for folder_id in member.folder_ids:
            await folders.attach_folder(tx, agent.id, self.folder_ids.get(folder_id, folder_id))
        for opened in member.open_files:
            await self._open(member, opened)
        if member.archive_id:
            await archives.attach(tx, agent.id, (await archives.ARCHIVES.get(tx, member.archive_id)).id)
        return True

    async def _open(self, member: BundledAgent, opened: OpenFile) -> None:
        file, limits = await files.FILES.find(self._tx, opened.file_id), self._view_limits(member.agent)
        if file is None or file.folder_id not in member.folder_ids:
            return
        if (text := await files.text_of(self._tx, file.id)) is None:
            return
        first, last = opened.first_line, opened.last_line
        try:
            lines = (first - 1, last - first + 1) if first and last else ()
            shown = window(text, file.lines, limits.characters, *lines)
        except Invalid:  # the range is of an earlier text
            shown = window(text, file.lines, limits.characters)
        await folders.open_file(self._tx, member.agent.id, file, shown, limits)

    async def _identity(self, person: BundledIdentity) -> None:
        """Reuses a stored identity that has the same key."""
        tx, identity = self._tx, person.identity
        stored = await identities.IDENTITIES.find(tx, identity.id)
        stored = stored or await identities.with_key(tx, identity.identifier_key, identity.project_id)
        if stored is None:
            await identities.save(tx, stored := identity)
        for agent_id in await agents.AGENTS.by_ids(tx, person.agent_ids):
            await identities.link(tx, "agent", agent_id, stored.id)
        for block_id in await blocks.BLOCKS.by_ids(tx, person.block_ids):
            await identities.link(tx, "block", block_id, stored.id)
