"""Rolls a version out to its template's agents, a few in each commit, so that the server goes on answering."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from scrubjay.domain.errors import Conflict, RollBack, ScrubjayError, Unavailable
from scrubjay.domain.templates import TemplateVersion
from scrubjay.letta.templates import AgentOutcome, Rollout, RolloutRequest
from scrubjay.store import files, templates
from scrubjay.store.sql import Tx
from scrubjay.store.templates import VERSIONS, TemplateAgent
from scrubjay.store.tools import TOOLS
from scrubjay.transfer.bundle import Bundle
from scrubjay.transfer.service import Transfer
from scrubjay.transfer.templates.agent_update import AgentUpdate, Definition, RolloutOptions, Target
from scrubjay.transfer.templates.removed_phrases import Edit, RemovedPhrases
from scrubjay.transfer.templates.versions import read_template

log = logging.getLogger(__name__)

_PAGE = 200
_COMMIT_SECONDS = 0.01  # of work in one commit. On SQLite, nothing else runs meanwhile.
_PAUSE_SECONDS = 0.005  # so that a request which takes several turns of the event loop doesn't wait at each


class RolloutRunner:
    """One rollout. A dry run does the same work, and rolls each commit back."""

    def __init__(self, transfer: Transfer, version: TemplateVersion, bundle: Bundle, request: RolloutRequest) -> None:
        self._transfer, self._version, self._bundle, self._request = transfer, version, bundle, request
        strategy = request.block_reconciliation_strategy
        self._options = RolloutOptions(
            keep_values=request.preserve_core_memories_on_migration,
            keep_other_blocks=None if strategy is None else strategy == "preserve-deleted",
            keep_secrets=request.preserve_environment_variables_on_migration,
            keep_other_folders=request.preserve_sources_on_migration,
        )
        self._earlier: dict[str | None, list[Definition]] = {}  # by the id of a version that agents are at
        self._warnings: dict[str, None] = {}
        self._removed = RemovedPhrases()
        self._wanted = [Definition.of(bundle, member) for member in bundle.agents]
        self._targets: list[Target] = []

    async def prepare(self, tx: Tx) -> None:
        """Stores the version's tools and folders. A dry run needs no files, and does this in each of its commits."""
        importer = self._transfer.importer(tx, share_folders=True)
        await importer.tools.store(self._bundle)
        await importer.store_folders(replace(self._bundle, files=[]) if self._request.dry_run else self._bundle)
        self._warnings |= dict.fromkeys(importer.warnings)
        self._targets = []
        for member in map(importer.tools.with_stored_names, self._bundle.agents):
            tools = await TOOLS.by_ids(tx, importer.tools.stored_ids(member))
            folder_ids = [importer.folder_ids[id] for id in member.folder_ids]
            definition = Definition.of(self._bundle, member)
            self._targets.append(Target(self._version, definition, list(tools.values()), folder_ids))

    async def run(self) -> Rollout:
        """Unless this is a dry run, `prepare` must have been committed."""
        store, request, template_id = self._transfer.store, self._request, self._version.template_id
        outcomes: list[AgentOutcome] = []
        after = ""
        while page := await templates.agents_of(store, template_id, request.tags, request.match_all_tags, after, _PAGE):
            after = page[-1].agent_id
            for version_id in {made.version_id for made in page} - self._earlier.keys():
                self._earlier[version_id] = await self._definitions(version_id)
            await asyncio.to_thread(self._removed.expect, self._expected_edits(page))
            while page:
                done = await self._commit_some(page)
                outcomes += done.values()
                page = [made for made in page if made.agent_id not in done]
                await asyncio.sleep(_PAUSE_SECONDS)
        await self._warn_of_the_rest()
        counts = Counter(outcome.status for outcome in outcomes)
        return Rollout(
            dry_run=request.dry_run,
            updated=counts["updated"],
            unchanged=counts["unchanged"],
            failed=counts["failed"],
            not_selected=max(await templates.count_agents(store, template_id) - len(outcomes), 0),
            agents=outcomes,
            warnings=list(self._warnings),
        )

    async def _definitions(self, version_id: str | None) -> list[Definition]:
        """Empty if the version is unknown, or can no longer be read. Then every block counts as edited."""
        version = await VERSIONS.find(self._transfer.store, version_id or "")
        if version and version.template_id == self._version.template_id:
            with suppress(ScrubjayError):
                bundle = (await read_template(self._transfer, version.document)).bundle
                return [Definition.of(bundle, member) for member in bundle.agents]
        return []

    def _expected_edits(self, page: Sequence[TemplateAgent]) -> Iterator[Edit]:
        for made in page:
            if (earlier := self._earlier_of(made)) and made.place < len(self._wanted):
                wanted = self._wanted[made.place].blocks
                for label in earlier.blocks.keys() & wanted.keys():
                    yield earlier.blocks[label], wanted[label], made.variables

    def _earlier_of(self, made: TemplateAgent) -> Definition | None:
        return next(iter(self._earlier[made.version_id][made.place :]), None)

    async def _commit_some(self, waiting: Sequence[TemplateAgent]) -> dict[str, AgentOutcome]:
        """Updates the first few agents. If one fails, only that one is returned, and the others are as they were."""
        done: dict[str, AgentOutcome] = {}
        current: TemplateAgent | None = None

        async def work(tx: Tx) -> None:
            nonlocal current
            current = None
            done.clear()
            if self._request.dry_run:
                await self.prepare(tx)
            deadline = time.monotonic() + _COMMIT_SECONDS
            for current in waiting:
                done[current.agent_id] = await self._update(tx, current)
                if time.monotonic() > deadline:
                    break
            if self._request.dry_run:
                raise RollBack

        try:
            with suppress(RollBack):
                await self._transfer.store.write(work)
        except Exception as error:
            if current is None or isinstance(error, Unavailable):
                raise
            if not (known := isinstance(error, ScrubjayError)):
                log.exception("The rollout to %s failed", current.agent_id)
            cause = str(error) if known else "Internal error. The server's log has the cause."
            return {current.agent_id: AgentOutcome(current.agent_id, current.name, "failed", [], [], cause)}
        return done

    async def _update(self, tx: Tx, made: TemplateAgent) -> AgentOutcome:
        if made.place >= len(self._targets):
            raise Conflict(f"It was made from agent {made.place + 1} of the template, which this version lacks.")
        update = AgentUpdate(tx, made, self._targets[made.place], self._earlier_of(made), self._options, self._removed)
        await update.apply()
        changes = update.changes
        return AgentOutcome(made.agent_id, made.name, "updated" if changes else "unchanged", changes, update.kept, None)

    async def _warn_of_the_rest(self) -> None:
        """Of what the version has and no rollout brings."""
        store, bundle = self._transfer.store, self._bundle
        fewest = min(filter(None, map(len, self._earlier.values())), default=len(bundle.agents))
        for member in bundle.agents[fewest:]:
            self._warnings[f"The template's agent {member.agent.name} is new, and a rollout makes no agents."] = None
        stored = {folder.id: await files.FOLDERS.named(store, folder.name) for folder in bundle.folders}
        for file, _ in bundle.files:
            folder = stored.get(file.folder_id)
            if folder and not await files.named(store, folder.id, file.name):
                self._warnings[f"The folder {folder.name} is shared as it is here, without {file.name}."] = None
