"""Turns plain data into Structs, and says exactly which key is at fault when it can't."""

import difflib
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from scrubjay.config.toml_lines import KeyPath

DecodeHook = Callable[[type, Any], Any]


class BadKey(Exception):
    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(f"{dotted(path)}: {problem}")
        self.path, self.problem = path, problem


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def unknown(noun: str, word: str, known: Collection[str]) -> str:
    nearest = difflib.get_close_matches(word.lower(), known, n=1, cutoff=0)
    return f"unknown {noun}." + (f" The nearest known {noun} is {nearest[0]!r}." if nearest else "")


def decode(value: Any, kind: Any, path: KeyPath = (), hook: DecodeHook | None = None) -> Any:
    """Children are checked before their parent, so the error names the innermost key. No Struct takes unknown keys.

    A choice that is written in other letter case is put right in `value` itself.
    """
    for key, child_kind in _children(value, kind, path):
        if isinstance(value[key], str) and (choices := _choices(child_kind)):
            value[key] = _choose(value[key], choices, (*path, key))
        decode(value[key], child_kind, (*path, key), hook)
    try:
        return msgspec.convert(value, kind, dec_hook=hook)
    except msgspec.ValidationError as error:
        problem = re.sub(r" \| null|^Object | - at `\$`$", "", str(error)).replace("object", "table").rstrip(".")
        raise BadKey(path, f"{problem}.") from error


@cache
def _options(kind: Any) -> list[Any]:
    if get_origin(kind) is Annotated:
        return _options(get_args(kind)[0])
    if get_origin(kind) in (Union, UnionType):
        return [option for member in get_args(kind) for option in _options(member)]
    return [] if kind is NoneType else [kind]


@cache
def _choices(kind: Any) -> list[str]:
    """The words that it can be, if it takes no other text."""
    options = _options(kind)
    if not all(get_origin(option) is Literal for option in options):
        return []
    return [word for option in options for word in get_args(option) if isinstance(word, str)]


def _choose(word: str, choices: list[str], path: KeyPath) -> str:
    for choice in choices:
        if choice.lower() == word.lower():
            return choice
    raise BadKey(path, f"{word[:64]!r} is not one of: {', '.join(choices)}.")


def _children(value: Any, kind: Any, path: KeyPath) -> Iterator[tuple[Any, Any]]:
    for option in _options(kind):
        origin, args = get_origin(option), get_args(option)
        if isinstance(value, list) and origin and (len(args) == 1 or args[1:] == (...,)):
            yield from ((index, args[0]) for index in range(len(value)))
        elif isinstance(value, dict) and origin in (dict, Mapping):
            yield from ((key, args[1]) for key in value)
        elif isinstance(value, dict) and isinstance(option, type) and issubclass(option, msgspec.Struct):
            yield from _fields(value, option, path)


@cache
def _field_kinds(struct: type[msgspec.Struct]) -> Mapping[str, Any]:
    tag_field = struct.__struct_config__.tag_field
    kinds = {field.encode_name: field.type for field in msgspec.structs.fields(struct)}
    return kinds | {tag_field: Any} if tag_field else kinds


def _fields(value: dict[str, Any], struct: type[msgspec.Struct], path: KeyPath) -> Iterator[tuple[str, Any]]:
    kinds, config = _field_kinds(struct), struct.__struct_config__
    if config.tag_field and value.get(config.tag_field) != config.tag:
        return
    for key in value:
        if key not in kinds:
            raise BadKey((*path, key), unknown("key", key, kinds))
        yield key, kinds[key]
