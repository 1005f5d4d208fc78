"""Named points for fault injection. They do nothing unless a watcher is registered."""

from collections.abc import Callable

watchers: list[Callable[[str], None]] = []


def crash_point(name: str) -> None:
    for watcher in watchers:
        watcher(name)
