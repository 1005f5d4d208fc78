"""Limits on what clients send, shared by bodies and queries."""

from typing import Annotated, Any

from msgspec import Meta, Struct

# Short enough for a PostgreSQL index entry in any script.
Name = Annotated[str, Meta(min_length=1, max_length=500)]
Names = Annotated[tuple[Name, ...], Meta(max_length=500)]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]


def given(body: Struct, *names: str) -> dict[str, Any]:
    """The named fields, or all, that the client set. As in Letta, null changes nothing."""
    return {name: value for name in names or body.__struct_fields__ if (value := getattr(body, name)) is not None}
