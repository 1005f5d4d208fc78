"""Tool rules as clients send and see them."""

from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, TypedDict

from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import Json, Value
from scrubjay.domain.tool_rules import RuleType, ToolRule
from scrubjay.letta.fields import Count, Name, Names

_Field = Literal[
    "args", "children", "child_output_mapping", "default_child", "require_output_mapping", "max_count_limit"
]

_OWN_FIELDS: dict[RuleType, tuple[_Field, ...]] = {
    "run_first": ("args",),
    "constrain_child_tools": ("children",),
    "parent_last_tool": ("children",),
    "conditional": ("child_output_mapping", "default_child", "require_output_mapping"),
    "max_count_per_step": ("max_count_limit",),
}
_NEEDED = ("children", "child_output_mapping", "max_count_limit")


class ChildArgs(Value, frozen=True):
    name: Name
    args: Json | None = None


class RuleInput(Value, frozen=True):
    type: RuleType
    tool_name: Name
    prompt_template: str | None = None
    args: Json | None = None
    children: Names | None = None
    child_arg_nodes: list[ChildArgs] | None = None
    child_output_mapping: dict[str, str] | None = None
    default_child: str | None = None
    require_output_mapping: bool | None = None
    max_count_limit: Count | None = None

    def rule(self) -> ToolRule:
        own: Json = {name: getattr(self, name) for name in _OWN_FIELDS.get(self.type, ())}
        for name, value in own.items():
            if name in _NEEDED and value in (None, {}):
                raise Malformed(f"The {self.type} rule for {self.tool_name} needs {name}.")
        if self.type == "constrain_child_tools":
            nodes = self.child_arg_nodes or []
            if unknown := [node.name for node in nodes if node.name not in own["children"]]:
                raise Malformed(f"child_arg_nodes names {unknown[0]}, which is not among the rule's children.")
            own["child_args"] = {node.name: node.args or {} for node in nodes}
        fields = {name: value for name, value in own.items() if value is not None}
        return ToolRule(self.type, self.tool_name, prompt_template=self.prompt_template, **fields)


class ChildArgsJson(TypedDict):
    name: str
    args: Json


class ToolRuleJson(TypedDict):
    """The `type` decides which of the optional fields are there."""

    type: RuleType
    tool_name: str
    prompt_template: str | None
    args: NotRequired[Json | None]
    children: NotRequired[Sequence[str]]
    child_arg_nodes: NotRequired[Sequence[ChildArgsJson] | None]
    child_output_mapping: NotRequired[dict[str, str]]
    default_child: NotRequired[str | None]
    require_output_mapping: NotRequired[bool]
    max_count_limit: NotRequired[int | None]


def rules_from(given: Iterable[RuleInput]) -> tuple[ToolRule, ...]:
    """Without repeats."""
    return tuple({repr(rule): rule for rule in map(RuleInput.rule, given)}.values())


def rule_json(rule: ToolRule) -> ToolRuleJson:
    shown: ToolRuleJson = {"type": rule.type, "tool_name": rule.tool_name, "prompt_template": rule.prompt_template}
    for field in _OWN_FIELDS.get(rule.type, ()):
        shown[field] = getattr(rule, field)
    if rule.type == "constrain_child_tools":
        shown["child_arg_nodes"] = [{"name": name, "args": args} for name, args in rule.child_args.items()] or None
    return shown
