"""Tool use for a model that is too small to manage it alone.

Offered tools in the ordinary way, such a model picks badly, repeats a call after reading its result, and writes prose
when a call is required. So a step is split in two short tasks: choose an action, held to a JSON schema and led by
examples; then, if the action is to reply, write the reply with no tools in sight.
"""

import re
import secrets
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import Message, ToolCall, new_message
from scrubjay.domain.prompts import Completion, Delta, ModelSettings, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.domain.text import clip, parse_json, to_json
from scrubjay.models.reply import OnDelta

Ask = Callable[[Prompt, OnDelta | None], Awaitable[Completion]]

_REPLY, _SEND, _SEARCH = "reply", "send_message", "conversation_search"
_SAVERS = {"memory_insert": "new_string", "core_memory_append": "content"}  # and the argument that takes the fact
_EDITOR = re.compile(r"(core_)?memory(_|$)")
_WRITABLE_BLOCK = re.compile(r"^<([^<>\n]+)>\n(?:<description>.*\n)?<metadata>(?!read_only)", re.MULTILINE)
_PURPOSES = {
    **dict.fromkeys(_SAVERS, "the user states a fact about themselves or their life"),
    _SEARCH: "the user asks you to search old conversations",
    _REPLY: "the user asks a question or just chats",
}
_MAX_REPLY_TOKENS = 1024
_MAX_CHOICE_TOKENS = 400
_MAX_QUOTED = 2000


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _action(tool: ToolSpec, labels: list[str]) -> Json:
    arguments = tool.parameters or _object({})
    if tool.name in _SAVERS:
        label = {"enum": labels} if labels else {"type": "string"}
        arguments = _object({"label": label, _SAVERS[tool.name]: {"type": "string"}})
    elif tool.name == _SEARCH:
        arguments = _object({"query": {"type": "string"}})
    elif "$defs" in arguments:  # its references would point at the root of the schema that it is put in
        arguments = {"type": "object"}
    return _object({"tool": {"const": tool.name}, "arguments": arguments})


def _menu_line(tool: ToolSpec) -> str:
    if tool.name in _PURPOSES:
        return f"- {tool.name}: {_PURPOSES[tool.name]}"
    arguments = ", ".join(tool.parameters.get("required") or ())
    return f"- {tool.name}({arguments}): {tool.description.partition('. ')[0][:120]}"


def _examples(names: set[str], label: str, may_reply: bool) -> list[Message]:
    saver = next((name for name in _SAVERS if name in names), "")

    def save(fact: str) -> Json:
        return {"tool": saver, "arguments": {"label": label, _SAVERS.get(saver): fact}}

    reply: Json = {"tool": _REPLY}
    shown = [
        ("I work as a nurse in Leeds.", save("The user works as a nurse in Leeds.")),
        ("Where do I work?", reply),
        ("Search our old chats for the tax form.", {"tool": _SEARCH, "arguments": {"query": "tax form"}}),
        ("Hello! Tell me a joke.", reply),
        ("Hi, I'm Omar. Remember that I can't eat nuts.", save("The user's name is Omar. Omar can't eat nuts.")),
        ("Do you remember my name and what I can't eat?", reply),
    ]
    return [
        message
        for said, action in shown
        if action["tool"] in names or (action is reply and may_reply)
        for message in (new_message("user", said), new_message("assistant", to_json(action)))
    ]


def _menu(tools: Sequence[ToolSpec]) -> list[ToolSpec]:
    # The choice is made without sight of the memory, so of the tools that edit it only those that add are of use.
    adds = any(tool.name in _SAVERS for tool in tools)
    return [
        tool
        for tool in tools
        if tool.name != _SEND and (tool.name in _SAVERS or not (adds and _EDITOR.match(tool.name)))
    ]


def _choice_prompt(prompt: Prompt, tools: list[ToolSpec], may_reply: bool) -> Prompt:
    labels = _WRITABLE_BLOCK.findall(prompt.system)
    actions = [_action(tool, labels) for tool in tools]
    lines = ["Choose the action for the user's message. Answer in JSON.", *map(_menu_line, tools)]
    if may_reply:
        actions.append(_object({"tool": {"const": _REPLY}}))
        lines.append(f"- {_REPLY}: {_PURPOSES[_REPLY]}")
    examples = _examples(
        {tool.name for tool in tools}, labels[0] if labels and "human" not in labels else "human", may_reply
    )
    said = next((m.text for m in reversed(prompt.messages) if m.role == "user" and m.origin is None), "")
    if prompt.messages and (results := prompt.messages[-1].results):
        said += "".join(f"\n{result.name} gave: {result.text}" for result in results)
    response_format = {"type": "json_schema", "json_schema": {"schema": {"anyOf": actions}}}
    settings = ModelSettings(temperature=0, max_output_tokens=_MAX_CHOICE_TOKENS, response_format=response_format)
    return Prompt("\n".join(lines), [*examples, new_message("user", clip(said, _MAX_QUOTED))], settings=settings)


def _plain(message: Message) -> Message | None:
    """The message with no trace of tool syntax, which the model would imitate."""
    if message.role == "tool":
        # A saved fact is in the user's own message just above.
        results = [r for r in message.results if r.name != _SEND and not (r.ok and r.name in _SAVERS)]
        lines = [f"{result.name} {'gave' if result.ok else 'failed'}: {result.text}" for result in results]
        return new_message("user", "\n".join([*lines, "Now answer me in plain words."])) if lines else None
    if message.origin == "heartbeat":
        return None
    text = "\n".join([message.text, *(_sent_text(call) for call in message.calls if call.name == _SEND)]).strip()
    return new_message(message.role, text) if text else None


def _sent_text(call: ToolCall) -> str:
    try:
        return str(parse_json(call.arguments)["message"])
    except (Malformed, LookupError, TypeError):
        return ""


def _reply_prompt(prompt: Prompt) -> Prompt:
    settings = prompt.settings
    temperature = min(0.2 if settings.temperature is None else settings.temperature, 0.7)  # it rambles above that
    settings = replace(
        settings, temperature=temperature, max_output_tokens=settings.max_output_tokens or _MAX_REPLY_TOKENS
    )
    messages = list(filter(None, map(_plain, prompt.messages)))
    if messages and messages[-1].role == "assistant":  # else the server would have it carry on with that message
        messages.append(new_message("user", "Go on."))
    return Prompt(prompt.system, messages, settings=settings)


def _as_call(completion: Completion, name: str, arguments: Json, on_delta: OnDelta | None) -> Completion:
    call = ToolCall(f"call_{secrets.token_hex(12)}", name, to_json(arguments))
    if on_delta:
        on_delta(Delta("call", call.arguments, call.id, name))
    return replace(completion, parts=(call,), truncated=False)


def _text(completion: Completion) -> str:
    return new_message("assistant", completion.parts).text


async def guided_answer(ask: Ask, prompt: Prompt, on_delta: OnDelta | None) -> Completion:
    offered = {tool.name: tool for tool in prompt.tools}
    may_reply = not prompt.require_tool or _SEND in offered
    last = next((message for message in reversed(prompt.messages) if message.origin is None), None)
    spent = Usage()
    if (tools := _menu(prompt.tools)) and not (may_reply and last and last.role == "tool"):
        choice = await ask(_choice_prompt(prompt, tools, may_reply), None)
        spent = choice.usage
        try:
            action = parse_json(_text(choice))
        except Malformed:  # cut off at the limit
            action = {}
        if tool := offered.get(action.get("tool")):
            arguments = action.get("arguments", {})
            if "request_heartbeat" in tool.parameters.get("properties", ()):
                arguments["request_heartbeat"] = True  # the reply is still to come
            return _as_call(choice, tool.name, arguments, on_delta)
        if not may_reply:
            raise ModelError("empty", "the model did not finish the tool call that was required")
    must_send = prompt.require_tool and _SEND in offered
    reply = await ask(_reply_prompt(prompt), None if must_send else on_delta)
    reply = replace(reply, usage=reply.usage + spent)
    return _as_call(reply, _SEND, {"message": _text(reply)}, on_delta) if must_send else reply
