"""Tool use for a model that is too small to manage it alone.

Offered tools in the ordinary way, such a model picks badly, repeats a call after reading its result, and writes prose
when a call is required. So a step is split into short tasks, of which the first that applies is done: word a fact for
the memory; choose a tool; write the reply with no tools in sight. The first two are held to a JSON schema.
"""

import json
import re
import secrets
from collections.abc import Awaitable, Callable, Iterable

from msgspec.structs import replace

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import Message, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Completion, Delta, ModelSettings, Prompt, ToolSpec, Usage
from scrubjay.domain.records import Json
from scrubjay.domain.text import clip, parse_json, to_json
from scrubjay.models.local import facts
from scrubjay.models.protocols.reply import OnDelta

Ask = Callable[[Prompt, OnDelta | None], Awaitable[Completion]]

_REPLY, _SEND, _SEARCH = "reply", "send_message", "conversation_search"
_SAVERS = {"memory_insert": "new_string", "core_memory_append": "content"}  # and the argument that takes the fact
_EDITOR = re.compile(r"(core_)?memory(_|$)")
_WRITABLE_BLOCK = re.compile(r"^<([^<>\n]+)>\n(?:<description>.*\n)?<metadata>(?!read_only)", re.MULTILINE)
_BLOCK = re.compile(
    r"^<([^<>\n]+)>\n(?:<description>(?s:.*?)</description>\n)?"
    r"<metadata>.*\n<value>\n((?s:.*?))\n</value>\n</\1>$\n?",
    re.MULTILINE,
)
_HEADINGS = {"persona": "About you, the assistant:", "human": "What you know about the user:"}
_ABOUT_THE_PAST = re.compile(r"\b(search|earlier|previous|last time|conversations?|talked|discussed)\b", re.IGNORECASE)
_VOICE = 'When the user asks about "my" things, answer with "your".'  # else it speaks as if it were the user
_MAX_REPLY_TOKENS = 1024
_MAX_TASK_TOKENS = 400
_MAX_QUOTED = 2000


def _object(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _task(instructions: str, examples: Iterable[tuple[str, Json]], user_text: str, schema: Json) -> Prompt:
    shown = []
    for text, answer in examples:
        shown += [new_message("user", text), new_message("assistant", json.dumps(answer))]
    response_format = {"type": "json_schema", "json_schema": {"schema": schema}}
    settings = ModelSettings(temperature=0, max_output_tokens=_MAX_TASK_TOKENS, response_format=response_format)
    return Prompt(instructions, [*shown, new_message("user", user_text)], settings=settings)


def _fact_task(stated: str) -> Prompt:
    examples = [(user_text, {"fact": fact}) for user_text, fact in facts.EXAMPLES]
    schema = _object({"fact": {"type": "string"}})
    return _task("Write down what the user tells you, in JSON.", examples, stated, schema)


def _arguments(tool: ToolSpec) -> Json:
    if tool.name == _SEARCH:
        return _object({"query": {"type": "string"}})
    # References would point at the root of the schema that this one is put in.
    return {"type": "object"} if "$defs" in tool.parameters else tool.parameters or _object({})


def _choice_task(tools: list[ToolSpec], user_text: str, may_reply: bool) -> Prompt:
    lines = ["Choose the tool for the user's message. Answer in JSON."]
    actions, examples = [], list[tuple[str, Json]]()
    for tool in tools:
        arguments = _arguments(tool)
        summary = tool.description.partition(". ")[0][:120]
        lines.append(f"- {tool.name}({', '.join(arguments.get('required') or ())}): {summary}")
        actions.append(_object({"tool": {"const": tool.name}, "arguments": arguments}))
        if tool.name == _SEARCH:
            search = {"tool": _SEARCH, "arguments": {"query": "tax form"}}
            examples.append(("Search our chats for the tax form.", search))
    if may_reply:
        lines.append(f"- {_REPLY}: for anything else")
        actions.append(_object({"tool": {"const": _REPLY}}))
        examples += [(chat, {"tool": _REPLY}) for chat in ("Hello!", "What is my sister called?")]
    return _task("\n".join(lines), examples, user_text, {"anyOf": actions})


def _save_target(prompt: Prompt) -> tuple[str, str] | None:
    """The tool and the block with which a fact is saved."""
    labels = _WRITABLE_BLOCK.findall(prompt.system)
    saver = next((tool.name for tool in prompt.tools if tool.name in _SAVERS), None)
    if not (saver and labels):
        return None
    return saver, min(labels, key=lambda label: (label != "human", label == "persona"))


def _usable_tools(prompt: Prompt, user_text: str, may_reply: bool) -> list[ToolSpec]:
    """Without the tools that it would misuse: it edits memory blindly, and searches for what is in front of it."""

    def useful(name: str) -> bool:
        return bool(_ABOUT_THE_PAST.search(user_text)) if name == _SEARCH else not _EDITOR.match(name)

    return [tool for tool in prompt.tools if tool.name != _SEND and (useful(tool.name) or not may_reply)]


def _result_line(result: ToolResult) -> str:
    if result.ok and result.name in _SAVERS:  # the fact is in the user's own message just above
        return "Tell me in one short sentence that you will remember that."
    return f"{result.name} {'gave' if result.ok else 'failed'}: {result.text}\nNow answer me in plain words."


def _unmarked(text: str) -> str:
    """Moves memory blocks to the end, the user's last, and drops their tags, which the model would recite."""
    blocks = sorted(_BLOCK.findall(text), key=lambda block: block[0] == "human")
    shown = [f"{_HEADINGS.get(label, f'{label}:')}\n{value.strip() or 'Nothing yet.'}" for label, value in blocks]
    rest = _BLOCK.sub("", text).replace("<memory_blocks>\n</memory_blocks>", "")
    return "\n\n".join([rest.strip(), *shown]) if blocks else text


def _plain(message: Message) -> Message | None:
    """The message with no trace of tool syntax, which the model would imitate."""
    if message.role == "tool":
        lines = [_result_line(result) for result in message.results if result.name != _SEND]
        return new_message("user", "\n".join(lines)) if lines else None
    if message.origin == "heartbeat":
        return None
    text = "\n".join([message.text, *(_sent_text(call) for call in message.calls if call.name == _SEND)]).strip()
    return new_message(message.role, _unmarked(text)) if text else None


def _sent_text(call: ToolCall) -> str:
    try:
        return str(parse_json(call.arguments)["message"])
    except (Malformed, LookupError, TypeError):
        return ""


def _reply_prompt(prompt: Prompt) -> Prompt:
    settings = prompt.settings
    temperature = min(0.2 if settings.temperature is None else settings.temperature, 0.7)  # it rambles above that
    limit = settings.max_output_tokens or _MAX_REPLY_TOKENS
    settings = replace(settings, temperature=temperature, max_output_tokens=limit)
    messages = list(filter(None, map(_plain, prompt.messages)))
    if messages and messages[-1].role == "assistant":  # else the server would have it carry on with that message
        messages.append(new_message("user", "Go on."))
    system = _unmarked(prompt.system) + (f"\n\n{_VOICE}" if _WRITABLE_BLOCK.search(prompt.system) else "")
    return Prompt(system, messages, settings=settings)


def _as_call(completion: Completion, tool: ToolSpec, arguments: Json, on_delta: OnDelta | None) -> Completion:
    if tool.name != _SEND and "request_heartbeat" in tool.parameters.get("properties", ()):
        arguments = arguments | {"request_heartbeat": True}  # the reply is still to come
    call = ToolCall(f"call_{secrets.token_hex(12)}", tool.name, to_json(arguments))
    if on_delta:
        on_delta(Delta("call", call.arguments, call.id, tool.name))
    return replace(completion, parts=(call,), truncated=False)


def _text(completion: Completion) -> str:
    return new_message("assistant", completion.parts).text


def _json(completion: Completion) -> Json:
    try:
        answer: Json = parse_json(_text(completion))
    except Malformed:  # cut off at the limit
        return {}
    return answer


def _turn_so_far(prompt: Prompt) -> tuple[str, list[ToolResult]]:
    """What the user last said, and the results since."""
    results: list[ToolResult] = []
    for message in reversed(prompt.messages):
        if message.role == "user" and message.origin is None:
            return message.text, results
        results[:0] = message.results
    return "", results


async def guided_answer(ask: Ask, prompt: Prompt, on_delta: OnDelta | None) -> Completion:
    offered = {tool.name: tool for tool in prompt.tools}
    may_reply = not prompt.require_tool or _SEND in offered
    user_text, results = _turn_so_far(prompt)
    user_text, spent = user_text[:_MAX_QUOTED], Usage()

    if not results and (target := _save_target(prompt)) and (stated := facts.statements(user_text)):
        (saver, label), worded = target, await ask(_fact_task(stated), None)
        note = facts.faithful(_json(worded).get("fact", ""), stated)
        return _as_call(worded, offered[saver], {"label": label, _SAVERS[saver]: note}, on_delta)

    has_acted = any(result.name not in _SAVERS for result in results)
    if (tools := _usable_tools(prompt, user_text, may_reply)) and not (may_reply and has_acted):
        user_text += "".join(
            f"\n{result.name} gave: {clip(result.text, _MAX_QUOTED)}" for result in results[-1:] if has_acted
        )
        choice = await ask(_choice_task(tools, user_text, may_reply), None)
        action, spent = _json(choice), choice.usage
        if tool := offered.get(action.get("tool", "")):
            return _as_call(choice, tool, action["arguments"], on_delta)
        if not may_reply:
            raise ModelError("empty", "the model did not finish the tool call that was required")

    must_send = prompt.require_tool and _SEND in offered
    reply = await ask(_reply_prompt(prompt), None if must_send else on_delta)
    reply = replace(reply, usage=reply.usage + spent)
    return _as_call(reply, offered[_SEND], {"message": _text(reply)}, on_delta) if must_send else reply
