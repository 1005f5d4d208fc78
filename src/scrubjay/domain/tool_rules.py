"""Tool rules: which tools a step offers, and when a turn may end. They see only the present turn's calls."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from scrubjay.domain.records import Json, Value

RuleType = Literal[
    "run_first",
    "exit_loop",
    "continue_loop",
    "constrain_child_tools",
    "parent_last_tool",
    "conditional",
    "max_count_per_step",
    "required_before_exit",
    "requires_approval",
]


class ToolRule(Value, frozen=True):
    type: RuleType
    tool_name: str
    args: Json | None = None  # run_first
    children: tuple[str, ...] = ()  # constrain_child_tools, parent_last_tool
    child_args: dict[str, Json] = {}  # constrain_child_tools
    child_output_mapping: dict[str, str] = {}  # conditional, with the next two
    default_child: str | None = None
    require_output_mapping: bool = False
    max_count_limit: int | None = None
    prompt_template: str | None = None


class CallHistory(Value, frozen=True):
    names: tuple[str, ...] = ()
    last_output: str = ""

    def then(self, name: str, output: str) -> "CallHistory":
        # Only a conditional rule reads the output, and it compares it with short keys.
        return CallHistory((*self.names, name), output[:1000])


class Offer(Value, frozen=True):
    names: tuple[str, ...]
    forced: bool = False
    presets: dict[str, Json] = {}  # by tool: arguments that override the model's


def _matches(key: str, output: str) -> bool:
    if key.lower() in ("true", "false"):
        return key.lower() == output.strip().lower()
    with suppress(ValueError):
        return float(key) == float(output)
    return key == output


def _conditional_child(rule: ToolRule, output: str) -> str | None:
    readings = [output]
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        readings.append(str(json.loads(output)["message"]))
    for key, child in rule.child_output_mapping.items():
        if any(_matches(key, reading) for reading in readings):
            return child
    return None if rule.require_output_mapping else rule.default_child


def offer(rules: Sequence[ToolRule], history: CallHistory, available: Sequence[str]) -> Offer:
    """The tools that every rule allows next. If they allow none, all are offered."""
    if not history.names and (first := [r for r in rules if r.type == "run_first" and r.tool_name in available]):
        names = tuple(dict.fromkeys(rule.tool_name for rule in first))
        return Offer(names, True, {rule.tool_name: rule.args for rule in first if rule.args})
    allowed, forced = set(available), False
    presets: dict[str, Json] = {}
    for rule in rules:
        just_called = history.names[-1:] == (rule.tool_name,)
        if rule.type in ("constrain_child_tools", "parent_last_tool") and just_called:
            allowed &= set(rule.children)
            presets |= rule.child_args
            forced = True
        elif rule.type == "parent_last_tool":
            allowed -= set(rule.children)
        elif rule.type == "conditional" and just_called:
            if child := _conditional_child(rule, history.last_output):
                allowed &= {child}
                forced = True
        elif rule.type == "max_count_per_step" and history.names.count(rule.tool_name) >= (rule.max_count_limit or 0):
            allowed.discard(rule.tool_name)
    if not allowed:
        return Offer(tuple(available))
    return Offer(tuple(name for name in available if name in allowed), forced, presets)


def renamed(rule: ToolRule, names: Mapping[str, str]) -> ToolRule:
    """The rule for tools whose names have changed from the keys of `names` to its values."""

    def name(given: str) -> str:
        return names.get(given, given)

    return replace(
        rule,
        tool_name=name(rule.tool_name),
        children=tuple(map(name, rule.children)),
        child_args={name(child): args for child, args in rule.child_args.items()},
        child_output_mapping={output: name(child) for output, child in rule.child_output_mapping.items()},
        default_child=rule.default_child and name(rule.default_child),
    )


def has_rule(rules: Sequence[ToolRule], kind: RuleType, name: str) -> bool:
    return any(rule.type == kind and rule.tool_name == name for rule in rules)


def demands_another_step(rules: Sequence[ToolRule], name: str) -> bool:
    kinds = ("continue_loop", "constrain_child_tools", "parent_last_tool", "conditional")
    return any(rule.type in kinds and rule.tool_name == name for rule in rules)


def still_required(rules: Sequence[ToolRule], history: CallHistory, available: Sequence[str]) -> list[str]:
    """Attached tools that must be called before the turn can end."""
    required = dict.fromkeys(rule.tool_name for rule in rules if rule.type == "required_before_exit")
    return [name for name in required if name in available and name not in history.names]


def allows_parallel_calls(rules: Sequence[ToolRule]) -> bool:
    return all(rule.type == "requires_approval" for rule in rules)


def describe(rule: ToolRule) -> str | None:
    """The rule as the model is told it, if the model needs to know."""
    if rule.prompt_template:
        return rule.prompt_template
    name, children = rule.tool_name, ", ".join(rule.children)
    return {
        "exit_loop": f"Calling {name} ends your turn.",
        "continue_loop": f"Your turn goes on after {name}.",
        "constrain_child_tools": f"After {name}, call one of: {children}.",
        "parent_last_tool": f"Only straight after {name} can you call: {children}.",
        "conditional": f"The result of {name} decides which tool comes next.",
        "max_count_per_step": f"Call {name} at most {rule.max_count_limit} times in a turn.",
        "required_before_exit": f"Call {name} before you end your turn.",
    }.get(rule.type)
