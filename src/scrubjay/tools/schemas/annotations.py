"""Translates type annotations, as syntax, into JSON Schema."""

import ast
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.domain.text import clean, parse_json

Field = tuple[str, ast.expr | None, ast.expr | None]  # name, annotation, default

_MAX_TYPES = 5000  # models are written out in place, so a short source can describe a huge schema
_MAX_DOCSTRING_CHARS = 32_000
_UNKNOWN: Any = object()
_NULL = {"type": "null"}
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
_FORMATS = {"datetime": "date-time", "date": "date", "time": "time", "UUID": "uuid", "EmailStr": "email"}
_SIMPLE: dict[str, Json] = {
    **{name: {"type": "string"} for name in ("str", "bytes", "Path", "AnyUrl", "HttpUrl", "StrictStr", "constr")},
    **{name: {"type": "integer"} for name in ("int", "StrictInt", "PositiveInt", "NonNegativeInt", "conint")},
    **{name: {"type": "number"} for name in ("float", "Decimal", "PositiveFloat", "NonNegativeFloat", "confloat")},
    **{name: {"type": "string", "format": form} for name, form in _FORMATS.items()},
    "bool": {"type": "boolean"},
    "Any": {},
    "object": {},
    "JsonValue": {},
}
_LISTS = ("list", "List", "Sequence", "Iterable", "Collection", "set", "Set", "frozenset", "FrozenSet")
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}
_SIGNATURE_SECTION = re.compile(
    r"^(?:Args|Arguments|Parameters|Params|Attributes|Returns|Yields|Raises|Exceptions|Except):\n(?:[ \t].*\n|\n)*",
    re.MULTILINE,
)


def read_docstring(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> tuple[str, dict[str, str]]:
    """The description, and what is said of each parameter, in Google, NumPy or Sphinx style."""
    from docstring_parser import DocstringStyle, parse

    text = "\n".join(line.rstrip() for line in clean(ast.get_docstring(node) or "").split("\n"))
    if len(text) > _MAX_DOCSTRING_CHARS:
        raise Invalid(f"The docstring of {node.name} is longer than {_MAX_DOCSTRING_CHARS} characters.")
    try:
        doc = parse(text)
    except Exception:  # free text can trip the parser in many ways, and is then all description
        return text, {}
    if doc.style is DocstringStyle.GOOGLE:  # the parser drops the notes and examples that follow the first section
        description = _SIGNATURE_SECTION.sub("", text + "\n").strip()
    else:
        remarks = [each.description for each in doc.meta if each.args[:1] in (["notes"], ["warnings"])]
        description = "\n\n".join(part for part in (doc.short_description, doc.long_description, *remarks) if part)
    # People write "- x" and "`x`", and NumPy style allows "x, y".
    named = ((name, param.description) for param in doc.params for name in param.arg_name.split(","))
    return description, {name.strip("-*` "): note for name, note in named if note}


def _name(node: ast.expr | None) -> str:
    if isinstance(node, ast.Subscript | ast.Call):
        return _name(node.value if isinstance(node, ast.Subscript) else node.func)
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _constant(node: ast.expr | None) -> Any:
    with suppress(ValueError, TypeError, OverflowError):
        if node:
            return parse_json(json.dumps(ast.literal_eval(node)))
    return _UNKNOWN


def _enum(values: list[Any]) -> Json:
    kinds = {_JSON_TYPES.get(type(value)) for value in values}
    return ({"type": kinds.pop()} if len(kinds) == 1 and None not in kinds else {}) | {"enum": values}


def _union(choices: list[Json]) -> Json:
    flat = [each for choice in choices for each in (choice["anyOf"] if choice.keys() == {"anyOf"} else [choice])]
    unique = list({json.dumps(choice): choice for choice in flat}.values())
    return unique[0] if len(unique) == 1 else {"anyOf": unique}


def _field_options(call: ast.Call, schema: Json) -> Json:
    """What `Field(...)` adds to a schema."""
    given = {keyword.arg: _constant(keyword.value) for keyword in call.keywords}
    unit = "Items" if schema.get("type") == "array" else "Length"
    lengths = {"min_length": f"min{unit}", "max_length": f"max{unit}"}
    options = {key: given[name] for name, key in _BOUNDS.items() if type(given.get(name)) in (int, float)}
    options |= {key: given[name] for name, key in lengths.items() if type(given.get(name)) is int and given[name] >= 0}
    return options | {name: given[name] for name in ("description", "pattern") if isinstance(given.get(name), str)}


def _default(node: ast.expr | None) -> ast.expr | None:
    if isinstance(node, ast.Call) and _name(node) in ("Field", "field"):
        named = [keyword.value for keyword in node.keywords if keyword.arg in ("default", "default_factory")]
        node = next(iter(node.args + named), None)
    return None if isinstance(node, ast.Constant) and node.value is ... else node


class TypeReader:
    def __init__(self, tree: ast.Module) -> None:
        self._defined: dict[str, ast.ClassDef | ast.expr] = {}
        self._open: list[str] = []
        self._count = 0
        for node in tree.body:
            match node:
                case ast.ClassDef(name=name):
                    self._defined[name] = node
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._defined[name] = value
                case ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value):
                    self._defined[name] = value

    def parameters(self, fields: Sequence[Field], notes: Mapping[str, str], total: bool = True) -> Json:
        properties, required = {}, []
        for name, annotation, default in fields:
            schema, optional = self._field(annotation, default)
            properties[name] = schema | ({"description": notes[name]} if name in notes else {})
            if not optional and (total or _name(annotation) == "Required"):
                required.append(name)
        return {"type": "object", "properties": properties, "required": required}

    def _field(self, annotation: ast.expr | None, default: ast.expr | None) -> tuple[Json, bool]:
        """The schema, and whether the field may be left out."""
        schema = self._read(annotation) if annotation else self._like(_constant(default))
        optional = _name(annotation) == "NotRequired"
        given = _default(default)
        # A parameter that is left out gets None, but a class wants each field that has no default.
        if _NULL in (choices := schema.get("anyOf", [])) and (given or optional or not self._open):
            rest = {key: value for key, value in schema.items() if key != "anyOf"}
            schema, optional = _union([choice for choice in choices if choice != _NULL]) | rest, True
        if isinstance(default, ast.Call) and _name(default) in ("Field", "field"):
            schema = schema | _field_options(default, schema)
        if given is None:
            return schema, optional
        value = _constant(given)
        return schema | ({} if value is _UNKNOWN or value is None else {"default": value}), True

    def _spend(self, types: int) -> None:
        self._count += types
        if self._count > _MAX_TYPES:
            raise Invalid("The parameters' schema would be too large, with each model written out in place.")

    def _like(self, value: Any) -> Json:
        if isinstance(value, list):
            return {"type": "array", "items": {"type": "string"}}
        return {"type": _JSON_TYPES[type(value)]} if type(value) in _JSON_TYPES else {}

    def _read(self, node: ast.expr) -> Json:
        self._spend(1)
        match node:
            case ast.Constant(value=None):
                return _NULL
            case ast.Constant(value=str(text)):
                with suppress(SyntaxError, ValueError, MemoryError):
                    return self._read(ast.parse(text.strip(), mode="eval").body)
            case ast.BinOp(op=ast.BitOr()):
                return _union([self._read(node.left), self._read(node.right)])
            case ast.Name(id=name) if name in self._defined:
                return self._own(name)
        inner = node.slice if isinstance(node, ast.Subscript) else None
        args = inner.elts if isinstance(inner, ast.Tuple) else [inner] if inner else []
        if (schema := self._generic(_name(node), args)) is not None:
            return schema
        # A model's field may have an imported type, which Pydantic checks when the tool runs.
        if any(isinstance(self._defined[name], ast.ClassDef) for name in self._open):
            return {}
        raise Invalid(
            f"The type {ast.unparse(node)[:100]} can't be described. "
            "Define it in the source code, or give args_json_schema or json_schema."
        )

    def _generic(self, name: str, args: list[ast.expr]) -> Json | None:
        if name in _LISTS or (name in ("tuple", "Tuple") and (not args or ast.unparse(args[-1]) == "...")):
            return {"type": "array", "items": self._read(args[0]) if args else {"type": "string"}}
        match name, args:
            case "tuple" | "Tuple", _:
                items = [self._read(arg) for arg in args]
                self._spend(len(json.dumps(items)) // 20)  # they are written twice
                size = {"minItems": len(items), "maxItems": len(items)}
                return {"type": "array", "prefixItems": items, "items": _union(items), **size}
            case "dict" | "Dict" | "Mapping" | "MutableMapping", _:
                return {"type": "object", "additionalProperties": (len(args) == 2 and self._read(args[1])) or True}
            case "Optional", [only]:
                return _union([self._read(only), _NULL])
            case "Union", [_, *_]:
                return _union([self._read(arg) for arg in args])
            case "Literal", [_, *_] if _UNKNOWN not in (values := [_constant(arg) for arg in args]):
                some = [value for value in values if value is not None]
                return _union([_enum(some), _NULL]) if some and None in values else _enum(values)
            case "Annotated" | "Required" | "NotRequired" | "Final", [first, *extras]:
                schema = self._read(first)
                for extra in extras:
                    if isinstance(extra, ast.Call):
                        schema = schema | _field_options(extra, schema)
                    elif isinstance(text := _constant(extra), str):
                        schema = schema | {"description": text}
                return schema
        return _SIMPLE.get(name)

    def _own(self, name: str) -> Json:
        """A class or alias from the source. Where it contains itself, any object will do."""
        if name in self._open:
            return {"type": "object"}
        self._open.append(name)
        node = self._defined[name]
        self._spend(1 + len(ast.dump(node)) // 200)
        schema = self._class(node) if isinstance(node, ast.ClassDef) else self._read(node)
        self._open.pop()
        return schema

    def _class(self, node: ast.ClassDef) -> Json:
        if any(_name(base).endswith("Enum") for base in node.bases):
            values = self._enum_values(node)
            return {} if _UNKNOWN in values or not values else _enum(values)
        fields: list[Field] = [
            (self._key(line.target.id, line.value), line.annotation, line.value)
            for line in node.body
            if isinstance(line, ast.AnnAssign) and isinstance(line.target, ast.Name)
            if _name(line.annotation) != "ClassVar" and not line.target.id.startswith(("_", "model_config"))
        ]
        description, notes = read_docstring(node)
        total = not any(keyword.arg == "total" and _constant(keyword.value) is False for keyword in node.keywords)
        schema = self.parameters(fields, notes, total)
        for base in (self._own(_name(base)) for base in node.bases if _name(base) in self._defined):
            inherited = [name for name in base.get("required", ()) if name not in schema["properties"]]
            schema["required"] = inherited + schema["required"]
            schema["properties"] = base.get("properties", {}) | schema["properties"]
        return schema | ({"description": description} if description else {})

    def _enum_values(self, node: ast.ClassDef) -> list[Any]:
        bases = {_name(base) for base in node.bases}
        methods = {line.name for line in node.body if isinstance(line, ast.FunctionDef)}
        usual = not (bases & self._defined.keys() or methods & {"_generate_next_value_", "__new__"})
        values: list[Any] = []
        highest = None  # auto() counts on from it
        for line in node.body:
            if not isinstance(line, ast.Assign) or re.fullmatch(r"__.*|_.+_", name := _name(line.targets[0])):
                continue
            value = _constant(line.value)
            if usual and isinstance(line.value, ast.Call) and _name(line.value) == "auto":
                value = name.lower() if "StrEnum" in bases else (highest or 0) + 1
            if isinstance(value, int):
                highest = value if highest is None else max(highest, value)
            values.append(str(value) if "str" in bases and isinstance(value, int) else value)
        return values

    def _key(self, name: str, default: ast.expr | None) -> str:
        keywords = default.keywords if isinstance(default, ast.Call) else []
        alias = next((_constant(keyword.value) for keyword in keywords if keyword.arg == "alias"), None)
        return alias if isinstance(alias, str) else name
