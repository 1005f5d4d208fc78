"""Tool use for a model that is too small to manage it alone.

Offered tools in the ordinary way, such a model picks badly, repeats a call after reading its result, and writes prose
when a call is required. So a step is split in two short tasks: choose an action, held to a JSON schema and led by
examples; then, if the action is to reply, write the reply with no tools in sight.
"""

import json
import re
import secrets
from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import Message, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Completion, Delta, ModelSettings, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.domain.text import clip, parse_json, to_json
from scrubjay.models.reply import OnDelta

Ask = Callable[[Prompt, OnDelta | None], Awaitable[Completion]]

_NONE, _SEND, _SEARCH = "none", "send_message", "conversation_search"
_SAVERS = {"memory_insert": "new_string", "core_memory_append": "content"}  # and the argument that takes the fact
_EDITOR = re.compile(r"(core_)?memory(_|$)")
_WRITABLE_BLOCK = re.compile(r"^<([^<>\n]+)>\n(?:<description>.*\n)?<metadata>(?!read_only)", re.MULTILINE)
_TASK = (
    "Label the user's message, in JSON. Its type is statement (the user tells you a fact about themselves or their "
    "life), question, request or small talk. Write down the fact of a statement."
)
_OTHER_TYPES = ["question", "request", "small talk"]
_MAX_REPLY_TOKENS = 1024
_MAX_CHOICE_TOKENS = 400
_MAX_QUOTED = 2000


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _tool_action(tool: ToolSpec) -> Json:
    arguments = tool.parameters or _object({})
    if tool.name == _SEARCH:
        arguments = _object({"query": {"type": "string"}})
    elif "$defs" in arguments:  # its references would point at the root of the schema that it is put in
        arguments = {"type": "object"}
    return _object({"type": {"enum": _OTHER_TYPES[:2]}, "tool": {"const": tool.name}, "arguments": arguments})


def _menu_line(tool: ToolSpec) -> str:
    if tool.name == _SEARCH:
        return f"- {_SEARCH}(query): only if the user asks you to search old conversations"
    arguments = ", ".join(tool.parameters.get("required") or ())
    return f"- {tool.name}({arguments}): {tool.description.partition('. ')[0][:120]}"


def _examples(*, saves: bool, searches: bool, may_reply: bool) -> list[Message]:
    search = {"type": "request", "tool": _SEARCH, "arguments": {"query": "tax form"}}
    question, chat = {"type": "question", "tool": _NONE}, {"type": "small talk", "tool": _NONE}
    shown = [
        (saves, "I work as a nurse in Leeds.", {"type": "statement", "fact": "The user works as a nurse in Leeds."}),
        (may_reply, "What is my sister called?", question),
        (searches, "Search our old chats for the tax form.", search),
        (may_reply, "hello", chat),
        (
            saves,
            "Hi, I'm Omar. Remember that I can't eat nuts.",
            {"type": "statement", "fact": "The user's name is Omar. Omar can't eat nuts."},
        ),
        (may_reply, "Do you remember where I live?", question),
        (may_reply, "Tell me a joke.", {"type": "request", "tool": _NONE}),
    ]
    pairs = [
        (new_message("user", said), new_message("assistant", json.dumps(label))) for fits, said, label in shown if fits
    ]
    return [message for pair in pairs for message in pair]


def _saving(prompt: Prompt) -> tuple[str, str] | None:
    """The tool and the block with which a fact is saved."""
    labels = _WRITABLE_BLOCK.findall(prompt.system)
    saver = next((tool.name for tool in prompt.tools if tool.name in _SAVERS), None)
    if not (saver and labels):
        return None
    return saver, min(labels, key=lambda label: (label != "human", label == "persona"))


def _menu(prompt: Prompt) -> list[ToolSpec]:
    # The choice is made without sight of the memory, so adding to it is the only edit that can be made well.
    hides_editors = _saving(prompt) is not None
    return [tool for tool in prompt.tools if tool.name != _SEND and not (hides_editors and _EDITOR.match(tool.name))]


def _choice_prompt(prompt: Prompt, may_reply: bool) -> Prompt:
    """The message's type comes first: asked straight for a tool, the model saves a made-up fact on every turn."""
    tools, saves = _menu(prompt), _saving(prompt) is not None
    actions = [_tool_action(tool) for tool in tools]
    if saves:
        actions.append(_object({"type": {"const": "statement"}, "fact": {"type": "string"}}))
    if may_reply:
        types = _OTHER_TYPES if saves else [*_OTHER_TYPES, "statement"]
        actions.append(_object({"type": {"enum": types}, "tool": {"const": _NONE}}))
    lines = [_TASK, "Name a tool if one of these is needed:", *map(_menu_line, tools)] if tools else [_TASK]
    examples = _examples(saves=saves, searches=any(tool.name == _SEARCH for tool in tools), may_reply=may_reply)
    said = next((m.text for m in reversed(prompt.messages) if m.role == "user" and m.origin is None), "")
    if prompt.messages and (results := prompt.messages[-1].results):
        said += "".join(f"\n{result.name} gave: {result.text}" for result in results)
    response_format = {"type": "json_schema", "json_schema": {"schema": {"anyOf": actions}}}
    settings = ModelSettings(temperature=0, max_output_tokens=_MAX_CHOICE_TOKENS, response_format=response_format)
    return Prompt("\n".join(lines), [*examples, new_message("user", clip(said, _MAX_QUOTED))], settings=settings)


def _result_line(result: ToolResult) -> str:
    if result.ok and result.name in _SAVERS:  # the fact is in the user's own message just above
        return "Tell me in one short sentence that you will remember that."
    return f"{result.name} {'gave' if result.ok else 'failed'}: {result.text}\nNow answer me in plain words."


def _plain(message: Message) -> Message | None:
    """The message with no trace of tool syntax, which the model would imitate."""
    if message.role == "tool":
        lines = [_result_line(result) for result in message.results if result.name != _SEND]
        return new_message("user", "\n".join(lines)) if lines else None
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
    saving = _saving(prompt)
    if (saving or _menu(prompt)) and not (may_reply and last and last.role == "tool"):
        choice = await ask(_choice_prompt(prompt, may_reply), None)
        spent = choice.usage
        try:
            action = parse_json(_text(choice))
        except Malformed:  # cut off at the limit
            action = {}
        if saving and (fact := action.get("fact")):
            saver, label = saving
            action = {"tool": saver, "arguments": {"label": label, _SAVERS[saver]: fact}}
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
