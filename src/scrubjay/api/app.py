"""The ASGI application: checks a request, finds its route, and turns every failure into a reply."""

import logging
import os
import time

from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from scrubjay.api.audience import audience_of, check_ids
from scrubjay.api.auth.access_tokens.response_filter import filtered_response
from scrubjay.api.auth.gate import Gate
from scrubjay.api.auth.local.admin_keys import LocalKeys, new_session_key
from scrubjay.api.auth.local.sign_ins import SignIns
from scrubjay.api.auth.origins import TokenCors, check_origin, has_token
from scrubjay.api.errors import NO_RETRY, ErrorResponse, error_response
from scrubjay.api.failures import ErrorShape, ShapedResponse, failure_in
from scrubjay.api.request import LimitedRequest
from scrubjay.api.route_tree import RouteTree
from scrubjay.api.routes.ag_ui import routers as ag_ui
from scrubjay.api.routes.ai_sdk import routers as ai_sdk
from scrubjay.api.routes.letta import routers as letta
from scrubjay.api.routes.mcp import routers as mcp
from scrubjay.api.routes.native import routers as native
from scrubjay.api.routes.openai import routers as openai
from scrubjay.api.routing import Call, Route
from scrubjay.api.telemetry.observer import Observer
from scrubjay.config.telemetry import TelemetrySettings
from scrubjay.domain.errors import NotFound, ScrubjayError
from scrubjay.runtime import Node

log = logging.getLogger(__name__)


def all_routes() -> list[Route]:
    protocols = (letta, native, openai, mcp, ai_sdk, ag_ui)
    return [route for protocol in protocols for router in protocol.ROUTERS for route in router.routes]


class App:
    def __init__(self, node: Node, gate: Gate, observer: Observer, pid: int) -> None:
        """`pid` is the process to signal to stop the server: with workers, their parent."""
        self.node, self.gate, self.observer, self.pid = node, gate, observer, pid
        self.routes = all_routes()
        self._tree = RouteTree(self.routes)
        # For a path that has no route, by its first segment. Several protocols share `v1`.
        self._error_shapes = {root: r.error_shape for r in self.routes if (root := r.path.split("/")[1]) != "v1"}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        scope["app"], started = self, time.perf_counter()
        try:
            response = await self._answer(LimitedRequest(scope, receive))
        except ScrubjayError as error:
            response = error_response(error)
        except ClientDisconnect:
            return
        except Exception:
            log.exception("%s %s failed", scope["method"], scope["route"].path if "route" in scope else "?")
            response = ErrorResponse({"detail": "Internal error. The server's log has the cause."}, 500, NO_RETRY)
        if (
            response.status_code >= 400
            and not isinstance(response, ShapedResponse)
            and (shape := self._error_shape(scope))
        ):
            response = shape(failure_in(response))
        seconds = time.perf_counter() - started
        self.observer.request(scope.get("route"), scope.get("caller"), response.status_code, seconds)
        await response(scope, receive, send)

    def _error_shape(self, scope: Scope) -> ErrorShape | None:
        route = scope.get("route") or self._tree.match(scope["method"], scope["raw_path"].decode("latin-1"))[0]
        return route.error_shape if route else self._error_shapes.get(scope["path"].strip("/").partition("/")[0])

    async def _answer(self, request: LimitedRequest) -> Response:
        node, scope = self.node, request.scope
        if not has_token(request):
            check_origin(request.headers, node.settings, keyed=bool(self.gate.key))
        route, scope["path_params"], allowed = self._tree.match(request.method, scope["raw_path"].decode("latin-1"))
        if route is None:
            if allowed:
                return ErrorResponse({"detail": "Method Not Allowed"}, 405, {"allow": ", ".join(sorted(set(allowed)))})
            raise NotFound(f"There is no route {request.method} {scope['path']!r}. /openapi.json lists them all.")
        scope["route"] = route
        request.allow_body(route.max_body or node.settings.max_body_bytes)
        caller = scope["caller"] = await self.gate.admit(request, route)
        store = await node.project(caller.project)
        call = Call(request, node, caller, store, await audience_of(request, route, caller))
        await check_ids(call, route)
        return await (filtered_response(route, call, caller.token) if caller.token else route.answer(call))


def create_app(
    node: Node,
    key: str | None,
    observer: Observer | None = None,
    pid: int | None = None,
    local_keys: LocalKeys | None = None,
) -> ASGIApp:
    local_keys = local_keys or LocalKeys(new_session_key())
    gate = Gate(key, local_keys, SignIns(node.home, local_keys.session), node.toolbox.call_tokens, node.store)
    observer = observer or Observer(TelemetrySettings(), None)
    app: ASGIApp = App(node, gate, observer, pid or os.getpid())
    if origins := node.settings.allowed_origins:
        from starlette.middleware.cors import CORSMiddleware

        app = CORSMiddleware(app, origins, allow_methods=["*"], allow_headers=["*"])
    return TokenCors(app, node.store)
