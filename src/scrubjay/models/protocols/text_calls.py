"""Reads tool calls that a model wrote as text, in plain JSON or in its template's own syntax."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from json import JSONDecoder
from typing import Any

from scrubjay.domain.errors import Malformed
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.text import clean_json, parse_json, to_json

Call = tuple[str, str]  # a name and its arguments

_FENCE = re.compile(r"\A```(?:json|tool_call)?|```\Z")
_NAME = r"([\w.-]{1,128})"
# What starts a call whose name is outside its arguments.
_HEAD = re.compile(
    "|".join(
        (
            rf"<function={_NAME}>",  # Qwen Coder, Llama
            rf'<(?:｜DSML｜)?invoke name="{_NAME}">',  # DeepSeek, MiniMax
            rf"<tool_call>\s*{_NAME}\s*(?=<arg_key>|</tool_call>)",  # GLM
            rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w+)?(?:\[ARGS\]|(?=\{{))",  # Mistral
            rf"<\|tool_call_begin\|>\s*(?:functions\.)?{_NAME}:\d+",  # Kimi
            rf"<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?{_NAME}",  # older DeepSeek
            rf"<\|tool_call>call:{_NAME}",  # Gemma
        )
    )
)
_PARAMETER = re.compile(
    r'<(?:｜DSML｜)?parameter(?:=| name=")([^">]{1,128})[^>]{0,40}>|<arg_key>([^<]{1,128})</arg_key>\s*<arg_value>'
)
_END_OF_VALUE = re.compile(r"</(?:(?:｜DSML｜)?parameter|arg_value|function)>")
_GEMMA_QUOTE = '<|"|>'
_BARE_KEY = re.compile(r"([{,]\s*)([\w-]+)(?=\s*:)")
_JSON_START = re.compile(r"\[\s*\{|\{")
_NAME_IN_JSON = re.compile(rf'"name"\s*:\s*"{_NAME}"')
_decode_start = JSONDecoder(strict=False).raw_decode


def _calls_of(value: Any) -> list[Call]:
    """Empty unless the value is a call or a list of them."""
    calls = []
    for item in value if isinstance(value, list) else [value]:
        call = item.get("function", item) if isinstance(item, dict) else None
        if not isinstance(call, dict) or not isinstance(call.get("name"), str):
            return []
        arguments = call.get("arguments", call.get("parameters", {} if len(call) == 1 else None))
        if not isinstance(arguments, dict | str) or "description" in call:  # that would be the tool's schema
            return []
        calls.append((call["name"], arguments if isinstance(arguments, str) else to_json(arguments)))
    return calls


def calls_in_text(text: str, offered: set[str]) -> list[Call]:
    """The calls, if the text is nothing but JSON calls to offered tools."""
    try:
        calls = _calls_of(parse_json(_FENCE.sub("", text.strip())))
    except Malformed:
        return []
    return calls if all(name in offered for name, _ in calls) else []


def calls_in_markup(block: str, tools: Sequence[ToolSpec]) -> list[Call]:
    """The calls in a block of markup. One that is wrong is kept if it has a name, so that the model hears why."""
    first, start = _HEAD.search(block), _JSON_START.search(block)
    if first is None or (start and start.start() < first.start()):
        return list(_json_calls(block))
    heads, schemas = list(_HEAD.finditer(block)), {tool.name: tool.parameters for tool in tools}
    calls = []
    for head, end in zip(heads, [*(head.start() for head in heads[1:]), len(block)], strict=True):
        name, body = head[head.lastindex or 0], block[head.end() : end]
        body = _gemma_json(body) if head[0].startswith("<|tool_call>") else body
        calls.append((name, _arguments(body, schemas.get(name, {}).get("properties") or {})))
    return calls


def _json_calls(block: str) -> Iterator[Call]:
    at = 0
    while start := _JSON_START.search(block, at):
        try:
            value, at = _decode_start(block, start.start())
            yield from _calls_of(clean_json(value))
        except (ValueError, RecursionError):
            if named := _NAME_IN_JSON.search(block, start.start()):
                yield named[1], "{"
            return


def _gemma_json(body: str) -> str:
    """Gemma writes keys bare, and has a token of its own for quotes."""
    pieces = enumerate(body.split(_GEMMA_QUOTE))
    return "".join(to_json(piece) if at % 2 else _BARE_KEY.sub(r'\1"\2"', piece) for at, piece in pieces)


def _arguments(body: str, properties: dict[str, Any]) -> str:
    first, brace = _PARAMETER.search(body), body.find("{")
    if brace >= 0 and (first is None or brace < first.start()):
        try:
            return to_json(clean_json(_decode_start(body, brace)[0]))
        except (ValueError, RecursionError):
            return "{"
    arguments, (_, *found) = {}, _PARAMETER.split(body)
    for key, other_key, rest in zip(found[::3], found[1::3], found[2::3], strict=True):
        text = _END_OF_VALUE.split(rest, maxsplit=1)[0].removeprefix("\n").removesuffix("\n")
        name = (key or other_key).strip()
        arguments[name] = _typed(text, properties.get(name))
    return to_json(arguments)


def _typed(text: str, schema: Any) -> Any:
    """Tags hold only text, so the tool's schema says whether `5` is a number."""
    options = [schema, *schema.get("anyOf", ())] if isinstance(schema, dict) else []
    if not any("string" in option.get("type", ()) for option in options if isinstance(option, dict)):
        with suppress(Malformed):
            return parse_json(text.lower() if text in ("True", "False") else text)
    return text
