"""Identifies the caller of a request, and checks its right to the route.

A named key or token is looked up for each request, so revoking one takes effect at once on every node.
"""

import hmac
import re
from dataclasses import replace

from starlette.requests import Request

from scrubjay.api.auth.access_tokens.permissions import check_request
from scrubjay.api.auth.credentials import check_live, live_token, presented_key
from scrubjay.api.auth.local.admin_keys import KEY_FILE, LocalKeys
from scrubjay.api.auth.local.peers import Processes
from scrubjay.api.auth.local.sign_ins import SignIns
from scrubjay.api.auth.tool_tokens import check_tool_request
from scrubjay.api.caller import ANONYMOUS, Caller
from scrubjay.api.routing import Route
from scrubjay.domain.errors import Forbidden, Malformed, TooMany, Unauthorized
from scrubjay.domain.keys import KEY_PREFIX, NAME_PATTERN, TOKEN_PREFIX, ApiKey, digest_of, seal_of
from scrubjay.domain.records import DEFAULT_PROJECT
from scrubjay.store import keys
from scrubjay.store.rate_limits import Rates
from scrubjay.store.sql import Store
from scrubjay.tools.call_tokens import CALL_TOKEN_PREFIX, CallTokens

METRICS_PATH = "/metrics"

_PROXY_HEADERS = frozenset(
    (b"forwarded", b"x-forwarded-for", b"x-forwarded-host", b"x-forwarded-proto", b"x-real-ip", b"via")
)
_NOT_THE_OWNER = (
    "Without a key, this server answers only programs that its own OS user or root runs on its machine, and not tool "
    f"code or a proxy. Send the content of {KEY_FILE} in its home folder as `Authorization: Bearer KEY` (for commands, "
    "as SCRUBJAY_API_KEY), or run `scrubjay console` to sign a browser in."
)


def _admin(request: Request, key: str = "") -> Caller:
    project = request.headers.get("x-scrubjay-project", DEFAULT_PROJECT)
    if not re.search(NAME_PATTERN, project):
        raise Malformed("X-Scrubjay-Project is 1 to 64 of a-z, 0-9, _ and -.")
    return Caller("api", project, admin=True, admin_key=key)


def _check_rights(key: ApiKey, route: Route) -> None:
    if key.rights == "metrics":
        if route.path != METRICS_PATH:
            raise Forbidden(f"This key may only read {METRICS_PATH}.")
    elif route.admin:
        raise Forbidden("This needs the admin key, which is the server's SCRUBJAY_API_KEY.")
    elif key.rights == "read" and route.method != "GET" and not route.reads:
        raise Forbidden("This key is read-only.")


class Gate:
    def __init__(
        self, key: str | None, local_keys: LocalKeys, sign_ins: SignIns, call_tokens: CallTokens, store: Store
    ) -> None:
        self.key, self.local_keys, self._store, self._rates = key, local_keys, store, Rates(store.db)
        self.sign_ins = sign_ins
        self._admin_keys = [each.encode() for each in (key, local_keys.session, local_keys.persistent) if each]
        self._token_issuers = [key] if key else ["", local_keys.persistent or ""]  # "" is the owner, who needs no key
        self._call_tokens, self._processes = call_tokens, Processes()

    async def admit(self, request: Request, route: Route) -> Caller:
        secret = presented_key(request)
        if secret and any(hmac.compare_digest(secret.encode(), key) for key in self._admin_keys):
            return _admin(request, (self.key or "") if secret == self.local_keys.session else secret)
        if sign_in := self.sign_ins.file_of(secret):
            return replace(_admin(request, self.key or ""), sign_in=sign_in)
        # Keys and tokens stay confined even when the server's own user sends them.
        if secret.startswith(TOKEN_PREFIX):
            return await self._admit_access_token(secret, request, route)
        if secret.startswith(KEY_PREFIX) and not route.public:
            return await self._admit_key(secret, request, route)
        if route.public:
            return ANONYMOUS
        if secret.startswith(CALL_TOKEN_PREFIX):
            return await self._admit_tool_token(secret, request, route)
        if not self.key:
            if await self._is_owner(request):
                return _admin(request)
            raise Unauthorized(_NOT_THE_OWNER)
        if secret:
            raise Unauthorized("This server doesn't know that key.")
        raise Unauthorized("This server needs a key. Send it as `Authorization: Bearer KEY`.")

    async def _is_owner(self, request: Request) -> bool:
        peer = request.scope.get("state", {}).get("peer")
        relayed = any(name in _PROXY_HEADERS for name, _ in request.scope["headers"])
        return bool(peer) and not relayed and await peer.is_trusted(self._processes)

    async def _admit_tool_token(self, secret: str, request: Request, route: Route) -> Caller:
        if claims := self._call_tokens.claims(secret):
            await check_tool_request(claims, request, route, self._store.within(claims.project))
            if self._call_tokens.claims(secret):  # the body may have been held back until the call had ended
                name = claims.run_id or claims.agent_id
                return Caller(name, claims.project, scope=claims.scope, agent_id=claims.agent_id)
        raise Unauthorized("A tool's token works only during its call, on the server that runs the tool.")

    async def _admit_key(self, secret: str, request: Request, route: Route) -> Caller:
        key = await keys.key_with(self._store, digest_of(secret))
        if key is None:
            raise Unauthorized("This server doesn't know that key.")
        await self._count_use(key)
        _check_rights(key, route)
        if request.headers.get("x-scrubjay-project", key.project) != key.project:
            raise Forbidden(f"This key is confined to the project {key.project}.")
        return Caller(key.name, key.project, read_only=key.rights != "full", key_id=key.id, has_budget=bool(key.budget))

    async def _admit_access_token(self, secret: str, request: Request, route: Route) -> Caller:
        token, key = await live_token(self._store, digest_of(secret))
        if key:
            await self._count_use(key)
        elif token.admin_seal not in [seal_of(secret, each) for each in self._token_issuers]:
            raise Unauthorized("This access token ended when the admin key changed.")
        await check_request(token, request, route, self._store.within(token.project))
        return Caller(token.id, token.project, token=token, has_budget=bool(key and key.budget))

    async def _count_use(self, key: ApiKey) -> None:
        check_live(key)
        if key.rate_limit and not await self._rates.spend(key.id, key.rate_limit):
            raise TooMany(f"This key may make {key.rate_limit} requests a minute.", 60 / key.rate_limit)
