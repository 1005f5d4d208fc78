"""Parts of a reply that are encoded ahead of it, because they appear in it several times."""

from typing import Generic, TypeVar, cast

from msgspec import Raw
from msgspec.json import encode

T = TypeVar("T")


class Encoded(Generic[T]):
    """The JSON of a T. At run time it is a `msgspec.Raw`, which can't carry a type."""


def encoded(value: T) -> Encoded[T]:
    return cast("Encoded[T]", Raw(encode(value)))
