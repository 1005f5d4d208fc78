"""Health, and the description of the API."""

import asyncio
from functools import lru_cache
from typing import Any

from scrubjay import __version__
from scrubjay.api.auth.origins import is_loopback
from scrubjay.api.openapi import describe
from scrubjay.api.routing import Call, Router
from scrubjay.domain.records import Json

# Clients compare `version` with Letta's own to decide which features they can use.
API_VERSION = "0.16.8"

router = Router()


@router.get("/v1/health/", public=True)
async def health(call: Call) -> Json:
    client, server = call.request.client, call.request.scope.get("server")
    # A connection from this machine to one of its own addresses comes from that address.
    is_local = client and (is_loopback(client.host) or (server and client.host == server[0]))
    local = {"pid": call.request.app.pid} if is_local else {}
    return {"status": "ok", "version": API_VERSION, "scrubjay": __version__, **local}


@router.get("/openapi.json", public=True)
async def openapi(call: Call) -> Json:
    return await asyncio.to_thread(_description, call.request.app)


@lru_cache(maxsize=1)  # it takes tens of milliseconds, and needs no key
def _description(app: Any) -> Json:
    return describe(app.routes, __version__)
