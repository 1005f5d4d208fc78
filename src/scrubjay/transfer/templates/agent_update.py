"""Brings one agent up to a version of its template, and says what changed and what stayed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from scrubjay.agents.lifecycle import rules_with, update_agent
from scrubjay.domain.agents import Agent, base_tool_names
from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Conflict
from scrubjay.domain.files import FILE_TOOLS
from scrubjay.domain.records import Value, fields_of, new_id
from scrubjay.domain.templates import TemplateVersion, filled
from scrubjay.domain.tools import Tool
from scrubjay.memory.files import folders
from scrubjay.store import blocks, files, groups, templates, tools
from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Tx
from scrubjay.store.templates import TemplateAgent
from scrubjay.transfer.bundle import Bundle, BundledAgent
from scrubjay.transfer.templates.removed_phrases import RemovedPhrases

AUTHOR = "template"  # recorded in block versions
_FOLLOWED = (
    *("agent_type", "system", "model", "model_settings", "context_window", "embedding", "embedding_chunk_size"),
    *("compaction", "message_buffer_autoclear", "max_files_open", "per_file_view_window_char_limit", "profile"),
)
_AGENTS_OWN = ("description", "metadata", "tags", "timezone", "hidden", "enable_sleeptime")
# A block takes these from the template only when the template changes them.
_BLOCK_MARKS = ("tags", "metadata", "hidden", "preserve_on_migration")


class RolloutOptions(Value, frozen=True):
    keep_values: bool
    keep_other_blocks: bool | None  # None keeps all but the read-only blocks that the template has dropped
    keep_secrets: bool
    keep_other_folders: bool


@dataclass(frozen=True, slots=True)
class Definition:
    """One agent of a version's file."""

    member: BundledAgent
    blocks: Mapping[str, Block]  # by label
    shared_labels: Collection[str]  # of the blocks that another agent of the file holds too
    is_helper: bool

    @classmethod
    def of(cls, bundle: Bundle, member: BundledAgent) -> "Definition":
        held = [block for id in member.block_ids for block in bundle.blocks if block.id == id]
        others = {id for each in bundle.agents if each.agent.id != member.agent.id for id in each.block_ids}
        is_helper = any(member.agent.id in group.agent_ids for group in bundle.groups)
        return cls(member, {b.label: b for b in held}, {b.label for b in held if b.id in others}, is_helper)


@dataclass(frozen=True, slots=True)
class Target:
    """A definition, with its tools and folders as they are stored."""

    version: TemplateVersion
    definition: Definition
    tools: Sequence[Tool]
    folder_ids: Sequence[str]


@dataclass(slots=True)
class AgentUpdate:
    """`earlier` is what the agent's present version defines, if that is known. It tells what was changed since."""

    tx: Tx
    made: TemplateAgent
    target: Target
    earlier: Definition | None
    options: RolloutOptions
    removed: RemovedPhrases
    changes: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)

    async def apply(self) -> None:
        agent, wanted = await AGENTS.lock(self.tx, self.made.agent_id), self.target.definition.member.agent
        if (agent.agent_type == "sleeptime_agent") != (wanted.agent_type == "sleeptime_agent"):
            raise Conflict(f"It is a {agent.agent_type}, and its place in the template holds a {wanted.agent_type}.")
        held = {tool.id: tool for tool in await tools.of_agent(self.tx, agent.id)}
        has_folders = await self._folders()
        await self._settings(agent, held, has_folders)
        await self._blocks()

    async def _folders(self) -> bool:
        """Returns whether the agent has any afterwards."""
        agent_id, wanted = self.made.agent_id, self.target.folder_ids
        held = {folder.id: folder.name for folder in await files.folders_of(self.tx, agent_id)}
        for id in wanted:
            if id not in held:
                await folders.attach_folder(self.tx, agent_id, id)
                self.changes.append(f"folder {(await files.FOLDERS.get(self.tx, id)).name}: attached")
        for id, name in held.items():
            if id not in wanted and self.options.keep_other_folders:
                self.kept.append(f"folder {name}: the template doesn't have it")
            elif id not in wanted:
                await folders.detach_folder(self.tx, agent_id, id)
                self.changes.append(f"folder {name}: detached")
        return bool(wanted or (held and self.options.keep_other_folders))

    async def _settings(self, old: Agent, held: Mapping[str, Tool], has_folders: bool) -> None:
        member = self.target.definition.member
        secrets = member.agent.secrets | (old.secrets if self.options.keep_secrets else {})
        new = replace(old, **fields_of(member.agent, *_FOLLOWED, "tool_rules"), secrets=secrets)
        names = [*member.tool_names, *(base_tool_names(new) if member.base_tools else ())]
        named = await tools.by_names(self.tx, [*names, *(FILE_TOOLS if has_folders else ())])
        wanted = {tool.id: tool for tool in (*named.values(), *self.target.tools)}
        # As for a new agent, which gets the file tools after its rules.
        ruled = [tool for tool in wanted.values() if tool.name in names or tool in self.target.tools]
        rules = rules_with(new, ruled, member.base_rules)
        same_rules = sorted(map(repr, rules)) == sorted(map(repr, old.tool_rules))
        new = replace(new, tool_rules=old.tool_rules if same_rules else rules, template_id=self.target.version.id)

        self.changes += [f"{n}: changed" for n in (*_FOLLOWED, "tool_rules") if getattr(new, n) != getattr(old, n)]
        self.changes += [f"tool {tool.name}: attached" for id, tool in wanted.items() if id not in held]
        self.changes += [f"tool {tool.name}: detached" for id, tool in held.items() if id not in wanted]
        self.changes += [f"secret {key}: blank" for key, text in secrets.items() if text != old.secrets.get(key)]
        self.changes += [f"secret {key}: removed" for key in old.secrets if key not in secrets]
        for name in _AGENTS_OWN if self.earlier else ():
            before = self.earlier and getattr(self.earlier.member.agent, name)
            if getattr(member.agent, name) not in (before, getattr(old, name)):
                self.kept.append(f"{name}: the template's is only for new agents")
        if new != old or wanted.keys() != held.keys():
            await update_agent(self.tx, new, tool_ids=list(wanted))

    async def _blocks(self) -> None:
        definition, agent_id = self.target.definition, self.made.agent_id
        held = {block.label: block for block in await blocks.of_agent(self.tx, agent_id)}
        for label, block in definition.blocks.items():
            if definition.is_helper and label in definition.shared_labels:
                continue  # a helper gets its manager's blocks before each pass
            wanted = replace(block, value=filled(block.value, self.made.variables))
            if label in held:
                await self._block(await blocks.BLOCKS.lock(self.tx, held[label].id), wanted)
                continue
            origin = self.target.version
            new = replace(wanted, id=new_id("block"), template_id=origin.id, base_template_id=origin.template_id)
            await blocks.insert(self.tx, new, AUTHOR)
            await blocks.attach(self.tx, agent_id, new)
            self.changes.append(f"block {label}: added")
        for label, block in () if definition.is_helper else held.items():
            if label not in definition.blocks:
                await self._other_block(block)

    async def _other_block(self, block: Block) -> None:
        before = self.earlier and self.earlier.blocks.get(block.label)
        operators = before and before.read_only and block.read_only and not block.preserve_on_migration
        if self.options.keep_other_blocks is False or (operators and self.options.keep_other_blocks is None):
            await blocks.detach(self.tx, self.made.agent_id, block.id)
            self.changes.append(f"block {block.label}: detached")
        elif before:
            self.kept.append(f"block {block.label}: the template no longer has it")

    async def _block(self, old: Block, wanted: Block) -> None:
        before = self.earlier.blocks.get(old.label) if self.earlier else None
        given = filled(before.value, self.made.variables) if before else None
        new, notes = replace(old, **fields_of(wanted, "value", "description", "limit", "read_only")), []
        moved = [name for name in _BLOCK_MARKS if before and getattr(before, name) != getattr(wanted, name)]
        new = replace(new, **fields_of(wanted, *moved))
        if reason := await self._reason_to_keep(old, wanted, given):
            # While it holds what was learned it must not become read-only, or the next rollout would replace that.
            new = replace(new, value=old.value, read_only=old.read_only)
            differs = wanted.value != old.value and (wanted.read_only or wanted.value != given)
            notes += [reason] if differs or wanted.read_only != new.read_only else []
            if not old.read_only and before and old.description not in (before.description, wanted.description):
                new = replace(new, description=old.description)
                notes += ["it has a description of its own"] if wanted.description != before.description else []
        elif wanted.read_only:
            new = replace(new, scope=wanted.scope)  # or users would go on seeing values of their own
        if new.scope != wanted.scope and before and before.scope != wanted.scope:
            notes.append(f"its scope stays `{new.scope}`")
        if new != old and old.label not in self.target.definition.shared_labels and await self._others_hold(old):
            new, notes = old, ["other agents hold it too"]
        self.kept += [f"block {old.label}: {note}" for note in notes]
        if changed := [name for name in old.__struct_fields__ if getattr(new, name) != getattr(old, name)]:
            await blocks.update(self.tx, old, new, AUTHOR, removed=self.removed.between)
            self.changes.append(f"block {old.label}: {', '.join(changed)} changed")

    async def _reason_to_keep(self, old: Block, wanted: Block, given: str | None) -> str | None:
        """Why the block's value doesn't follow the template. `given` is the value that it came with."""
        if old.preserve_on_migration or wanted.preserve_on_migration:
            return "it is marked preserve_on_migration"
        if not self.options.keep_values or (old.read_only and wanted.read_only):
            return None
        if not (old.read_only or wanted.read_only):
            return "its value is the agent's own"
        if old.value not in (given, wanted.value) or await templates.has_user_values(self.tx, old.id):
            return "it was edited since the template gave it"
        return None

    async def _others_hold(self, block: Block) -> bool:
        group = await groups.sleeptime_of(self.tx, self.made.agent_id)
        return await templates.held_outside(
            self.tx, block.id, [self.made.agent_id, *(group.agent_ids if group else ())]
        )
