"""Inbound webhooks. They have a token of their own, which opens nothing else."""

import re
from http import HTTPStatus
from typing import Annotated, TypedDict, TypeVar

from scrubjay.api.responses import JsonResponse
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.text import parse_json
from scrubjay.gateway.webhooks import MAX_BODY, Task, Wake

T = TypeVar("T")

router = Router()


class WebhookRunJson(TypedDict):
    ok: bool
    run_id: str | None


async def _authorized_body(call: Call, shape: type[T]) -> T:
    """The body is read only after the token is checked. Its keys may be in camelCase too."""
    request = call.request
    if "token" in request.query_params:
        raise Invalid("Send the token as `Authorization: Bearer TOKEN`. A URL ends up in logs.")
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    client = request.client.host if request.client else ""
    call.node.webhooks.admit(client, token.strip() if scheme.lower() == "bearer" else "")
    try:
        body = convert(parse_json(await request.body()), dict)
        return convert({re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): value for key, value in body.items()}, shape)
    except Malformed as error:
        raise Invalid(str(error)) from None


@router.post("/hooks/wake", public=True, max_body=MAX_BODY, takes=Wake, name="wake_agent_at_root")
@router.post("/v1/hooks/wake", public=True, max_body=MAX_BODY, takes=Wake)
async def wake_agent(call: Call) -> WebhookRunJson:
    """Puts `{text, mode, agent_id}` to an agent's main session as an event."""
    event = await _authorized_body(call, Wake)
    run = await call.node.webhooks.wake(event, call.request.headers.get("idempotency-key"))
    return {"ok": True, "run_id": run.id if run else None}


@router.post("/hooks/agent", public=True, max_body=MAX_BODY, takes=Task, name="start_agent_at_root")
@router.post("/v1/hooks/agent", public=True, max_body=MAX_BODY, takes=Task)
async def start_agent(call: Call) -> Annotated[JsonResponse[WebhookRunJson], HTTPStatus.ACCEPTED]:
    """Starts an isolated run on `{message, name, agent_id, model, thinking, timeout_seconds, deliver, channel, to}`."""
    task = await _authorized_body(call, Task)
    run = await call.node.webhooks.start(task, call.request.headers.get("idempotency-key"))
    return JsonResponse({"ok": True, "run_id": run.id}, 202)
