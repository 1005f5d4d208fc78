"""Letta's HTTP status and error type for each kind of failed run."""

_MODEL_FAILURES: dict[str, tuple[int, str]] = {
    "format": (400, "llm_bad_request"),
    "overflow": (400, "llm_bad_request"),
    "model_not_found": (400, "llm_bad_request"),
    "auth": (401, "llm_authentication"),
    "auth_permanent": (401, "llm_authentication"),
    "billing": (402, "llm_insufficient_credits"),
    "budget": (402, "budget_exceeded"),
    "rate_limit": (429, "llm_rate_limit"),
    "empty": (502, "llm_empty_response"),
    "deadline": (504, "llm_timeout"),
    "refused": (400, "invalid_request"),
    "internal": (500, "internal_error"),
    "interrupted": (500, "internal_error"),
}


def failure_type(kind: str, provider_status: int | None) -> tuple[int, str]:
    """The HTTP status and Letta's error type for a failed model call or run."""
    if kind in ("timeout", "server_error") and provider_status in (408, 504):
        return 504, "llm_timeout"
    return _MODEL_FAILURES.get(kind, (502, "llm_error"))
