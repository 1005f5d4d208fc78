"""The rules by which an agent edits its blocks. Every refusal tells the model what to try instead."""

import re
from typing import Literal

from scrubjay.domain.blocks import Block
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Value
from scrubjay.domain.text import shared_start

_NUMBERED = re.compile(r"^\s*\d+→ ", re.MULTILINE)
_HEADER = re.compile(r"\*\*\* (Add Block|Update Block|Delete Block|Move to):(.*)")
_FRAME = ("*** Begin Patch", "*** End Patch")


def check_writable(block: Block) -> None:
    if block.read_only:
        raise Invalid(f"The block {block.label!r} is read-only and can't be changed.")


def check_fits(block: Block, value: str) -> None:
    """A block that is already over its limit may still shrink."""
    if len(value) > max(block.limit, len(block.value)):
        raise Invalid(
            f"The edit would make {block.label!r} {len(value)} characters long, and its limit is {block.limit}. "
            "Shorten the text, or remove something first."
        )


def check_unnumbered(text: str) -> str:
    if _NUMBERED.search(text):
        raise Invalid("The text has line number prefixes such as '1→ '. They aren't part of a block: leave them out.")
    return text


def _check_present(value: str, old: str) -> int:
    if not old:
        raise Invalid("The text to replace is empty. Quote some of the block, or insert instead.")
    if (at := value.find(old)) < 0:
        raise Invalid(f"Nothing was replaced: {old!r} is not in the block. Quote it exactly.")
    return at


def _as_saved(value: str, old: str, new: str) -> tuple[str, str]:
    """A model quotes lines with LF, even those of a block that came from a file with CRLF."""
    if old in value or "\r" in old + new or (saved := old.replace("\n", "\r\n")) not in value:
        return old, new
    return saved, new.replace("\n", "\r\n")


def replace_once(value: str, old: str, new: str) -> str:
    if not value and not old:
        return new
    old, new = _as_saved(value, old, new)
    places = [_check_present(value, old)]
    while len(places) < 20 and (at := value.find(old, places[-1] + 1)) >= 0:
        places.append(at)
    if len(places) > 1:
        lines = ", ".join(dict.fromkeys(str(value.count("\n", 0, at) + 1) for at in places))
        raise Invalid(f"Nothing was replaced: {old!r} occurs more than once (lines {lines}). Quote more of the text.")
    return value.replace(old, new, 1)


def replace_all(value: str, old: str, new: str) -> str:
    old, new = _as_saved(value, old, new)
    _check_present(value, old)
    return value.replace(old, new)


def _lines(value: str) -> list[str]:
    return value.split("\n") if value else []


def insert(value: str, text: str, after_line: int = -1) -> str:
    lines = _lines(value)
    if not -1 <= after_line <= len(lines):
        raise Invalid(f"insert_line {after_line} is out of range. Use 0 (the top) to {len(lines)}, or -1 for the end.")
    lines.insert(len(lines) if after_line == -1 else after_line, text)
    return "\n".join(lines)


def rebase(value: str, before: str, after: str) -> str:
    """Makes the change from `before` to `after` in `value`, which someone else may have edited since `before`."""
    if value == before:
        return after
    if after.startswith(before):
        return value + after[len(before) :]
    start = before.rfind("\n", 0, shared_start(before, after)) + 1
    tail = before[len(before) - shared_start(before[start:][::-1], after[start:][::-1]) :]
    kept = len(tail) - tail.find("\n") if "\n" in tail else 0
    old, new = before[start : len(before) - kept], after[start : len(after) - kept]
    if not old or not 0 <= value.find(old) == value.rfind(old):
        raise Invalid("The tool ran, but its change to memory was not saved: the same lines were edited meanwhile.")
    return value.replace(old, new)


def changed_span(before: str, after: str) -> tuple[int, int]:
    """Where the whole lines of `after` that differ from `before` start and end. Both have the rest in common."""
    old, new = before.split("\n"), after.split("\n")
    first = shared_start(old, new)
    last = shared_start(old[first:][::-1], new[first:][::-1])
    start = len("\n".join(new[:first]))
    return start, len(after) - len("\n".join(new[len(new) - last :]))


def label_of(path: str) -> str:
    if label := path.strip().removeprefix("/memories/").strip("/"):
        return label
    raise Invalid("The path names no block. Give a label, such as /memories/human.")


class Section(Value, frozen=True):
    """The part of a patch that concerns one block."""

    action: Literal["add", "update", "delete", "move"]
    label: str
    lines: list[str] = []
    argument: str | None = None  # an added block's description, or a moved block's new label


def parse_patch(label: str, patch: str) -> list[Section]:
    """The patch's sections, in order. Lines before any header concern the block `label`."""
    sections = [Section("update", label)]
    for line in patch.replace("\r\n", "\n").rstrip("\n").split("\n"):
        last = sections[-1]
        if header := _HEADER.fullmatch(line.rstrip()):
            kind, name = header[1], label_of(header[2])
            if kind == "Move to":
                sections += [Section("move", last.label, argument=name), Section("update", name)]
            else:
                sections.append(Section("add" if "Add" in kind else "update" if "Update" in kind else "delete", name))
        elif last.action == "add" and not last.lines and line.startswith("Description:"):
            sections[-1] = Section("add", last.label, argument=line.removeprefix("Description:").strip())
        elif line.rstrip() not in _FRAME:
            last.lines.append(line)
    sections = [section for section in sections if section.action != "update" or any(section.lines)]
    if not sections:
        raise Invalid("The patch is empty.")
    return sections


def _hunks(lines: list[str]) -> list[list[str]]:
    if len(lines) > 2 and lines[0].startswith("--- ") and lines[1].startswith("+++ "):
        lines = lines[2:]
    hunks: list[list[str]] = [[]]
    for line in lines:
        if line.startswith("@@"):
            hunks.append([])
        elif line[:1] in ("", " ", "+", "-"):
            hunks[-1].append(line)
        elif not line.startswith("\\ No newline"):
            raise Invalid(f"Each line of a patch starts with a space, '-', '+' or '@@', and {line!r} does not.")
    return [hunk for hunk in hunks if any(hunk)]


def trimmed(patch_lines: list[str]) -> list[str]:
    """Without the empty lines that set a hunk or a section apart from its neighbours."""
    return "\n".join(patch_lines).strip("\n").split("\n")


def _places(lines: list[str], old: list[str]) -> list[int]:
    bare = [line.removesuffix("\r") for line in lines]
    return [at for at, line in enumerate(bare) if line == old[0] and bare[at : at + len(old)] == old]


def _side(hunk: list[str], without: str) -> list[str]:
    return [line[1:] for line in hunk if not line.startswith(without)]


def apply_hunks(value: str, patch_lines: list[str]) -> str:
    ending = "\r\n" if 0 < value.count("\r\n") == value.count("\n") else "\n"
    lines = _lines(value.replace(ending, "\n"))
    for hunk in _hunks(patch_lines):
        # An empty line at either end may be context, or only a gap in the patch.
        if not (old := _side(hunk, "+")) or not _places(lines, old):
            hunk = trimmed(hunk)
        old, new = _side(hunk, "+"), _side(hunk, "-")
        if not old:
            lines += new
            continue
        places = _places(lines, old)
        if len(places) != 1:
            advice = "matches several places. Add context" if places else "matches nothing. Quote whole lines exactly"
            raise Invalid(f"Nothing was changed: the hunk at {old[0]!r} {advice}.")
        lines[places[0] : places[0] + len(old)] = new
    return ending.join(lines)
