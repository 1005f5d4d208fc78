"""JSON Schemas of types. msgspec describes Structs and plain values, but can't take a union of TypedDicts."""

import inspect
import json
import types
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

import msgspec

from scrubjay.domain.records import Json
from scrubjay.letta.encoded import Encoded

_REF = "#/components/schemas/"
_TYPE_NAMES = {str: "string", int: "integer", bool: "boolean"}


def alternatives(shape: Any) -> tuple[Any, ...]:
    return get_args(shape) if get_origin(shape) in (Union, types.UnionType) else (shape,)


class Schemas:
    """The schemas of one protocol, whose components' names start with `prefix`. `components` completes them."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._named: dict[str, tuple[Any, Json]] = {}
        self._waiting: list[tuple[Any, Json]] = []

    def of_input(self, shape: Any) -> Json:
        schema: Json = {}
        self._waiting.append((shape, schema))
        return schema

    def of_reply(self, shape: Any) -> Json:
        origin, args = get_origin(shape), get_args(shape)
        if is_typeddict(shape):
            return self._component(shape.__name__.removesuffix("Json"), shape)
        if origin is Annotated and (title := getattr(args[1], "title", None)):
            return self._component(title, args[0])
        if origin in (Encoded, Required, NotRequired):
            return self.of_reply(args[0])
        if len(alternatives(shape)) > 1:
            return {"anyOf": list(map(self.of_reply, args))}
        if origin in (list, Sequence):
            return {"type": "array", "items": self.of_reply(args[0])}
        if origin in (dict, Mapping) and args[1] is not Any:
            return {"type": "object", "additionalProperties": self.of_reply(args[1])}
        if origin is Literal and len(args) == 1:
            return {"type": _TYPE_NAMES[type(args[0])], "const": args[0]}
        if shape is datetime:
            return {"type": "string", "format": "date-time"}
        return {"type": "string", "format": "binary"} if shape is bytes else self.of_input(shape)

    def _component(self, name: str, shape: Any) -> Json:
        if name not in self._named:
            self._named[name] = (shape, schema := {"title": self._prefix + name})
            schema.update(self._object(shape) if is_typeddict(shape) else self.of_reply(shape))
        elif self._named[name][0] != shape:
            raise ValueError(f"Two types of replies are named {name}. Rename one.")
        return {"$ref": _REF + self._prefix + name}

    def _object(self, shape: Any) -> Json:
        fields = get_type_hints(shape, include_extras=True)
        return {
            **({"description": inspect.cleandoc(shape.__doc__)} if shape.__doc__ else {}),
            "type": "object",
            "properties": {name: self.of_reply(each) for name, each in fields.items()},
            "required": [name for name in fields if name in shape.__required_keys__],
        }

    def components(self) -> dict[str, Json]:
        """A Struct that has the name of a reply's type gets the ending `Input`."""
        made, structs = msgspec.json.schema_components([shape for shape, _ in self._waiting], ref_template="{name}")
        short = {name: name.removeprefix(self._prefix) for name in structs}
        names = {name: self._prefix + each + "Input" * (each in self._named) for name, each in short.items()}
        if len({*names.values(), *(self._prefix + name for name in self._named)}) < len(names) + len(self._named):
            raise ValueError("A Struct's name with `Input` added is that of another type. Rename one.")
        for (_, schema), whole in zip(self._waiting, made, strict=True):
            schema.update(_for_generators(whole, names))
        found = {names[name]: _for_generators(each, names) | {"title": names[name]} for name, each in structs.items()}
        return found | {self._prefix + name: schema for name, (_, schema) in self._named.items()}


def _for_generators(schema: Json, names: Mapping[str, str]) -> Json:
    """Spells out what JSON Schema leaves implied and client generators guess wrongly, and points refs at `names`."""
    out = dict(schema)
    if "$ref" in out:
        out["$ref"] = _REF + names[out["$ref"]]
    if tags := out.get("discriminator"):
        out["discriminator"] = tags | {"mapping": {tag: _REF + names[name] for tag, name in tags["mapping"].items()}}
    if len(kinds := {type(each) for each in out.get("enum", ())}) == 1:
        out["type"] = _TYPE_NAMES[kinds.pop()]
    if out.get("type") == "array":
        out.setdefault("items", {})
    if out.get("type") == "object" and "properties" not in out:
        out.setdefault("additionalProperties", True)
    # Generators take a field that has a default for a required one, or send the default as if it had been chosen.
    if (default := out.pop("default", None)) not in (None, "", [], {}):
        out["description"] = f"{out.get('description', '')} Default: `{json.dumps(default)}`.".lstrip()
    for key in ("items", "additionalProperties"):
        if isinstance(out.get(key), dict):
            out[key] = _for_generators(out[key], names)
    for key in out.keys() & {"anyOf", "prefixItems"}:
        out[key] = [_for_generators(each, names) for each in out[key]]
    if "properties" in out:
        out["properties"] = {name: _for_generators(each, names) for name, each in out["properties"].items()}
    return out
