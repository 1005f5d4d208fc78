"""The return types of handlers that send something other than JSON with status 200, and types that many share."""

from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar

import msgspec
from starlette.responses import Response

T = TypeVar("T")
JSON = "application/json"


@dataclass(frozen=True)
class Content:
    """Says what a reply holds when other code made its bytes, as in `Annotated[Response, Content("text/html")]`."""

    media_type: str | None = None  # None: it has no body
    shape: Any = bytes
    status: int = 200


@dataclass(frozen=True)
class Form:
    """A multipart body: a `file`, and the fields of a Struct."""

    fields: type[msgspec.Struct] = msgspec.Struct
    needs_file: bool = True


class JsonResponse(Response, Generic[T]):
    def __init__(self, data: T, status: int = 200, headers: dict[str, str] | None = None) -> None:
        super().__init__(msgspec.json.encode(data), status, headers, JSON)


class NoContent(Response):
    def __init__(self) -> None:
        super().__init__(status_code=204)


class EmptyJson(TypedDict):
    pass


class NoticeJson(TypedDict):
    message: str


class SuccessJson(TypedDict):
    success: bool
