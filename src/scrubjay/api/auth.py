"""Who is calling, and whether they may."""

import hmac
from dataclasses import dataclass

from starlette.requests import Request

from scrubjay.api.routing import Route
from scrubjay.domain.errors import Unauthorized
from scrubjay.domain.records import DEFAULT_PROJECT


@dataclass(frozen=True, slots=True)
class Caller:
    name: str
    project: str = DEFAULT_PROJECT
    admin: bool = False
    read_only: bool = False


ADMIN = Caller("api", admin=True)
ANYONE = Caller("anonymous", read_only=True)


def presented_key(request: Request) -> str:
    scheme, _, key = (request.headers.get("authorization") or request.headers.get("x-bare-password", "")).partition(" ")
    return key.strip() if scheme.lower() in ("bearer", "password") else ""


class Gate:
    def __init__(self, key: str | None) -> None:
        self.key = key

    async def admit(self, request: Request, route: Route) -> Caller:
        if not self.key or hmac.compare_digest(presented_key(request).encode(), self.key.encode()):
            return ADMIN
        if route.public:
            return ANYONE
        raise Unauthorized("This server needs a key. Send it as `Authorization: Bearer KEY`.")
