"""Leaves out, with a warning, the parts of an entry that Letta tolerates and that can't be used here."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from scrubjay.domain.blank_names import is_blank
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.transfer.agent_file.document import without_nulls

T = TypeVar("T")
Step = str | int

_MAX_PER_ENTRY = 50  # beyond this the entry is damaged
_PLACE = re.compile(r" - at `(?:key` in `)?\$([^`]*)`$")
_STAND_IN_NAMES = {"name": "unnamed", "server_name": "unnamed", "file_name": "unnamed", "label": "unlabelled"}
_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
# Without any part of one of these, an entry would be another thing, or less protected than its author meant.
_ESSENTIAL = {
    *("id", "agent_type", "system", "model", "profile", "block_ids", "tool_ids", "memory_blocks", "label", "value"),
    *("role", "content", "tool_calls", "tool_call_id", "tool_returns", "approvals", "approve", "scrubjay"),
    *("tool_rules", "read_only", "scope", "scope_id", "source_id", "private", "shared_label", "shared_description"),
}


def _steps(place: str) -> list[Step]:
    """From msgspec's spelling of a place. It doesn't name a mapping's keys, so the path ends at the mapping."""
    steps: list[Step] = []
    for name, index in _STEP.findall(place):
        if index == "...":
            break
        steps.append(name or int(index))
    return steps


def _without(data: Any, steps: Sequence[Step]) -> Any:
    first = steps[0]
    changed: Any = dict(data) if isinstance(data, dict) else list(data)
    if steps[1:]:
        changed[first] = _without(data[first], steps[1:])
    else:
        del changed[first]
    return changed


class Leftovers:
    def __init__(self, warnings: list[str]) -> None:
        self._warnings = warnings

    def leave_out(self, part: str, cause: object) -> None:
        self._warnings.append(f"{part} was left out. {str(cause).rstrip('.')}.")

    def entries(self, given: Iterable[Json], shape: type[T]) -> list[tuple[T, Json]]:
        """For the kinds of entry that Letta writes too."""
        return [self.cleaned(self.named(raw), shape, str(raw.get("id"))[:50]) for raw in map(without_nulls, given)]

    def named(self, entry: Json) -> Json:
        """Other servers allow a name of only spaces, which would show as nothing."""
        names = {key: name for key, name in _STAND_IN_NAMES.items() if is_blank(entry.get(key))}
        for key, name in names.items():
            self._warnings.append(f"The {key} of {str(entry.get('id'))[:50]} was only spaces, and is now {name}.")
        return entry | names

    def cleaned(self, entry: Json, shape: type[T], what: str) -> tuple[T, Json]:
        """The entry as `shape` and as JSON, without the optional fields that don't fit. `what` is such as `agent-0`."""
        for _ in range(_MAX_PER_ENTRY):
            try:
                read = msgspec.convert(entry, shape, strict=False)
            except msgspec.ValidationError as error:
                place = _PLACE.search(str(error))
                steps = _steps(place[1]) if place else []
                if not place or not steps or steps[0] in _ESSENTIAL or steps == ["llm_config"]:
                    raise Invalid(f"{what} is not valid: {error}") from error
                cause = str(error)[: place.start()]
            else:
                if not (steps := _impossible_date(read)):
                    return read, entry
                cause = "It is not between the years 1970 and 9998"
            self.leave_out(f"The field {'.'.join(map(str, steps))} of {what}", cause)
            entry = _without(entry, steps)
        raise Invalid(f"{what} is not valid: it has more than {_MAX_PER_ENTRY} faults. The last is: {cause}.")


def _impossible_date(read: object) -> list[Step]:
    for name in ("created_at", "updated_at"):
        if isinstance(moment := getattr(read, name, None), datetime) and not 1970 <= moment.year <= 9998:
            return [name]
    return []
