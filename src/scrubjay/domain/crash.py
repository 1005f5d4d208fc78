"""Names for the moments at which a crash can hurt. They do nothing unless something watches them."""

from collections.abc import Callable

watchers: list[Callable[[str], None]] = []


def crash_point(name: str) -> None:
    for watcher in watchers:
        watcher(name)
