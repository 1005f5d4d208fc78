"""Makes a built-in tool from a function and a Struct of its arguments."""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from scrubjay.domain.errors import Invalid
from scrubjay.domain.prompts import ToolSpec
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json
from scrubjay.tools.runnable import Invocation, RunnableTool, ToolOutput

A = TypeVar("A", bound=msgspec.Struct)


class NoArguments(msgspec.Struct):
    pass


def about(text: str, **limits: Any) -> msgspec.Meta:
    """For `Annotated`: what the model is told of an argument."""
    return msgspec.Meta(description=text, **limits)


def _simplified(schema: Json) -> Json:
    """Drops null from unions and gives each enum a type, so that every provider accepts the schema."""
    choices = [choice for choice in schema.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        schema = choices[0] | {key: value for key, value in schema.items() if key != "anyOf"}
    if "enum" in schema:
        schema = {"type": "string"} | schema
    return {key: value for key, value in schema.items() if value is not None}


def parameters_of(arguments: type[A]) -> Json:
    schema = msgspec.json.schema_components([arguments])[1][arguments.__name__]
    properties = {name: _simplified(each) for name, each in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema["required"]}


def _coerced(value: Any, schema: Json) -> Any:
    """Corrects small models' type mistakes, where only one meaning is possible."""
    kind, choices = schema.get("type"), schema.get("enum")
    if kind == "array" and isinstance(value, str):
        if re.fullmatch(r"[^\[,]*", value):
            value = [value] if value else []
        else:
            with suppress(Invalid):
                value = parse_json(value)
    if kind == "array" and isinstance(value, list):
        return [_coerced(each, schema.get("items", {})) for each in value]
    if choices and value not in choices:
        if (word := str(value).lower()) not in choices:
            raise msgspec.ValidationError(f"{word[:64]!r} is not one of: {', '.join(map(str, choices))}.")
        return word
    return str(value) if kind == "string" and type(value) in (int, float) else value


def builtin(
    name: str,
    description: str,
    arguments: type[A],
    run: Callable[[Invocation, A], Awaitable[ToolOutput]],
    **fields: Any,
) -> RunnableTool:
    """`arguments` is a flat Struct, and `fields` are further fields of RunnableTool."""
    parameters = parameters_of(arguments)
    known = parameters["properties"]

    async def checked(call: Invocation) -> ToolOutput:
        # Small models write null for an argument that they leave out, and quote numbers.
        try:
            given = {k: _coerced(value, known[k]) for k, value in call.args.items() if value is not None and k in known}
            args = msgspec.convert(given, arguments, strict=False)
        except msgspec.ValidationError as error:
            raise Invalid(f"Wrong arguments for {name}: {error}") from None
        return await run(call, args)

    return RunnableTool(ToolSpec(name, description, parameters), checked, **fields)
