"""Failures in OpenAI's shape."""

from typing import NotRequired, TypedDict, cast

from scrubjay.api.failures import Failure
from scrubjay.api.responses import JsonResponse
from scrubjay.domain.records import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 404: "not_found_error", 429: "rate_limit_error"}
_CODES = {401: "invalid_api_key", 413: "request_too_large", 429: "rate_limit_exceeded"}


class ErrorDetailsJson(TypedDict):
    message: str
    type: str
    param: str | None
    code: str | None


class ErrorJson(TypedDict):
    error: ErrorDetailsJson
    run_id: NotRequired[str]
    pending_request_id: NotRequired[str]
    budget: NotRequired[Json]


def error_json(failure: Failure) -> ErrorDetailsJson:
    status = failure.status
    kind = failure.code or _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"message": failure.message, "type": kind, "param": None, "code": failure.code or _CODES.get(status)}


def error_reply(failure: Failure) -> JsonResponse[ErrorJson]:
    return JsonResponse(
        cast(ErrorJson, {"error": error_json(failure), **failure.extra}), failure.status, failure.headers
    )


def error_shape(failure: Failure) -> JsonResponse[ErrorJson]:
    """OpenAI answers malformed input with 400, where the routes under `/v1` say 422."""
    return error_reply(failure._replace(status=400) if failure.status == 422 else failure)
