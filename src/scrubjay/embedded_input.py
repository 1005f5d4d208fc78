"""Checks the arguments of the Python API, so that a wrong one gets an error that names it."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from scrubjay.config.validation import BadKey, decode
from scrubjay.domain.attachments import unread_file
from scrubjay.domain.blank_names import is_blank
from scrubjay.domain.deliveries import check_delivery
from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.messages import Text
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Delivery
from scrubjay.domain.text import clean
from scrubjay.tools.function_tools import function_tool
from scrubjay.tools.runnable import RunnableTool

T = TypeVar("T")


def as_flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise Invalid(f"{what} is True or False, not {value!r}.")
    return value


def converted(given: Json, shape: type[T], what: str) -> T:
    try:
        return msgspec.convert(given, shape)
    except msgspec.ValidationError as error:
        raise Invalid(f"Invalid {what}: {error}") from None


def as_text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise Invalid(f"{what} must be a string, not {type(value).__name__}.")
    return clean(value)


def as_name(value: object, what: str) -> str:
    if not (name := as_text(value, what)) or is_blank(name):
        raise Invalid(f"{what} is empty.")
    return name


def as_path(value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise Invalid(f"`file` must be a path, not {type(value).__name__}.")
    return Path(os.path.expanduser(os.fsdecode(value)))


def as_file_part(given: object, max_bytes: int) -> Text:
    match given:
        case (str(name), bytes(data)):
            return unread_file(data, name)
        case str() | os.PathLike():
            try:
                with (path := as_path(given)).open("rb") as file:
                    return unread_file(file.read(max_bytes + 1), path.name)
            except OSError as error:
                raise Invalid(f"{given} can't be read: {error.strerror}.") from None
    raise Invalid(f"Each of `files` is a path, or a pair of a name and bytes, not {type(given).__name__}.")


def as_tool(function: Callable[..., Any], name: str | None = None, *, idempotent: bool = False) -> RunnableTool:
    if not callable(function) or inspect.isasyncgenfunction(function):
        raise Invalid(f"A tool is a function that returns its result, not {function!r}.")
    try:
        return function_tool(function, name, idempotent=idempotent)
    except ScrubjayError:
        raise
    except Exception as error:  # its annotations are evaluated, and may be of types that JSON can't hold
        raise Invalid(f"The parameters of {function!r} can't be described to a model: {error}") from error


def as_delivery(delivery: Delivery | None) -> Delivery | None:
    """A Struct takes any values, and a run that was stored with wrong ones could never be read again."""
    if delivery is None:
        return None
    try:
        checked: Delivery = decode(msgspec.to_builtins(delivery), Delivery, ("delivery",))
    except BadKey as error:
        raise Invalid(str(error)) from None
    check_delivery(checked)
    return checked
