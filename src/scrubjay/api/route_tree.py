"""Finds a request's route by walking a tree of path segments, so the cost doesn't grow with the number of routes."""

from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from scrubjay.api.routing import Route
from scrubjay.domain.text import clean

_ONE, _REST = "{}", "{:path}"


class RouteTree:
    def __init__(self, routes: Iterable[Route] = ()) -> None:
        self._children: dict[str, RouteTree] = {}
        self._routes: dict[str, Route] = {}
        for route in routes:
            self._add(route)

    def _add(self, route: Route) -> None:
        node = self
        for part in filter(None, route.path.split("/")):
            key = _REST if part.endswith(":path}") else _ONE if part.startswith("{") else part
            node = node._children.setdefault(key, RouteTree())
        if node._routes.setdefault(route.method, route) is not route:
            raise ValueError(f"{route.method} {route.path} is declared twice")

    def _walk(self, parts: list[str], values: list[str]) -> Iterator[tuple[dict[str, Route], list[str]]]:
        """Every match, with fixed words ahead of parameters."""
        if not parts:
            yield self._routes, values
            return
        if parts[0] not in (_ONE, _REST) and (child := self._children.get(parts[0])):
            yield from child._walk(parts[1:], values)
        if child := self._children.get(_ONE):
            yield from child._walk(parts[1:], [*values, parts[0]])
        if child := self._children.get(_REST):
            yield child._routes, [*values, "/".join(parts)]

    def match(self, method: str, raw_path: str) -> tuple[Route | None, dict[str, str], list[str]]:
        """The route and its path parameters or, failing that, the methods that the path does take."""
        parts = [clean(unquote(part)) if "%" in part else part for part in raw_path.split("/") if part]
        allowed: list[str] = []
        for routes, values in self._walk(parts, []):
            if route := routes.get("GET" if method == "HEAD" else method):
                return route, dict(zip(route.path_names, values, strict=True)), []
            allowed += routes
        return None, {}, allowed
