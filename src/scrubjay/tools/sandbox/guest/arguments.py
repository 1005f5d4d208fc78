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


class SchemaTypes:
    """Pydantic models for an `args_json_schema`. The SDK sends a function's source without the classes it uses."""

    def __init__(self, schema: Json) -> None:
        self._definitions = schema.get("$defs", {})
        self.named: Json = {}
        self.of_arguments = {name: self._type(each, name) for name, each in schema.get("properties", {}).items()}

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
            default = each.get("default") if isinstance(each, dict) else None
            fields[key] = (self._type(each, key), ... if key in schema.get("required", ()) else default)
        return create_model(name, **fields)


def _convert(value: Any, hint: Any, pydantic: bool) -> Any:
    """Raises ValueError if the value doesn't fit. With a type that can't be checked, it passes as it is."""
    if hint is str and isinstance(value, int | float | list | dict):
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
    except (TypeError, NameError):
        return value


def _hint(parameter: inspect.Parameter, namespace: Json, fallback: Any) -> Any:
    with suppress(Exception):
        holder = type("Holder", (), {"__annotations__": {"it": parameter.annotation}})
        hint = typing.get_type_hints(holder, namespace, namespace, include_extras=True)["it"]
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
        raise ArgumentError(f"{name}: {error}") from None


def bind(
    function: Callable[..., Any], namespace: Json, given: Json, injected: Json, fallbacks: Json, pydantic: bool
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
        else:
            keywords[name] = _value(each, _hint(each, namespace, fallbacks.get(name, Any)), given, pydantic)
    return [keywords.pop(name) for name, each in named.items() if each.kind is each.POSITIONAL_ONLY], keywords
