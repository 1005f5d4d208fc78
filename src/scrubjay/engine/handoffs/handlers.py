"""Navigation handlers: the texts and callbacks that apply when a conversation changes hands."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from scrubjay.context.run_context import RunContext
from scrubjay.domain.callbacks import awaited
from scrubjay.domain.errors import Malformed
from scrubjay.domain.navigation import Edge, EdgeKind, Handoff
from scrubjay.domain.text import clean, to_json
from scrubjay.engine.runs.handle import TurnResult

MessageText = str | Callable[[str, str, str], str | Awaitable[str]]  # client_id, last_message, agent_name
OutputText = str | Callable[[str, str], str | Awaitable[str]]  # client_id, agent_name

_FLUSH = "Sorry, I lost the thread. Could you say that again?"
_REJECT = "The conversation has been there already in this turn. Answer the user yourself."
_NOBODY_BEFORE = "There is nobody to go back to. Answer the user yourself."
_PLACEHOLDER = re.compile(r"\{(client_id|last_message|agent_name)\}")


@dataclass(frozen=True, slots=True)
class HandoffFacts:
    client_id: str
    last_message: str
    target_id: str
    target_name: str
    looping: bool  # the target was entered before in this turn


class HandsOver(Protocol):
    async def hand_over(self, ctx: RunContext, handler: "Handler", to: str | None = None) -> TurnResult: ...


async def _text(option: MessageText | OutputText, *arguments: str) -> str:
    if isinstance(option, str):
        return clean(option)
    answer: object = await awaited(option(*arguments))
    if not isinstance(answer, str):
        raise TypeError(f"A navigation's callback must return a string, not {type(answer).__name__}.")
    return clean(answer)


def _succeeded(client_id: str, agent_name: str) -> str:
    return f"Navigation succeeded: {agent_name} now has the conversation."


def _handed_back(client_id: str, last_message: str, agent_name: str) -> str:
    return f"The conversation has been handed back to you. The user last wrote: {to_json(last_message)}"


@dataclass(frozen=True, slots=True)
class Handler:
    kind: EdgeKind
    execute_message: MessageText = ""
    emit_message: MessageText | None = None
    tool_output: OutputText = _succeeded
    flush_message: OutputText | None = _FLUSH
    reject_output: OutputText = _REJECT

    async def decide(self, at: HandoffFacts) -> tuple[str, Handoff | None]:
        """The tool's output and the move, if there is one. Every callback has run when this returns."""
        short, full = (at.client_id, at.target_name), (at.client_id, at.last_message, at.target_name)
        target = (at.target_id, at.target_name, self.kind == "back")
        if at.looping:
            if self.flush_message is None:
                return await _text(self.reject_output, *short), None
            stopped = f"Not done: {at.target_name} has had the conversation already in this turn."
            return stopped, Handoff("flush", await _text(self.flush_message, *short), *target)
        output = await _text(self.tool_output, *short)
        if self.emit_message and (reply := await _text(self.emit_message, *full)):
            return output, Handoff("emit", reply, *target)
        return output, Handoff("execute", await _text(self.execute_message, *full), *target)

    async def __call__(self, runtime: HandsOver, ctx: RunContext, to: str | None = None) -> TurnResult:
        """Navigates now, without waiting for a model to ask. Raises whatever a callback raises."""
        return await runtime.hand_over(ctx, self, to)


def _checked(**options: object) -> None:
    for name, option in options.items():
        if not (option is None or isinstance(option, str) or callable(option)):
            raise TypeError(f"{name} must be a string or a function, not {type(option).__name__}.")


def create_navigate_to_agent(
    *,
    execute_message: MessageText | None = None,
    emit_message: MessageText | None = None,
    tool_output: OutputText | None = None,
    flush_message: OutputText | None = None,
) -> Handler:
    """A handoff that runs the target on `execute_message`, or replies with `emit_message`, which wins.

    Each option is a string, or a plain or async function: the messages of `(client_id, last_message, agent_name)`,
    the other two of `(client_id, agent_name)`.
    """
    _checked(
        execute_message=execute_message, emit_message=emit_message, tool_output=tool_output, flush_message=flush_message
    )
    if execute_message is None and emit_message is None:
        raise Malformed(
            'A navigation needs execute_message or emit_message. execute_message = "" just runs the target.'
        )
    output = _succeeded if tool_output is None else tool_output
    return Handler("agent", execute_message or "", emit_message, output, flush_message or _FLUSH)


def create_navigate_to_triage_agent(
    *,
    execute_message: MessageText | None = None,
    tool_output_accept: OutputText | None = None,
    tool_output_reject: OutputText | None = None,
    flush_message: OutputText | None = None,
) -> Handler:
    """A handoff to the agent that the conversation began with.

    If that agent was entered already in this turn, the turn ends with `flush_message` if there is one. Otherwise the
    call gets `tool_output_reject` and the present agent goes on.
    """
    _checked(
        execute_message=execute_message,
        tool_output_accept=tool_output_accept,
        tool_output_reject=tool_output_reject,
        flush_message=flush_message,
    )
    message = _handed_back if execute_message is None else execute_message
    output = _succeeded if tool_output_accept is None else tool_output_accept
    reject = _REJECT if tool_output_reject is None else tool_output_reject
    return Handler("triage", message, None, output, flush_message, reject)


def create_navigate_back(
    *,
    execute_message: MessageText | None = None,
    emit_message: MessageText | None = None,
    tool_output: OutputText | None = None,
) -> Handler:
    """A handoff to the agent that was in charge before the present one."""
    _checked(execute_message=execute_message, emit_message=emit_message, tool_output=tool_output)
    message = _handed_back if execute_message is None else execute_message
    output = _succeeded if tool_output is None else tool_output
    return Handler("back", message, emit_message, output, None, _NOBODY_BEFORE)


def _template(text: str | None) -> Callable[..., str] | None:
    """Fills the three names in one pass, so that braces in the user's words stay as they are."""

    def fill(client_id: str, *rest: str) -> str:
        values = {"client_id": client_id, "agent_name": rest[-1], "last_message": rest[0]}
        return _PLACEHOLDER.sub(lambda found: values[found[1]], text or "")

    return None if text is None else fill


def handler_for(edge: Edge) -> Handler:
    """The handler that config or a request describes. Raises Malformed if it makes no sense."""
    if (edge.kind == "agent") != (edge.to is not None):
        raise Malformed('A navigation needs `to`, or else the kind "triage" or "back".')
    if "{last_message}" in f"{edge.tool_output} {edge.flush_message}":
        raise Malformed("tool_output and flush_message can hold {client_id} and {agent_name}, but not {last_message}.")
    unused = {"triage": "emit_message", "back": "flush_message"}.get(edge.kind)
    if unused and getattr(edge, unused):
        raise Malformed(f"A navigation of the kind {edge.kind!r} has no {unused}.")
    execute, emit = _template(edge.execute_message), _template(edge.emit_message)
    output, flush = _template(edge.tool_output), _template(edge.flush_message)
    if edge.kind == "triage":
        return create_navigate_to_triage_agent(execute_message=execute, tool_output_accept=output, flush_message=flush)
    if edge.kind == "back":
        return create_navigate_back(execute_message=execute, emit_message=emit, tool_output=output)
    return create_navigate_to_agent(execute_message=execute, emit_message=emit, tool_output=output, flush_message=flush)
