"""Our errors as HTTP replies, in Letta's shapes."""

import math
from typing import Literal, TypedDict

from scrubjay.api.failures import Failure, failure_in
from scrubjay.api.responses import JsonResponse
from scrubjay.domain import errors
from scrubjay.domain.budgets import Limit, OverBudget
from scrubjay.domain.records import now
from scrubjay.domain.runs import RunError
from scrubjay.letta.failures import failure_type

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

# The SDK repeats a request after a 409, 429 or 5xx unless it is told not to.
NO_RETRY = {"x-should-retry": "false"}


class FailureJson(TypedDict):
    type: str
    message: str
    detail: str


class ApprovalPendingJson(TypedDict):
    code: Literal["PENDING_APPROVAL"]
    message: str
    pending_request_id: str


class ErrorJson(TypedDict, total=False):
    """A failed model call or run has `error`. Any other failure names its cause in `detail`."""

    error: FailureJson
    detail: str | ApprovalPendingJson
    run_id: str
    budget: Limit


class ErrorResponse(JsonResponse[ErrorJson]):
    pass


def failure_response(
    kind: str, message: str, provider_status: int | None, more: ErrorJson | None = None
) -> ErrorResponse:
    status, name = failure_type(kind, provider_status)
    body: ErrorJson = {"error": {"type": name, "message": message, "detail": message}}
    return ErrorResponse(body | more if more else body, status, NO_RETRY)


def run_failure_response(error: RunError, run_id: str) -> ErrorResponse:
    if error.budget:
        return _over_budget(OverBudget(error.budget), {"run_id": run_id})
    return failure_response(error.kind, error.message, error.status, {"run_id": run_id})


def _over_budget(error: OverBudget, more: ErrorJson) -> ErrorResponse:
    response = failure_response("budget", str(error), None, {"detail": str(error), "budget": error.limit, **more})
    response.headers["retry-after"] = str(max(0, math.ceil((error.limit.resets_at - now()).total_seconds())))
    return response


def error_response(error: errors.ScrubjayError) -> ErrorResponse:
    if isinstance(error, OverBudget):
        return _over_budget(error, {})
    if isinstance(error, errors.ModelError):
        return failure_response(error.kind, str(error), error.status)
    status = next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS)
    body: ErrorJson = {"detail": str(error)}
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
    return ErrorResponse(body, status, headers)


def failure_of(error: errors.ScrubjayError) -> Failure:
    """For a stream, which has sent its status already."""
    return failure_in(error_response(error))


def failure_of_run(error: RunError) -> Failure:
    failure = failure_in(run_failure_response(error, ""))
    del failure.extra["run_id"]
    return failure
