"""The document: each route's inputs from its parameters, and its replies from its return type."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from typing import Annotated, Any, NoReturn, get_args, get_origin, get_type_hints

from msgspec import Meta
from msgspec.structs import fields
from starlette.responses import Response

from scrubjay.api.audience import takes_audience
from scrubjay.api.errors import ErrorJson, ErrorResponse
from scrubjay.api.openapi.schemas import Schemas, alternatives
from scrubjay.api.responses import JSON, Content, Form, JsonResponse, NoContent
from scrubjay.api.routing import Parameter, Route
from scrubjay.api.sse import MEDIA_TYPE, EventStream
from scrubjay.domain.records import Json

# The folders of routes whose types have names of their own, and the prefixes that set those apart.
_PROTOCOLS = {"openai": "OpenAI", "mcp": "Mcp", "ai_sdk": "AiSdk", "ag_ui": "AgUi"}

_ABOUT = (
    "The schema of a `text/event-stream` reply is that of each event's `data`. Replies may gain fields."
    " For an access token, the fields that it may not see are null or empty, whatever their type."
)
_UserId = Annotated[str, Meta(description="The user whom the request acts for.")]
_Audience = Annotated[
    str, Meta(description="For an operator, in place of `user_id`: `owner`, `user:ID` or a group chat's `group:...`.")
]


def _inputs(route: Route) -> Iterator[Parameter]:
    yield from (Parameter(name, "path", str, inspect.Parameter.empty) for name in route.path_names)
    for parameter in route.parameters:
        if parameter.source == "struct":
            yield from parameter.fields
        elif parameter.source != "path":
            yield parameter
    if route.users and all(parameter.name != "user_id" for parameter in route.parameters):
        yield Parameter("user_id", "query", _UserId, None)
    if takes_audience(route):
        yield Parameter("audience", "query", _Audience, None)


def _own_body(takes: Any, schemas: Schemas) -> Json:
    if not isinstance(takes, Form):
        return {"required": True, "content": {JSON: {"schema": schemas.of_reply(takes)}}}
    properties = {"file": schemas.of_reply(bytes)}
    for field in fields(takes.fields):
        if get_origin(field.type) in (dict, tuple):
            properties[field.name] = {"type": "string", "contentMediaType": JSON}
        else:
            properties[field.name] = schemas.of_input(alternatives(field.type)[0])  # a form has no null
    schema = {"type": "object", "properties": properties, "required": ["file"] * takes.needs_file}
    return {"required": True, "content": {"multipart/form-data": {"schema": schema}}}


def _contents(function: Callable[..., Any]) -> Iterator[Content]:
    """What the function's return type says that it may send."""
    data: Any = NoReturn
    for shape in alternatives(get_type_hints(function, include_extras=True)["return"]):
        origin, args = get_origin(shape), get_args(shape)
        if origin is Annotated and isinstance(args[1], Content):
            yield from args[1:]
        elif origin is Annotated and isinstance(args[1], HTTPStatus):
            yield Content(JSON, get_args(args[0])[0], args[1].value)
        elif origin in (EventStream, JsonResponse):
            yield Content(MEDIA_TYPE if origin is EventStream else JSON, args[0])
        elif shape is NoContent:
            yield Content(status=204)
        elif inspect.isclass(shape) and issubclass(shape, Response):
            yield from [] if shape is ErrorResponse else [Content("*/*", Any)]
        else:
            data = shape if data is NoReturn else data | shape
    if data is not NoReturn:
        yield Content(JSON, data)


def _responses(route: Route, schemas: Schemas) -> Json:
    responses: Json = {}
    for content in sorted(_contents(route.handler), key=lambda each: (each.status, each.media_type != JSON)):
        response = responses.setdefault(str(content.status), {"description": HTTPStatus(content.status).phrase})
        if content.media_type:
            response.setdefault("content", {})[content.media_type] = {"schema": schemas.of_reply(content.shape)}
    failures = _contents(route.error_shape) if route.error_shape else [Content(JSON, ErrorJson)]
    shown = {each.media_type: {"schema": schemas.of_reply(each.shape)} for each in failures}
    return responses | {"default": {"description": "An error", "content": shown}}


def _operation(route: Route, tag: str, schemas: Schemas) -> Json:
    name = route.name or route.handler.__name__
    operation: Json = {
        "operationId": name,
        "summary": name.replace("_", " ").capitalize(),
        "description": inspect.getdoc(route.handler) or "",
        "tags": [tag],
        "parameters": [],
        "responses": _responses(route, schemas),
        **({"security": []} if route.public else {}),
        **({"requestBody": _own_body(route.takes, schemas)} if route.takes else {}),
    }
    for given in _inputs(route):
        schema = schemas.of_input(given.shape)
        if given.source == "body":
            operation["requestBody"] = {"required": given.required, "content": {JSON: {"schema": schema}}}
        else:
            described = {"name": given.name, "in": given.source, "required": given.required, "schema": schema}
            operation["parameters"].append(described)
    return operation


def describe(routes: Sequence[Route], version: str) -> Json:
    schemas = {prefix: Schemas(prefix) for prefix in ("", *_PROTOCOLS.values())}
    paths: dict[str, Json] = {}
    for route in routes:
        *_, folder, module = route.handler.__module__.split(".")
        operation = _operation(route, folder if folder in _PROTOCOLS else module, schemas[_PROTOCOLS.get(folder, "")])
        paths.setdefault(route.path.replace(":path}", "}"), {})[route.method.lower()] = operation
    components = {name: schema for each in schemas.values() for name, schema in each.components().items()}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scrubjay", "version": version, "description": _ABOUT},
        "paths": paths,
        "security": [{"key": []}],
        "components": {
            "schemas": dict(sorted(components.items())),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
