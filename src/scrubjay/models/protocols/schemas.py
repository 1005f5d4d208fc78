"""JSON Schemas in the forms that providers accept. One schema that a provider dislikes fails the whole request."""

from collections.abc import Callable
from typing import Any

from scrubjay.domain.records import Json
from scrubjay.domain.text import to_json

JSON_ONLY = "Reply with one JSON object."  # OpenAI refuses the format json_object unless a message has the word

_COMBINERS = ("anyOf", "allOf", "oneOf")
_NOT_AT_TOP = (*_COMBINERS, "enum", "not")
_CLAUDE_KEYWORDS = {
    *("type", "title", "description", "default", "enum", "const", "anyOf", "allOf", "$ref", "$defs", "definitions"),
    *("properties", "required", "additionalProperties", "items"),
}
_CLAUDE_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


class _Open(Exception):
    """The schema allows free keys or any value, which strict mode can't express."""


def _rewritten(schema: Any, change: Callable[[Json], Json]) -> Any:
    """Applies `change` to a copy of each schema in `schema`, innermost first."""
    if not isinstance(schema, dict):
        return schema
    copy = dict(schema)
    for key in ("properties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            copy[key] = {name: _rewritten(inner, change) for name, inner in schema[key].items()}
    for key in _COMBINERS:
        if isinstance(schema.get(key), list):
            copy[key] = [_rewritten(inner, change) for inner in schema[key]]
    for key in ("items", "additionalProperties"):
        if key in schema:
            copy[key] = _rewritten(schema[key], change)
    return change(copy)


def _in_words(schema: Json, keywords: list[str]) -> Json:
    """Moves keywords into the description, where the model still reads them."""
    if not keywords:
        return schema
    note = f"Must also fit: {to_json({key: schema[key] for key in keywords})}"
    kept = {key: value for key, value in schema.items() if key not in keywords}
    return kept | {"description": f"{schema.get('description') or ''}\n{note}".lstrip()}


def _closed(schema: Json) -> Json:
    if "oneOf" in schema and "anyOf" not in schema:
        schema["anyOf"] = schema.pop("oneOf")
    if schema.keys().isdisjoint(("type", "properties", "enum", "const", "$ref", *_COMBINERS)):
        raise _Open
    if schema.get("type") == "object" or "properties" in schema:
        if schema.get("additionalProperties") not in (None, False) or not isinstance(schema.get("properties"), dict):
            raise _Open
        schema["additionalProperties"] = False
    return schema


def _for_openai(schema: Json) -> Json:
    """Every key must be required, so one that is optional and has no default to give may be null."""
    if properties := _closed(schema).get("properties"):
        for name in properties.keys() - set(schema.get("required") or ()):
            if not (isinstance(inner := properties[name], dict) and "default" in inner):
                properties[name] = {"anyOf": [inner, {"type": "null"}]}
    return schema if properties is None else schema | {"required": list(properties)}


def _for_claude(schema: Json) -> Json:
    def enforced(key: str, value: Any) -> bool:
        if key == "format":
            return value in _CLAUDE_FORMATS
        return value in (0, 1) if key == "minItems" else key in _CLAUDE_KEYWORDS

    return _in_words(schema, [key for key, value in _closed(schema).items() if not enforced(key, value)])


def strict_schema(schema: Json, *, claude: bool = False) -> Json | None:
    """The schema in the form that the provider can enforce, or None if it has none."""
    try:
        closed: Json = _rewritten(schema, _for_claude if claude else _for_openai)
    except _Open:
        return None
    return closed


def _with_items(schema: Json) -> Json:
    kind = schema.get("type")
    return {"items": {}} | schema if "array" in (kind if isinstance(kind, list) else [kind]) else schema


def _properties(schema: Any) -> Json:
    given = schema.get("properties") if isinstance(schema, dict) else None
    return given if isinstance(given, dict) else {}


def portable_parameters(schema: Json) -> Json:
    """A tool's parameters without what JSON Schema allows and providers refuse: a choice of shapes at the top, and an
    array that doesn't say what it holds."""
    shapes = [shape for key in _COMBINERS if isinstance(schema.get(key), list) for shape in schema[key]]
    properties: Json = {}
    for shape in shapes:
        for name, inner in _properties(shape).items():
            earlier = properties.get(name, inner)
            properties[name] = inner if earlier == inner else {"anyOf": [earlier, inner]}
    plain = _in_words(schema, [key for key in _NOT_AT_TOP if key in schema])
    portable: Json = _rewritten(plain | {"properties": properties | _properties(schema)}, _with_items)
    return portable


def fit_schema(schema: Json) -> str:
    """The request in words, for a model that can't be held to a schema."""
    return f"Your reply must fit this JSON Schema: {to_json(schema)}"
