"""Routes as typed functions.

A handler's first parameter is the `Call`. Of the rest, those named in the path come from the path, `body` is the JSON
body, and all others come from the query. A Struct, such as `Page`, takes a query parameter for each of its fields,
which all need defaults. A `Page` is cut to `MAX_PAGE_ITEMS`.

A handler returns data for JSON, or a response from `responses.py`, and its return type is its schema in /openapi.json.
Signatures are read on first use, which keeps start-up short.
"""

import inspect
import types
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from scrubjay.agents.model_lookup import ModelLookup
from scrubjay.api.caller import Caller
from scrubjay.api.failures import ErrorShape
from scrubjay.api.request import json_body
from scrubjay.api.responses import JsonResponse
from scrubjay.domain.blank_names import check_names
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.large_json import Path
from scrubjay.domain.scopes import OWNER, Scope
from scrubjay.domain.text import clean
from scrubjay.runtime import Node
from scrubjay.store.paging import MAX_PAGE_ITEMS, Page
from scrubjay.store.sql import Store

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


@dataclass(slots=True)
class Call:
    request: Request
    node: Node
    caller: Caller
    store: Store  # the caller's project
    audience: str | None = None  # whom the request acts for; None for an operator who names no user

    def scope(self, agent_id: str) -> Scope:
        """The part of the agent's memory that the request means."""
        return self.caller.scope or Scope(agent_id, self.audience or OWNER)

    @property
    def models(self) -> ModelLookup:
        return self.node.model_lookup

    @property
    def from_sdk(self) -> bool:
        """Whether a 1.x SDK is calling. Letta answers those in a leaner way than older clients."""
        return "x-stainless-package-version" in self.request.headers


def convert(data: Any, shape: type[T], what: str = "body") -> T:
    """Checks data from a client against a type. As in Letta, "5" is accepted for 5."""
    try:
        return msgspec.convert(data, shape, strict=False)
    except msgspec.ValidationError as error:
        raise Malformed(f"Invalid {what}: {error}") from error


def _is_list(shape: Any) -> bool:
    if get_origin(shape) in (Union, types.UnionType, Annotated):
        return any(map(_is_list, get_args(shape)))
    return get_origin(shape) in (list, tuple)


@dataclass(frozen=True)
class Parameter:
    name: str
    source: Literal["path", "query", "body", "struct"]
    shape: Any
    default: Any

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    @cached_property
    def fields(self) -> list["Parameter"]:
        """The query parameters that a Struct stands for."""
        default = self.shape() if self.required else self.default
        return [Parameter(f.name, "query", f.type, getattr(default, f.name)) for f in msgspec.structs.fields(default)]

    def from_query(self, request: Request) -> Any:
        given = [clean(text) for text in request.query_params.getlist(self.name) if text]
        if given:
            return convert(given if _is_list(self.shape) else given[-1], self.shape, f"query parameter {self.name}")
        if self.required:
            raise Malformed(f"The query parameter {self.name} is required.")
        return self.default

    def struct(self, request: Request) -> Any:
        query = request.query_params
        given = {field.name: field.from_query(request) for field in self.fields if field.name in query}
        return self.shape(**given) if self.required else replace(self.default, **given)

    async def body(self, request: Request) -> Any:
        data = await json_body(request)
        if data is None and not self.required:
            return self.default
        check_names(data)
        return convert({} if data is None else data, self.shape)


@dataclass
class Route:
    method: str
    path: str
    handler: Callable[..., Awaitable[Any]]
    public: bool = False  # needs no key
    admin: bool = False  # needs an admin's key
    reads: bool = False  # changes nothing although it is not a GET, so a read-only key may call it
    users: bool = False  # takes `user_id`, and acts on `call.audience`; any other route refuses one
    sdk_iterates: bool = True  # false for a list of which the SDK fetches one page and returns it as the whole
    max_body: int | None = None  # bytes, in place of the server's limit
    unparsed: Collection[Path] = ()  # lists in the body whose items `parse_in_pieces` may leave as bytes
    error_shape: ErrorShape | None = None  # for all of its failures, the gate's included; by default they are Letta's
    name: str | None = None  # its operationId, if that is not the handler's name
    takes: Any = None  # the `Form`, or the type of the JSON body, that the handler reads for itself

    @cached_property
    def path_names(self) -> list[str]:
        return [part.strip("{}").removesuffix(":path") for part in self.path.split("/") if part.startswith("{")]

    @cached_property
    def parameters(self) -> list[Parameter]:
        hints = get_type_hints(self.handler, include_extras=True)
        found = []
        for name, parameter in list(inspect.signature(self.handler).parameters.items())[1:]:
            shape = hints[name]
            in_query = "struct" if isinstance(shape, type) and issubclass(shape, msgspec.Struct) else "query"
            source: Any = "path" if name in self.path_names else "body" if name == "body" else in_query
            found.append(Parameter(name, source, shape, parameter.default))
        return found

    @cached_property
    def has_body(self) -> bool:
        return any(parameter.source == "body" for parameter in self.parameters)

    async def answer(self, call: Call) -> Response:
        request, arguments = call.request, {}
        for parameter in self.parameters:
            if parameter.source == "path":
                given = request.path_params[parameter.name]
                arguments[parameter.name] = convert(given, parameter.shape, parameter.name)
            elif parameter.source == "body":
                arguments[parameter.name] = await parameter.body(request)
            elif parameter.source == "struct":
                arguments[parameter.name] = parameter.struct(request)
            else:
                arguments[parameter.name] = parameter.from_query(request)
        if isinstance(page := arguments.get("page"), Page) and page.limit > MAX_PAGE_ITEMS:
            result = await self._capped(call, arguments, page)
        else:
            result = await self.handler(call, **arguments)
        return result if isinstance(result, Response) else JsonResponse(result)

    async def _capped(self, call: Call, arguments: dict[str, Any], page: Page) -> Any:
        """Where the SDK won't ask for the next page, a cut would pass for the end of the list, so it is refused."""
        only_page = call.from_sdk and (bool(page.before) or not self.sdk_iterates)
        result = await self.handler(call, **arguments | {"page": replace(page, limit=MAX_PAGE_ITEMS + only_page)})
        if only_page and isinstance(result, list) and len(result) > MAX_PAGE_ITEMS:
            raise Invalid(
                f"The list has more than {MAX_PAGE_ITEMS:,} items, which is the most that a page holds. Set `limit` to"
                f" {MAX_PAGE_ITEMS} or less, and ask for each next page with `after`."
            )
        return result


@dataclass
class Router:
    prefix: str = ""
    routes: list[Route] = field(default_factory=list)
    error_shape: ErrorShape | None = None

    def route(self, method: str, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        """`options` are those of `Route`. A last parameter written `{name:path}` may hold slashes."""

        def register(handler: Handler) -> Handler:
            self.routes.append(
                Route(method, self.prefix + path, handler, **{"error_shape": self.error_shape, **options})
            )
            return handler

        return register

    def get(self, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        return self.route("GET", path, **options)

    def post(self, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        return self.route("POST", path, **options)

    def put(self, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        return self.route("PUT", path, **options)

    def patch(self, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        return self.route("PATCH", path, **options)

    def delete(self, path: str = "", **options: Any) -> Callable[[Handler], Handler]:
        return self.route("DELETE", path, **options)
