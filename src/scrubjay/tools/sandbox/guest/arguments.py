"""Turns a model's JSON arguments into the values that a function's annotations ask for."""

import inspect
import json
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

Json = dict[str, Any]

_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}


class ArgumentError(Exception):
    pass


def _default(schema: Any) -> Any:
    """Pydantic's schemas leave out a `default_factory`, which nearly always makes an empty list or dict."""
    if not isinstance(schema, dict):
        return None
    empty: Json = {} if "properties" in schema else {"array": [], "object": {}}
    return schema.get("default", empty.get(str(schema.get("type"))))


class SchemaTypes:
    """Pydantic models for an `args_json_schema`. The SDK sends a function's source without the classes it uses."""

    def __init__(self, schema: Json) -> None:
        self._definitions = schema.get("$defs", {})
        self.named: Json = {}
        arguments, required = schema.get("properties", {}), schema.get("required", ())
        self.of_arguments = {name: self._type(each, name) for name, each in arguments.items()}
        self.defaults = {name: _default(each) for name, each in arguments.items() if name not in required}

    def _type(self, schema: Any, name: str) -> Any:
        if not isinstance(schema, dict):
            return Any
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            if name not in self.named:
                self.named[name] = Any  # where it refers to itself
                self.named[name] = self._type(self._definitions.get(name), name)
            return self.named[name]
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            return typing.Union[tuple(self._type(choice, name) for choice in choices)]  # noqa: UP007
        if schema.get("type") == "array":
            return list[self._type(schema.get("items"), name)]  # type: ignore[misc]
        if "properties" in schema:
            return self._model(schema, name)
        return _SCALARS.get(str(schema.get("type")), Any)

    def _model(self, schema: Json, name: str) -> Any:
        from pydantic import create_model

        fields: Json = {}
        for key, each in schema["properties"].items():
            fields[key] = (self._type(each, key), ... if key in schema.get("required", ()) else _default(each))
        return create_model(name, **fields)


def _convert(value: Any, hint: Any, pydantic: bool) -> Any:
    """Raises ValueError if the value doesn't fit. With a type that can't be checked, it passes as it is."""
    if hint in (str, str | None) and isinstance(value, int | float | list | dict):
        return json.dumps(value, ensure_ascii=False)
    if pydantic and not (isinstance(hint, type) and hint in _SCALARS.values()):
        from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

        with suppress(PydanticUserError, PydanticUndefinedAnnotation):
            return TypeAdapter(hint).validate_python(value)
    try:
        with suppress(msgspec.ValidationError):
            return msgspec.convert(value, hint)
        return msgspec.convert(value, hint, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    except (TypeError, NameError):  # such as a union of two classes, which only Pydantic can tell apart
        return value if pydantic else _convert(value, hint, True)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [_without_nulls(each) for each in value] if isinstance(value, list) else value


def _standard_types() -> Json:
    from datetime import date, datetime, time
    from decimal import Decimal
    from pathlib import Path
    from uuid import UUID

    return {each.__name__: each for each in (date, datetime, time, Decimal, Path, UUID)}


def _hint(parameter: inspect.Parameter, namespace: Json, fallback: Any) -> Any:
    with suppress(Exception):
        holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
        try:
            hint = typing.get_type_hints(holder, namespace, namespace, include_extras=True)["it"]
        except NameError:  # a function that is sent by itself has its imports in its body
            names = namespace if fallback is not Any else _standard_types() | namespace
            hint = typing.get_type_hints(holder, names, names, include_extras=True)["it"]
        if hint is not parameter.empty:
            return hint
    return fallback


def _takes_none(hint: Any) -> bool:
    inner = typing.get_args(hint)
    return (
        _takes_none(inner[0]) if typing.get_origin(hint) is typing.Annotated else type(None) in inner or None in inner
    )


def _value(parameter: inspect.Parameter, hint: Any, given: Json, pydantic: bool) -> Any:
    name, value = parameter.name, given.get(parameter.name)
    default = parameter.default
    if type(default).__name__ == "FieldInfo":
        hint = typing.Annotated[hint, *default.metadata] if default.metadata else hint
        default = parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
    if name not in given and default is not parameter.empty:
        return default
    if name not in given and not _takes_none(hint):
        raise ArgumentError(f"{name} is required.")
    try:
        return _convert(value, hint, pydantic)
    except ValueError as error:
        if value is None and default is not parameter.empty:
            return default
        with suppress(ValueError, TypeError):  # small models put a list or an object in a string
            return _convert(json.loads(value), hint, pydantic)  # type: ignore[arg-type]
        with suppress(ValueError):  # and write null for a field that they leave out
            return _convert(_without_nulls(value), hint, pydantic)
        raise ArgumentError(f"{name}: {error}") from None


def bind(
    function: Callable[..., Any], namespace: Json, given: Json, injected: Json, schema: SchemaTypes, pydantic: bool
) -> tuple[list[Any], Json]:
    """`injected` values go to the parameters of their names, whatever the model sent."""
    parameters = inspect.signature(function).parameters.values()
    named = {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    keywords = {name: value for name, value in given.items() if name not in named and name != "request_heartbeat"}
    if keywords and not any(each.kind is each.VAR_KEYWORD for each in parameters):
        known = ", ".join(name for name in named if name not in injected) or "none"
        raise ArgumentError(f"there is no argument {next(iter(keywords))}. The arguments are: {known}.")
    for name, each in named.items():
        if name in injected:
            keywords[name] = injected[name]
        elif given.get(name) is None and each.default is each.empty and schema.defaults.get(name, ...) is None:
            keywords[name] = None
        else:
            hint = _hint(each, namespace, schema.of_arguments.get(name, Any))
            values = schema.defaults | given if each.default is each.empty else given
            keywords[name] = _value(each, hint, values, pydantic)
    return [keywords.pop(name) for name, each in named.items() if each.kind is each.POSITIONAL_ONLY], keywords
