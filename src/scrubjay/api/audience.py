"""Works out whom a request acts for. Routes read the answer in `call.audience`."""

import json
from collections.abc import Mapping

from starlette.requests import Request

from scrubjay.api.caller import Caller
from scrubjay.api.request import json_fields
from scrubjay.api.routing import Call, Route
from scrubjay.domain.errors import Forbidden, Invalid, Malformed, NotFound
from scrubjay.domain.records import Json
from scrubjay.domain.scopes import OWNER, group_audience, user_audience, user_of
from scrubjay.domain.text import clean
from scrubjay.store import audiences

USER_HEADER = "X-Scrubjay-User"
OPEN_WEBUI_HEADER = "X-OpenWebUI-User-Id"

_ID_NAMES = {
    *("conversation_id", "run_id", "step_id", "message_id", "block_id", "memory_id", "attachment_id"),
    *("id", "after", "before"),
}
_NEAR_MISSES = ("user", "userId", "userID", "userid", "user-id")

Named = tuple[str, object]  # where a request names a user, and the value there


def in_header(request: Request, name: str) -> list[Named]:
    try:
        return [(f"the header {name}", text.encode("latin-1").decode()) for text in request.headers.getlist(name)]
    except UnicodeDecodeError:
        raise Malformed(f"The header {name} must be UTF-8.") from None


def _in_query(request: Request, name: str) -> list[str]:
    given = request.query_params.getlist(name) if request.scope["query_string"] else []
    # Bytes that aren't UTF-8 are all read as this one character, so two ids would become one.
    if any("\ufffd" in text for text in given):
        raise Malformed(f"{name} in the query must be UTF-8.")
    return given


async def fields_as_sent(request: Request) -> Json:
    """Parsing drops NUL and replaces lone surrogates, which could turn one user's id into another's."""
    fields, raw = await json_fields(request), await request.body()
    return json.loads(raw) if fields and b"\\u" in raw else fields


def resolve_audience(caller: Caller, audience: str | None, *named: Named) -> str | None:
    """The audience of the caller's token, of `audience` and of the named users. Raises if they differ."""
    for place, user_id in named:
        if user_id is None:
            continue
        try:
            given = user_audience(user_id)
        except Malformed as error:
            raise Malformed(f"In {place}: {error}") from None
        if caller.audience not in (None, given):
            raise Forbidden(f"This token can't act for the user_id {user_id!r}, which {place} names.")
        if audience not in (None, given):
            other = user_of(audience or "")
            raise Invalid(f"The request names two users: the user_id {other!r}, and {user_id!r} in {place}.")
        audience = given
    return caller.audience if audience is None else audience


def _refuse_near_misses(route: Route, fields: Mapping[str, object]) -> None:
    """Refuses a misspelt `user_id`. Ignoring it would put a user's words in the owner's history."""
    for name in _NEAR_MISSES:
        if fields.get(name) is not None and not (
            name == "user" and route.path.endswith(("/chat/completions", "/responses"))
        ):
            raise Invalid(f"`{name}` doesn't name a user here. Send it as `user_id`.")
    if isinstance(batch := fields.get("requests"), list):
        for each in batch:
            if isinstance(each, dict):
                _refuse_near_misses(route, each | {"requests": None})


def takes_audience(route: Route) -> bool:
    edits = any(part in route.path for part in ("/blocks/", "/archival-memory", "/facts")) or route.path == "/v1/forget"
    return route.users and (route.method == "GET" or route.reads or edits) and route.path != "/mcp"


def _by_name(given: object, route: Route, caller: Caller) -> str:
    """An `audience` as a conversation's JSON shows it. It is for an operator who reads or edits what is stored."""
    if caller.audience is not None:
        raise Forbidden("A token can't name an audience: it has its own.")
    if not takes_audience(route):
        raise Invalid(
            f"{route.method} {route.path} takes no audience, which is for reading, editing memory and forgetting."
        )
    kind, _, key = str(given).partition(":")
    if kind == "user":
        return user_audience(key)
    if kind == "group" and clean(key) == key and (group := group_audience(key)):
        return group
    if given != "owner":
        raise Malformed(
            "audience must be as in a conversation's JSON: owner, user:ID or such as group:slack:channel:ID."
        )
    return OWNER


async def audience_of(request: Request, route: Route, caller: Caller) -> str | None:
    """None for an operator who names no user."""
    if route.public and route.method == "GET":
        return None
    named = [*in_header(request, USER_HEADER), *(("the query", text) for text in _in_query(request, "user_id"))]
    # A route that reads no body may still be sent one. Uploads and webhooks read theirs in their own way.
    stray = "json" in request.headers.get("content-type", "") and not (route.max_body or route.public)
    fields = await fields_as_sent(request) if route.has_body or stray else {}
    if (user_id := fields.get("user_id")) is not None:
        named.append(("the body", user_id))
    if named and not route.users:
        raise Invalid(f"{route.method} {route.path} doesn't act for one user. Leave user_id out of {named[0][0]}.")
    if route.users:
        _refuse_near_misses(route, fields)
        _refuse_near_misses(route, request.query_params if request.scope["query_string"] else {})
    given = [each for each in (*_in_query(request, "audience"), fields.get("audience")) if each is not None]
    if not given:
        return resolve_audience(caller, None, *named)
    if named or len(given) > 1:
        raise Invalid("Name one audience, or else a user_id.")
    return _by_name(given[0], route, caller)


async def check_ids(call: Call, route: Route) -> None:
    """A request that has an audience finds nothing of any other, wherever it names it."""
    if call.audience is None:
        return
    request, fields = call.request, await json_fields(call.request) if route.has_body else {}
    for name, given in (*request.path_params.items(), *request.query_params.multi_items(), *fields.items()):
        if name in _ID_NAMES and await audiences.is_anothers(call.store, id := clean(str(given)), call.audience):
            user_id = user_of(call.audience)
            raise NotFound(f"{id} not found for {f'user_id {user_id!r}' if user_id else call.audience or 'the owner'}.")
