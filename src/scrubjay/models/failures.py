"""Sorts a provider's errors into the classes that decide between retrying, falling back and giving up."""

import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from scrubjay.domain.errors import FailureKind, Malformed, ModelError
from scrubjay.domain.log_context import current_mask
from scrubjay.domain.masking import SecretMask
from scrubjay.domain.text import parse_json

_MAX_REASON = 600

_OVERFLOW = re.compile(
    r"context.length.exceeded|maximum context length|context (window|size|length|limit)|prompt is too long"
    r"|input is too long|exceeds the maximum number of tokens|maximum (model|prompt) length|exceed_context_size"
    r"|exceeded model token limit|truncate prompt with n_keep|reduce the length of the messages",
    re.IGNORECASE,
)
_OVER_ALLOWANCE = re.compile(r"request too large for", re.IGNORECASE)  # than a minute's tokens, so waiting can't help
_BILLING = re.compile(
    r"insufficient.(quota|credit|balance|funds)|credit balance|billing_(error|hard)|API usage limits", re.IGNORECASE
)
_REVOKED = re.compile(r"revoked|deactivated|key (has been|was|is) (disabled|deleted)", re.IGNORECASE)
_BAD_KEY = re.compile(r"api.key.(not valid|invalid)|invalid.(x-)?api.key|authentication_error", re.IGNORECASE)
_RATE = re.compile(r"rate.limit|overloaded|quota|resource.exhausted|too many requests", re.IGNORECASE)
_NO_MODEL = re.compile(r"model.not.found|model\b.{0,120}(not found|not exist)|(invalid|not a valid) model", re.I)
_CONTENT = re.compile(r"invalid_(request|prompt)|'code': '\w*image")  # in a stream, where no status tells
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,8}(?:\.\d+)?)s")  # Gemini's stand-in for Retry-After
_SERVER = re.compile(r"server_error|api_error", re.IGNORECASE)
_TIMEOUT = re.compile(r"timeout|timed out", re.IGNORECASE)


def classify(status: int | None, text: str) -> FailureKind:
    """The status decides, except where providers use one status for several causes. None: an error in a stream."""
    if status == 402 or _BILLING.search(text):
        return "billing"
    if status in (401, 403):
        return "auth_permanent" if _REVOKED.search(text) else "auth"
    if status in (429, 529):
        return "format" if _OVER_ALLOWANCE.search(text) else "rate_limit"
    if _OVERFLOW.search(text):
        return "overflow"
    if status == 404 or _NO_MODEL.search(text):
        return "model_not_found"
    if _BAD_KEY.search(text):
        return "auth"
    if status in (400, 413, 415, 422) or (status is None and _CONTENT.search(text)):
        return "format"
    if _RATE.search(text):
        return "rate_limit"
    if status == 408 or (status is None and _TIMEOUT.search(text)):
        return "timeout"
    if (status or 0) >= 500 or (status is None and _SERVER.search(text)):
        return "server_error"
    return "unknown"


def may_blame_prompt(error: ModelError) -> bool:
    """Servers also refuse content with a 500 (llama.cpp), a 404 (OpenRouter) or a 403 (moderation and firewalls)."""
    return error.kind in ("format", "overflow", "server_error", "unknown") or error.status in (403, 404)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Seconds to wait, from `retry-after-ms` or from `Retry-After` in either of its forms."""
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * scale) < 1e9:
                return seconds
    if "retry-after" not in headers:
        return None
    from email.utils import mktime_tz, parsedate_tz

    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers["retry-after"]):
            return max(0.0, mktime_tz(date) - time.time())
    return None


def _details(error: Any) -> str:
    """What the message leaves out: the field that OpenAI means, or what the provider behind OpenRouter said."""
    match error:
        case {"metadata": {"raw": str(raw)}}:
            return f": {raw}"
        case {"param": str(field), "message": str(message)} if field not in message:
            return f" ({field})"
    return ""


def reported_error(body: Any, status: int | None = None, wait: float | None = None) -> ModelError:
    """The error in a decoded body or stream event."""
    error = body[0] if isinstance(body, list) and body else body  # Gemini wraps it in a list
    if isinstance(error, dict):
        error = error.get("error") or error.get("detail") or error
    message = error.get("message") or error if isinstance(error, dict) else error
    if status is None and isinstance(error, dict) and isinstance(error.get("code"), int):
        status = error["code"]
    reason = " ".join(f"{message}{_details(error)}".split()) or "no reason given"
    prefix, text = f"HTTP {status}: " if status else "", str(error)[:8000]
    if wait is None and (delay := _RETRY_DELAY.search(text)):
        wait = float(delay[1])
    return ModelError(classify(status, text), prefix + reason, status=status, retry_after=wait)


def declined() -> ModelError:
    return ModelError("format", "the provider declined to answer this content")


def http_error(status: int, headers: Mapping[str, str], raw: bytes) -> ModelError:
    try:
        body = parse_json(raw)
    except Malformed:
        body = raw.decode(errors="replace").replace("\x00", "")
    return reported_error(body, status, retry_after(headers))


def without_secrets(error: ModelError, secrets: tuple[str, ...]) -> ModelError:
    """Providers quote a wrong key back, whole or with its middle starred out."""
    text = current_mask.get()(SecretMask(("key", secret) for secret in secrets)(str(error), "[key]"))
    text = re.sub(r"[\w-]+\*{4,}[\w-]*", "[key]", text[:_MAX_REASON])
    return ModelError(error.kind, text, status=error.status, retry_after=error.retry_after)
