"""Formats tool calls for the screen."""

import json

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.local.files import unified_diff
from scrubjay.cli.terminal.messages import ToolCall
from scrubjay.domain.errors import Malformed

# For each memory tool, the arguments that hold the old text and the new text.
_MEMORY_EDITS = {
    "memory_insert": (None, "new_string"),
    "memory_replace": ("old_string", "new_string"),
    "core_memory_append": (None, "content"),
    "core_memory_replace": ("old_content", "new_content"),
    "memory str_replace": ("old_string", "new_string"),
    "memory insert": (None, "insert_text"),
    "memory create": (None, "file_text"),
}
_SUBJECTS = {"shell": ("command",), "glob": ("pattern", "path"), "grep": ("pattern", "path", "glob")}
_SUBJECTS |= {"shell_job": ("job",), "subtask": ("task",)}
_SUBJECTS |= dict.fromkeys(("read", "write", "edit"), ("path",))


def arguments_of(call: ToolCall) -> Json:
    try:
        return call.arguments()
    except Malformed:
        return {}


def subject(call: ToolCall) -> str:
    """What follows the tool's name."""
    arguments = arguments_of(call)
    if call.name in _SUBJECTS:
        return " ".join(str(arguments[key]) for key in _SUBJECTS[call.name] if arguments.get(key))
    return " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())


def memory_edit(call: ToolCall, blocks: dict[str, str]) -> tuple[str, str] | None:
    """The label and the diff, if the call edited memory. `blocks` holds their last values, and is updated."""
    arguments = arguments_of(call)
    label = str(arguments.get("label") or arguments.get("path") or "").removeprefix("/memories/")
    name = f"memory {arguments.get('command')}" if call.name == "memory" else call.name
    if name == "memory_apply_patch":
        patch = str(arguments.get("patch", "")).strip("\n").split("\n")
        return label, "\n".join(f" {line}" if line.startswith("*") else line for line in patch)
    if name in ("memory_rethink", "memory delete"):
        before, after = blocks.get(label, ""), str(arguments.get("new_memory", ""))
        blocks[label] = after
    elif name in _MEMORY_EDITS:
        before, after = (str(arguments.get(key) or "") if key else "" for key in _MEMORY_EDITS[name])
        value = blocks.get(label, "")
        blocks[label] = value.replace(before, after) if before else f"{value}\n{after}".lstrip("\n")
    else:
        return None
    lines = unified_diff(before, after, context=1).split("\n")
    return label, "\n".join(line for line in lines if not line.startswith("@@"))
