"""Asks a model the same question about several lines in one call."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from scrubjay.domain.errors import Malformed, ModelError
from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import ModelSettings, Prompt
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json, to_json

Ask = Callable[[Prompt], Awaitable[str]]


def object_schema(properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _numbered(lines: Sequence[str]) -> str:
    return "\n".join(f"{number}. {line}" for number, line in enumerate(lines, 1))


async def ask_each(
    ask: Ask, instructions: str, example: Sequence[tuple[str, Any]], lines: Sequence[str], schema: Json
) -> list[Any]:
    """An answer for each line. Each has a key of its own, so that the model can't pass over one."""
    keys = [str(number) for number in range(1, len(lines) + 1)]
    messages = [
        new_message("user", _numbered([line for line, _ in example])),
        new_message("assistant", to_json({str(number): answer for number, (_, answer) in enumerate(example, 1)})),
        new_message("user", _numbered(lines)),
    ]
    wanted = {
        "type": "json_schema",
        "json_schema": {"name": "answers", "schema": object_schema(dict.fromkeys(keys, schema))},
    }
    reply = await ask(Prompt(instructions, messages, settings=ModelSettings(temperature=0, response_format=wanted)))
    try:  # a provider that takes no schema may wrap the object in a code fence
        answers = parse_json(reply[reply.find("{") : reply.rfind("}") + 1])
    except Malformed as error:
        raise ModelError("empty", "The model's answer about facts is not JSON.") from error
    if answers and answers.keys().isdisjoint(keys):
        raise ModelError("empty", "The model's answer about facts is not in the form that it was asked for.")
    return [answers.get(key) for key in keys]
