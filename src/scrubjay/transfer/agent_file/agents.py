"""Converts an agent's entry, from any version of Letta, to today's body for creating an agent."""

from typing import Any

from msgspec.structs import replace

from scrubjay.domain.agents import Agent
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.letta.agent_input import MASK, AgentCreate, first_messages
from scrubjay.letta.fields import MAX_NAME_LENGTH
from scrubjay.letta.tool_rules import RuleInput
from scrubjay.transfer.agent_file.document import secret_values, validated
from scrubjay.transfer.agent_file.leftovers import Leftovers

_OLD_RULES = {"InitToolRule": "run_first", "TerminalToolRule": "exit_loop", "ToolRule": "constrain_child_tools"}
# Exports fill these with placeholders, and `llm_config` has the real values.
_PLACEHOLDER_FIELDS = ("model_settings", "enable_reasoner", "reasoning", "max_reasoning_tokens", "parallel_tool_calls")
_UNSUPPORTED = ("return_logprobs", "return_token_ids", "tool_call_parser", "include_thoughts", "clear_thinking")
_NON_BODY_FIELDS = ("embedding", "embedding_config", "identity_ids", "from_template", "memory_variables")
_ENTRY_FIELDS = ("block_ids", "tool_ids", "folder_ids", "source_ids")
# Their values are checked only when they are applied.
_APPLIED_FIELDS = ("timezone", "response_format", "model_settings", "compaction_settings", "initial_message_sequence")


def _rule(rule: Any) -> Any:
    if not isinstance(rule, dict):
        return rule
    kind, template = str(rule.get("type")), rule.get("prompt_template")
    # Older exports carry Letta's own Jinja text for the rule.
    return rule | {"type": _OLD_RULES.get(kind, kind), "prompt_template": None if "{{" in str(template) else template}


def _usable_rules(rules: list[Any], id: str, leftovers: Leftovers) -> list[Any]:
    """Letta's editor saves rules that are only half filled in. One that asks for approval is never lost."""
    usable = []
    for number, rule in enumerate(map(_rule, rules), 1):
        if isinstance(rule, dict) and rule["type"] == "requires_approval" and rule.get("tool_name"):
            usable.append(rule)
            continue
        try:
            validated(rule, RuleInput, "It").rule()
            usable.append(rule)
        except Invalid as error:
            leftovers.leave_out(f"Tool rule {number} of {id}", error)
    return usable


def _applicable(body: AgentCreate, id: str, leftovers: Leftovers) -> AgentCreate:
    def applies(part: str, **fields: Any) -> bool:
        try:
            alone = AgentCreate(**fields)
            alone.applied_to(alone.blank(""))
            first_messages(alone.initial_message_sequence)
        except Invalid as error:
            leftovers.leave_out(f"{part} of {id}", error)
            return False
        return True

    unusable = {
        name: None
        for name in _APPLIED_FIELDS
        if getattr(body, name) and not applies(f"The field {name}", **{name: getattr(body, name)})
    }
    secrets = body.tool_exec_environment_variables or {}
    named = {key: value for key, value in secrets.items() if applies("A secret", secrets={key: value})}
    return replace(body, **unusable, tool_exec_environment_variables=named)


def without_unsupported(settings: Any) -> Any:
    """Drops the model settings that a request would be refused for, so that they don't fail an import."""
    if not isinstance(settings, dict):
        return settings
    kept = {key: value for key, value in settings.items() if key not in _UNSUPPORTED}
    nested = kept.keys() & {"model_settings", "thinking", "thinking_config"}
    return kept | {key: without_unsupported(kept[key]) for key in nested}


def agent_body(entry: Json, leftovers: Leftovers) -> AgentCreate:
    fields = {key: value for key, value in entry.items() if key not in _NON_BODY_FIELDS + _ENTRY_FIELDS}
    if isinstance(name := fields.get("name"), str):
        fields["name"] = name[:MAX_NAME_LENGTH]  # a sleep-time agent's name is its manager's plus a suffix
    if fields.get("llm_config"):
        fields = {key: value for key, value in fields.items() if key not in _PLACEHOLDER_FIELDS}
    for key in fields.keys() & {"llm_config", "model_settings", "compaction_settings"}:
        fields[key] = without_unsupported(fields[key])
    if isinstance(rules := fields.get("tool_rules"), list):
        fields["tool_rules"] = _usable_rules(rules, entry["id"], leftovers)
    if isinstance(config := entry.get("embedding_config"), dict):
        fields.setdefault("embedding_chunk_size", config.get("embedding_chunk_size"))
    secrets = secret_values(fields.pop("secrets", None) or fields.get("tool_exec_environment_variables"))
    if isinstance(secrets, dict):
        secrets = {key: "" if value in (None, MASK) else value for key, value in secrets.items()}
    fields["tool_exec_environment_variables"] = secrets
    return _applicable(leftovers.cleaned(fields, AgentCreate, entry["id"])[0], entry["id"], leftovers)


def blank_secrets(agent: Agent) -> list[str]:
    blank = ", ".join(key for key, value in agent.secrets.items() if not value)
    return [f"{agent.name} has secrets without values: {blank}. Set them in the agent's `secrets`."] if blank else []
