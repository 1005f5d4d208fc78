"""An identity stands for one of an application's users or organisations, and names its agents and blocks."""

from typing import Literal

from scrubjay.domain.records import Json, Record, Value

IdentityType = Literal["org", "user", "other"]


class Property(Value, frozen=True):
    key: str
    value: str | int | float | bool | Json
    type: Literal["string", "number", "boolean", "json"]


class Identity(Record, kw_only=True, frozen=True):
    identifier_key: str  # the application's own name for it
    name: str
    identity_type: IdentityType
    project_id: str | None = None  # a label of the client's
    properties: tuple[Property, ...] = ()
