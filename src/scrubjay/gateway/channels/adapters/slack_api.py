"""Turns the failures of Slack's Web API into the gateway's own."""

from collections.abc import Awaitable
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackRequestError

from scrubjay.gateway.channels import adapter
from scrubjay.gateway.channels.adapter import SendError

_RATE_LIMITS = ("ratelimited", "rate_limited")
_OUTAGES = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")


async def call(request: Awaitable[Any]) -> Any:
    try:
        return await request
    except SlackApiError as error:
        response = error.response  # aiohttp's own, if the body was not JSON
        status = getattr(response, "status_code", None) or response.status
        data = getattr(response, "data", None)
        data = data if isinstance(data, dict) else {}
        code = str(data.get("error", status))
        wait = adapter.parse_retry_after(response.headers.get("Retry-After"))
        kind = "limited" if code in _RATE_LIMITS else "failed" if code in _OUTAGES else adapter.failure_for(status)
        advice = f" The app needs the scope {data['needed']}." if "needed" in data else ""
        raise SendError(kind, f"Slack answered {code}.{advice}", wait) from None
    except SlackRequestError:
        raise SendError("failed", "Slack did not take the upload.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise adapter.network_error("Slack", error) from None
