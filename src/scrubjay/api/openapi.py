"""Describes the routes in OpenAPI 3.1, from their signatures."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from scrubjay.api.routing import Parameter, Route
from scrubjay.domain.records import Json

_RESPONSES = {"200": {"description": "Success"}, "default": {"description": "An error, whose `detail` names the cause"}}


def _inputs(route: Route) -> Iterator[Parameter]:
    for parameter in route.parameters:
        if parameter.source == "struct":
            yield from parameter.fields
        elif parameter.source != "path":
            yield parameter
    if route.users and all(parameter.name != "user_id" for parameter in route.parameters):
        yield Parameter("user_id", "query", str, None)
    yield from (Parameter(name, "path", str, inspect.Parameter.empty) for name in route.path_names)


def _operation(route: Route, schemas: Iterator[Json]) -> Json:
    handler = route.handler
    operation: Json = {
        "summary": handler.__name__.strip("_").replace("_", " ").capitalize(),
        "description": inspect.getdoc(handler) or "",
        "tags": [handler.__module__.rpartition(".")[2]],
        "parameters": [],
        "responses": _RESPONSES,
        **({"security": []} if route.public else {}),
    }
    for given in _inputs(route):
        schema = next(schemas)
        if given.source == "body":
            operation["requestBody"] = {"required": given.required, "content": {"application/json": {"schema": schema}}}
        else:
            described = {"name": given.name, "in": given.source, "required": given.required, "schema": schema}
            operation["parameters"].append(described)
    return operation


def describe(routes: Sequence[Route], version: str) -> Json:
    shapes: list[Any] = [given.shape for route in routes for given in _inputs(route)]
    schemas, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    remaining = iter(schemas)
    paths: dict[str, Json] = {}
    for route in routes:
        paths.setdefault(route.path.replace(":path}", "}"), {})[route.method.lower()] = _operation(route, remaining)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Scrubjay", "version": version},
        "paths": paths,
        "security": [{"key": []}],
        "components": {"schemas": components, "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
    }
