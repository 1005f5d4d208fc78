"""JSON Schemas of arguments that came from a user or an MCP server."""

from typing import Any

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json

_MAX_NODES = 20_000
_MAX_DEPTH = 40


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


def _refuses_null(schema: Any) -> bool:
    kind = schema.get("type") if isinstance(schema, dict) else None
    return kind is not None and "null" not in kind and not schema.get("nullable")


def without_stray_nulls(value: Any, schema: Any) -> Any:
    """Small models write null for an argument that they leave out, and in OpenAI's strict mode every model must."""
    if isinstance(schema, dict) and isinstance(value, list):
        return [without_stray_nulls(item, schema.get("items")) for item in value]
    if isinstance(schema, dict) and isinstance(value, dict):
        known = schema.get("properties", {})
        given = {key: each for key, each in value.items() if each is not None or not _refuses_null(known.get(key))}
        return {key: without_stray_nulls(each, known.get(key)) for key, each in given.items()}
    return value
