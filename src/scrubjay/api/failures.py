"""A failed request in no protocol's shape, for the routes that give their errors a shape of their own."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec
from starlette.responses import Response

from scrubjay.domain.records import Json


class Failure(NamedTuple):
    status: int
    message: str
    code: str | None  # such as budget_exceeded, llm_rate_limit or pending_approval
    headers: dict[str, str]
    extra: Json  # such as run_id and budget


ErrorShape = Callable[[Failure], Response]


class ShapedResponse(Response):
    """A reply that a protocol's own library has made. If it is an error, it has the right shape already."""


def failure_in(response: Response) -> Failure:
    """What one of the replies of `errors.py` says."""
    body = msgspec.json.decode(response.body)
    detail, error = body.pop("detail", ""), body.pop("error", None)
    headers = {name: value for name, value in response.headers.items() if not name.startswith("content-")}
    if error:
        message, code = error["message"], error["type"]
    elif isinstance(detail, dict):
        message, code = detail.pop("message"), detail.pop("code").lower()
        body |= detail
    else:
        message, code = detail, None
    return Failure(response.status_code, message, code, headers, body)
