"""JSON Schemas of arguments that came from a user or an MCP server."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.records import Json
from scrubjay.domain.text import parse_json

_MAX_NODES = 20_000
_MAX_DEPTH = 40
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}


class _KeepReferences(Exception):
    pass


def _inlined(schema: Json) -> Json:
    """With each `$ref` written out, since several model servers drop `$defs`."""
    definitions, count = schema["$defs"], 0

    def expand(node: Any, depth: int) -> Any:
        nonlocal count
        count += 1
        if count > _MAX_NODES or depth > _MAX_DEPTH:  # as with a type that contains itself
            raise _KeepReferences
        if isinstance(node, list):
            return [expand(item, depth + 1) for item in node]
        if not isinstance(node, dict):
            return node
        if isinstance(reference := node.get("$ref"), str):
            if not isinstance(target := definitions.get(reference.removeprefix("#/$defs/")), dict):
                raise _KeepReferences
            return expand(target | {key: value for key, value in node.items() if key != "$ref"}, depth + 1)
        return {key: expand(value, depth + 1) for key, value in node.items()}

    try:
        return dict(expand({key: value for key, value in schema.items() if key != "$defs"}, 0))
    except _KeepReferences:
        return schema


def check_parameters(schema: Any, what: str) -> Json:
    """A provider refuses a whole request for one broken schema, so none is let in."""
    from jsonschema import Draft7Validator, Draft202012Validator

    if not isinstance(schema, dict) or schema.get("type", "object") != "object":
        raise Invalid(f"{what} must be the JSON Schema of an object.")
    error = next(Draft202012Validator(Draft202012Validator.META_SCHEMA).iter_errors(schema), None)
    if error and not Draft7Validator(Draft7Validator.META_SCHEMA).is_valid(schema):
        raise Invalid(f"{what} is not valid JSON Schema at {error.json_path}: {error.message[:200]}")
    return {"type": "object", "properties": {}} | schema


def plain_parameters(schema: Any, what: str) -> Json:
    checked = check_parameters(schema, what)
    return _inlined(checked) if isinstance(checked.get("$defs"), dict) else checked


def _alternatives(schema: Any, root: Json, depth: int = 0) -> list[Json]:
    """The plain schemas, of which a value must fit one. An empty one allows anything."""
    if not isinstance(schema, dict) or depth > 4:
        return [{}]
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root if reference.startswith("#") else None
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        return _alternatives(target, root, depth + 1)
    choices = schema.get("anyOf") or schema.get("oneOf") or (schema.get("allOf") or ())[:1]
    if choices and "type" not in schema:
        return [each for choice in choices[:16] for each in _alternatives(choice, root, depth + 1)]
    return [schema]


def _type_of(value: Any) -> str:
    return "integer" if isinstance(value, float) and value.is_integer() else _TYPES[type(value)]


def _takes(schema: Json, value: Any) -> bool:
    """By its type alone. The rest is for the server to check."""
    kinds = schema.get("type") or [*map(_type_of, schema.get("enum") or ())]
    kinds = [kinds] if isinstance(kinds, str) else kinds
    kind = _type_of(value)
    also = (kind == "integer" and "number" in kinds) or (kind == "null" and bool(schema.get("nullable")))
    return not kinds or kind in kinds or also


def _readings(value: Any) -> Iterator[Any]:
    yield value
    if isinstance(value, str):
        with suppress(Malformed):
            yield parse_json(value.lower() if value in ("True", "False") else value)
    elif type(value) in (int, float):
        yield str(value)


def fitted(value: Any, schema: Any, root: Json | None = None) -> Any:
    """Corrects the slips that models make in arguments, and leaves whatever the schema already takes.

    They quote numbers and lists, and leave the quotes off an id. Small models write null for an argument that they
    leave out, and in OpenAI's strict mode every model must.
    """
    root = schema if root is None else root
    choices = _alternatives(schema, root)
    value = next((each for each in _readings(value) if any(_takes(choice, each) for choice in choices)), value)
    if len(taking := [choice for choice in choices if _takes(choice, value)]) != 1:
        return value
    if isinstance(value, list):
        return [fitted(item, taking[0].get("items"), root) for item in value]
    if not isinstance(value, dict):
        return value
    known, other = taking[0].get("properties", {}), taking[0].get("additionalProperties")
    return {
        key: fitted(each, known.get(key, other), root)
        for key, each in value.items()
        if each is not None or any(_takes(choice, None) for choice in _alternatives(known.get(key), root))
    }
