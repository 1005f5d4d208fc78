"""Readiness and metrics."""

import asyncio
from typing import Annotated, Literal, TypedDict

from starlette.responses import Response

from scrubjay.api.auth.gate import METRICS_PATH
from scrubjay.api.responses import Content
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Unavailable
from scrubjay.domain.records import now
from scrubjay.store import maintenance, nodes, spending

router = Router()

_TIMEOUT_SECONDS = 3
_MAX_COST_SERIES = 1000


class ReadyJson(TypedDict):
    status: Literal["ready"]


@router.get("/v1/ready", public=True)
async def ready(call: Call) -> ReadyJson:
    """200 if this node can take requests, and 503 while its database is away. For load balancers."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await nodes.ping(call.store)
    except TimeoutError:
        raise Unavailable(f"The database didn't answer within {_TIMEOUT_SECONDS} s.") from None
    return {"status": "ready"}


@router.get(METRICS_PATH, admin=True)
async def metrics(call: Call) -> Annotated[Response, Content("text/plain", str)]:
    """In Prometheus's text format. Takes the admin key, or a named key with `metrics` rights."""
    today, spent = now().date(), []
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            gauges = {**await maintenance.load(call.store), "database_up": 1}
            spent = await spending.report(call.store, ("project", "model"), today, today, {}, _MAX_COST_SERIES)
    except (Unavailable, TimeoutError):
        gauges = {"database_up": 0}
    return Response(call.request.app.observer.metrics.render(gauges, spent), media_type="text/plain; version=0.0.4")
