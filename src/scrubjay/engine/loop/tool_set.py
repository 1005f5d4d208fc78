"""The tools that one step offers, and what the rules make of the model's reply."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from scrubjay.context.run_context import RunContext
from scrubjay.domain import tool_rules
from scrubjay.domain.errors import Malformed
from scrubjay.domain.messages import SEND_MESSAGE, Part, Reasoning, Text, ToolCall
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.domain.runs import StopReason
from scrubjay.domain.text import parse_json, to_json
from scrubjay.domain.tool_rules import CallHistory
from scrubjay.engine.loop.tool_search import tool_search_for

REQUEST_HEARTBEAT = "request_heartbeat"
_REQUEST_HEARTBEAT_SCHEMA = {"type": "boolean", "description": "True to take another step after this call."}


def arguments_of(call: ToolCall) -> Json:
    arguments = parse_json(call.arguments or "{}")
    if not isinstance(arguments, dict):
        raise Malformed("The arguments must be a JSON object.")
    return arguments


def _requests_heartbeat(call: ToolCall) -> bool:
    with suppress(Malformed):
        return arguments_of(call).get(REQUEST_HEARTBEAT) in (True, "true", "True")
    return False


def _with_request_heartbeat(spec: ToolSpec) -> ToolSpec:
    properties = {**(spec.parameters.get("properties") or {}), REQUEST_HEARTBEAT: _REQUEST_HEARTBEAT_SCHEMA}
    required = list(dict.fromkeys([*(spec.parameters.get("required") or ()), REQUEST_HEARTBEAT]))
    parameters = {**spec.parameters, "type": "object", "properties": properties, "required": required}
    return replace(spec, parameters=parameters)


class ToolSet:
    def __init__(
        self, ctx: RunContext, client_tools: Sequence[ToolSpec], history: CallHistory, *, forced: bool = False
    ) -> None:
        self._rules, self._requests_heartbeats = ctx.agent.tool_rules, ctx.agent.uses_heartbeats
        self.client = {spec.name: spec for spec in client_tools}
        own = {tool.name: tool for tool in ctx.tools if tool.name not in self.client}
        self._attached = list(own)
        offer = tool_rules.offer(self._rules, history, self._attached)
        self.tools = {name: own[name] for name in offer.names}
        self._search = tool_search_for(self.tools, self.client, ctx.context_window)
        self.tools |= self._search.tools if self._search else {}
        self.presets = offer.presets
        self.forced = bool(self.tools or self.client) and (forced or offer.forced or self._requests_heartbeats)
        self.parallel = ctx.model_settings.parallel_tool_calls and tool_rules.allows_parallel_calls(self._rules)

    def specs(self) -> list[ToolSpec]:
        specs = [tool.spec for tool in self.tools.values()]
        if self._requests_heartbeats:
            specs = [
                spec if self._has_rule("exit_loop", spec.name) else _with_request_heartbeat(spec) for spec in specs
            ]
        specs += self.client.values()
        return [spec for spec in specs if spec.name not in self._search.deferred] if self._search else specs

    def _has_rule(self, kind: Literal["exit_loop", "requires_approval"], name: str) -> bool:
        return name in self.tools and tool_rules.has_rule(self._rules, kind, name)

    def waits(self, name: str) -> bool:
        """Whether a call of this tool waits for the client."""
        return name in self.client or self._has_rule("requires_approval", name)

    def streamable(self, reply_tool: str | None) -> set[str]:
        """The kinds of delta that can be streamed. The others may be dropped or changed before they are stored."""
        if self._requests_heartbeats:
            as_written = SEND_MESSAGE in self.tools and not (self.waits(SEND_MESSAGE) or SEND_MESSAGE in self.presets)
            return {"reasoning", "speech"} if as_written else {"reasoning"}
        speaks = SEND_MESSAGE in self.tools or reply_tool in self.tools
        settled = self.parallel and not self._rules and not self.client and not speaks and not self._search
        return {"reasoning", "text", "call"} if settled else {"reasoning", "text"}

    def normalize(self, parts: Sequence[Part]) -> tuple[Part, ...]:
        """The reply as it is stored."""
        calls = [part for part in parts if isinstance(part, ToolCall)]
        calls = [self._preset(self._search.unwrapped(call) if self._search else call) for call in calls]
        rest = [part for part in parts if not isinstance(part, ToolCall)]
        if calls and self._requests_heartbeats:  # such an agent speaks through a tool, and its text is private
            rest = [Reasoning(part.text) if isinstance(part, Text) else part for part in rest]
        return (*rest, *(calls if self.parallel else calls[:1]))

    def _preset(self, call: ToolCall) -> ToolCall:
        if preset := self.presets.get(call.name):
            with suppress(Malformed):
                return replace(call, arguments=to_json(arguments_of(call) | preset))
        return call

    def preset_problem(self, calls: Sequence[ToolCall]) -> str | None:
        """Why the arguments that a rule sets for one of these calls don't fit its tool."""
        for name in [call.name for call in calls if call.name in self.presets and call.name in self.tools]:
            from jsonschema import Draft202012Validator

            schema = {**self.tools[name].spec.parameters, "required": [], "additionalProperties": False}
            for error in Draft202012Validator(schema).iter_errors(self.presets[name]):
                return f"The arguments that a tool rule sets for {name} are not valid: {error.message}."
        return None

    def still_required(self, history: CallHistory) -> list[str]:
        return tool_rules.still_required(self._rules, history, self._attached)

    def stop_after(self, calls: Sequence[ToolCall], all_ok: bool, history: CallHistory) -> StopReason | None:
        """Why the turn ends now that these calls have results, or None if it goes on."""
        if self.still_required(history):
            return None
        asked = self._requests_heartbeats and any(map(_requests_heartbeat, calls))
        if any(self._has_rule("exit_loop", call.name) for call in calls):
            return "end_turn" if self._requests_heartbeats and not asked else "tool_rule"
        searched = self._search and any(call.name in self._search.tools for call in calls)
        if not self._requests_heartbeats or asked or searched or not all_ok:
            return None
        bound = any(tool_rules.demands_another_step(self._rules, c.name) or c.name in self.client for c in calls)
        return None if bound else "end_turn"
