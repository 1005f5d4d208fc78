"""Reads and writes that are too long for the event loop, where SQLite's statements run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scrubjay.domain.pacing import Pace
from scrubjay.store.cache import NO_CACHE, Cache
from scrubjay.store.sql import Row, Store, Tx

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Lengthy(Generic[T]):
    """Work for `Store.write` that SQLite runs in a thread, so it may touch nothing of the event loop's.

    Reads go on meanwhile. Other writes still wait for it.
    """

    work: Callable[[Tx], Awaitable[T]]

    def __call__(self, tx: Tx) -> Awaitable[T]:
        return self.work(tx)


class PacedStore(Store):
    """For a long series of reads, between which other requests are served."""

    __slots__ = ("_pace",)

    def __init__(self, store: Store) -> None:
        super().__init__(store.db, store.project)
        self._pace = Pace()

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        await self._pace()
        return await super().rows(query, *args)

    @property
    def cache(self) -> Cache:
        """A reader of the cache must not yield."""
        return NO_CACHE
