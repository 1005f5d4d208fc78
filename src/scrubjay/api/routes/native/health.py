"""Health, and the description of the API."""

import asyncio
from functools import lru_cache
from typing import Any, Literal, NotRequired, TypedDict

from scrubjay import __version__
from scrubjay.api.auth.origins import is_loopback
from scrubjay.api.routing import Call, Router
from scrubjay.domain.records import Json
from scrubjay.letta.encoded import Encoded, encoded

# Clients compare `version` with Letta's own to decide which features they can use.
API_VERSION = "0.16.8"

router = Router()


class HealthJson(TypedDict):
    """`version` is that of Letta's API. Only a client on the same machine is told the `pid`."""

    status: Literal["ok"]
    version: str
    scrubjay: str
    pid: NotRequired[int]


@router.get("/v1/health/", public=True)
async def health(call: Call) -> HealthJson:
    client, server = call.request.client, call.request.scope.get("server")
    # A connection from this machine to one of its own addresses comes from that address.
    is_local = client and (is_loopback(client.host) or (server and client.host == server[0]))
    shown: HealthJson = {"status": "ok", "version": API_VERSION, "scrubjay": __version__}
    if is_local:
        shown["pid"] = call.request.app.pid
    return shown


@router.get("/openapi.json", public=True)
async def retrieve_openapi(call: Call) -> Encoded[Json]:
    return await asyncio.shield(_description(call.request.app))


@lru_cache(maxsize=1)  # it is slow to make and needs no key, so all requests share one task
def _description(app: Any) -> asyncio.Task[Encoded[Json]]:
    def make() -> Encoded[Json]:
        from scrubjay.api.openapi.document import describe

        return encoded(describe(app.routes, __version__))

    return asyncio.create_task(asyncio.to_thread(make))
