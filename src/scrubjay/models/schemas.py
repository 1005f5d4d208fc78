"""JSON Schemas in the closed form that providers need in order to enforce them."""

from typing import Any

from scrubjay.domain.records import Json


class _Open(Exception):
    """The schema has an object with free keys, which strict mode can't express."""


def _close(schema: Any, require_all: bool) -> Any:
    if not isinstance(schema, dict):
        return schema
    closed = dict(schema)
    for key in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            closed[key] = {name: _close(inner, require_all) for name, inner in schema[key].items()}
    for key in ("anyOf", "allOf", "oneOf"):
        if isinstance(schema.get(key), list):
            closed[key] = [_close(inner, require_all) for inner in schema[key]]
    if "items" in schema:
        closed["items"] = _close(schema["items"], require_all)
    if schema.get("type") == "object" or "properties" in schema:
        if schema.get("additionalProperties") or not isinstance(schema.get("properties"), dict):
            raise _Open
        closed["additionalProperties"] = False
        if require_all:
            for name in schema["properties"].keys() - set(schema.get("required") or ()):
                inner = closed["properties"][name]
                if not (isinstance(inner, dict) and "default" in inner):  # else the model can give the default
                    closed["properties"][name] = {"anyOf": [inner, {"type": "null"}]}
            closed["required"] = list(schema["properties"])
    return closed


def strict_schema(schema: Json, *, require_all: bool = True) -> Json | None:
    """The schema with every object closed, or None if one can't be. `require_all` makes optional keys nullable."""
    try:
        closed: Json = _close(schema, require_all)
    except _Open:
        return None
    return closed
