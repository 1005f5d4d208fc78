"""Our errors as HTTP replies, in Letta's shapes."""

import math
from typing import Any

from starlette.responses import Response

from scrubjay.api.routing import json_response
from scrubjay.domain import errors

_STATUS: dict[type, int] = {
    errors.Malformed: 422,
    errors.Invalid: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.Gone: 410,
    errors.TooLarge: 413,
    errors.WrongMediaType: 415,
    errors.TooMany: 429,
    errors.NotSupported: 501,
    errors.Unavailable: 503,
    errors.ScrubjayError: 400,
}

_MODEL_FAILURES: dict[str, tuple[int, str]] = {
    "format": (400, "llm_bad_request"),
    "overflow": (400, "llm_bad_request"),
    "model_not_found": (400, "llm_bad_request"),
    "auth": (401, "llm_authentication"),
    "auth_permanent": (401, "llm_authentication"),
    "billing": (402, "llm_insufficient_credits"),
    "rate_limit": (429, "llm_rate_limit"),
    "empty": (502, "llm_empty_response"),
    "deadline": (504, "llm_timeout"),
    "refused": (400, "invalid_request"),
    "internal": (500, "internal_error"),
    "interrupted": (500, "internal_error"),
}

# The SDK repeats a request after a 409, 429 or 5xx unless it is told not to.
NO_RETRY = {"x-should-retry": "false"}


def failure_type(kind: str, provider_status: int | None) -> tuple[int, str]:
    """The HTTP status and Letta's error type for a failed model call or run."""
    if kind == "timeout" and provider_status in (408, 504):
        return 504, "llm_timeout"
    return _MODEL_FAILURES.get(kind, (502, "llm_error"))


def failure_response(kind: str, message: str, provider_status: int | None, **more: Any) -> Response:
    status, name = failure_type(kind, provider_status)
    return json_response({"error": {"type": name, "message": message, "detail": message}, **more}, status, NO_RETRY)


def error_response(error: errors.ScrubjayError) -> Response:
    if isinstance(error, errors.ModelError):
        return failure_response(error.kind, str(error), error.status)
    status = next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS)
    body: dict[str, Any] = {"detail": str(error)}
    headers = {}
    if isinstance(error, errors.Busy):
        body["run_id"] = error.run_id
    elif isinstance(error, errors.TooMany):
        headers["retry-after"] = str(math.ceil(error.retry_after))
    elif isinstance(error, errors.Unauthorized):
        headers["www-authenticate"] = "Bearer"
    elif status != 503:
        headers = NO_RETRY
    if isinstance(error, errors.ApprovalPending):
        body["detail"] = {"code": "PENDING_APPROVAL", "message": str(error), "pending_request_id": error.request_id}
    return json_response(body, status, headers)
