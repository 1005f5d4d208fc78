"""The system message: instructions, memory blocks, and the notes that report later changes to them."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.blocks import Block, ShownEdit
from scrubjay.domain.conversations import MemoryView
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import ClientSkill
from scrubjay.domain.tool_rules import ToolRule, describe

PLACEHOLDER = "{CORE_MEMORY}"

_REMOVED, _CHANGED = "The memory block", "These memory blocks have changed, and now read:"  # how a note begins

_MEMORY_INSTRUCTIONS = (
    "You are a helpful assistant with a lasting memory. Your memory blocks are shown below and stay with you across "
    "conversations. When you learn something worth keeping, save it to the fitting block with a memory tool. Older "
    "messages leave your view, but you can search them."
)
# For an agent whose facts the server keeps. A copy in a block would stay there after the fact has changed.
FACTS_SECTION = (
    "What the user tells you about their life is saved automatically, so just acknowledge it, with no tool. Later you "
    "are reminded of it in a note. Answer from such notes as from your own memory, and where two lines disagree, trust "
    "the later one. If the notes don't have the answer to a question about the user, say that you haven't been told. "
    "Never make up a detail."
)
_PLAIN_INSTRUCTIONS = "You are a helpful assistant. Use your tools to do what is asked."
_REQUEST_HEARTBEAT_INSTRUCTIONS = (
    "Every step must call a tool. The user sees only what you pass to send_message. To take another step after a "
    "call, set request_heartbeat to true."
)
_SLEEPTIME_INSTRUCTIONS = (
    "You keep another agent's memory in order. Read the transcript that you are given, and edit the memory blocks so "
    "that they are accurate, current and free of repeats. Write dates in full. Then call memory_finish_edits."
)


def default_instructions(agent: Agent) -> str:
    if agent.agent_type in ("sleeptime_agent", "voice_sleeptime_agent"):
        return _SLEEPTIME_INSTRUCTIONS
    opening = _MEMORY_INSTRUCTIONS if agent.shows_blocks else _PLAIN_INSTRUCTIONS
    return f"{opening} {_REQUEST_HEARTBEAT_INSTRUCTIONS}" if agent.uses_heartbeats else opening


def _render_block(block: Block, shared: Collection[str]) -> str:
    description = f"<description>{block.description}</description>\n" if block.description else ""
    figures = (
        f"{'read_only=true ' if block.read_only else ''}chars_current={len(block.value)} chars_limit={block.limit}"
    )
    if block.id in shared:
        figures = f"visible_to_other_people=true {figures}"
    value = f"<value>\n{block.value}\n</value>"
    return f"<{block.label}>\n{description}<metadata>{figures}</metadata>\n{value}\n</{block.label}>"


def render_blocks(blocks: Sequence[Block], shared: Collection[str] = ()) -> str:
    """`shared` has the ids of those that other people can see."""
    rendered = [_render_block(block, shared) for block in blocks]
    return "\n".join(["<memory_blocks>", *rendered, "</memory_blocks>"]) if blocks else ""


def render_rules(rules: Sequence[ToolRule]) -> str:
    lines = dict.fromkeys(filter(None, map(describe, rules)))
    return "\n".join(["<tool_usage_rules>", *lines, "</tool_usage_rules>"]) if lines else ""


def render_client_skills(skills: Sequence[ClientSkill]) -> str:
    lines = [f"- {skill.name}: {skill.description} ({skill.location})" for skill in skills]
    return "\n".join(["<available_skills>", *lines, "</available_skills>"]) if lines else ""


def system_text(instructions: str, sections: Sequence[str]) -> str:
    """The instructions with the sections in place of their placeholder, or after them if they have none."""
    body = "\n\n".join(filter(None, sections))
    if PLACEHOLDER in instructions:
        return instructions.replace(PLACEHOLDER, body)
    return f"{instructions}\n\n{body}" if body else instructions


def fresh_view(blocks: Sequence[Block], shared: Collection[str] = ()) -> MemoryView:
    return after_showing(MemoryView(render_blocks(blocks, shared), {}), blocks)


def catch_up(view: MemoryView, blocks: Sequence[Block], shared: Collection[str] = ()) -> tuple[MemoryView, str]:
    """A note on the blocks that changed since the model last saw them, and the view once it has read the note."""
    seen = {block.id: (block.label, block.version) for block in blocks}
    if seen == view.seen:
        return view, ""
    changed = [block for block in blocks if view.seen.get(block.id) != seen[block.id]]
    gone = sorted({label for label, _ in view.seen.values()} - {block.label for block in blocks})
    lines = [f"{_REMOVED} {label} has been removed." for label in gone]
    if changed:
        lines += [_CHANGED, *(_render_block(each, shared) for each in changed)]
    note = "\n".join(lines)
    return replace(after_showing(view, changed), seen=seen, note_chars=view.note_chars + len(note)), note


def is_block_note(message: Message) -> bool:
    return message.origin == "note" and message.text.startswith((_REMOVED, _CHANGED))


def after_edits(view: MemoryView, edits: Sequence[ShownEdit]) -> MemoryView:
    """The view once the model has read these results. Changed lines tell a value only if it knew the one before."""
    for edit in edits:
        if edit.since is None or view.seen.get(edit.block.id) == (edit.block.label, edit.since):
            view = after_showing(view, [edit.block])
    return view


def after_showing(view: MemoryView, blocks: Sequence[Block]) -> MemoryView:
    """The view once the model has been shown these blocks."""
    return replace(
        view,
        seen=view.seen | {block.id: (block.label, block.version) for block in blocks},
        last_removals={block.id: block.prompt_epoch for block in blocks} | view.last_removals,
    )
