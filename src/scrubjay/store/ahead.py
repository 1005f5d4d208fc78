"""Saves round trips to PostgreSQL by asking for several things at once. On SQLite nothing here does anything.

The caller gives a function that makes the reads which it expects. That function is run against an `Sql` which only
notes the queries and finds no rows, so each query stays where it is written. A wrong guess only costs time.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from scrubjay.domain.errors import NotFound
from scrubjay.store.sql import Query, Row, Sql, Store, Tx

T = TypeVar("T")
Reads = Callable[[Sql], Awaitable[object]]


@dataclass(slots=True)
class Optimistic(Generic[T]):
    """A transaction's work that starts by locking a conversation, for `Store.write`.

    PostgreSQL first makes the `reads` in one statement, with no lock. New messages, one update of a run and `later`
    writes then go in a second, which commits only if the conversation is unchanged and the run was found. Otherwise
    the work runs again, in the usual way. Any other statement begins a transaction at that point, after the same check.

    So no `later` write may change what one of the `reads` gives before the work has made it.
    """

    work: Callable[[Tx], Awaitable[T]]
    conversation_id: str
    reads: Reads

    def __call__(self, tx: Tx) -> Awaitable[T]:
        return self.work(tx)


class _Recorder(Store):
    __slots__ = ("queries",)

    def __init__(self, store: Store) -> None:
        super().__init__(store.db, store.project)
        self.queries: dict[Query, None] = {}

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        self.queries[query, args] = None
        return ()


class _Answered(Store):
    """Gives each answer once, so a second read is fresh."""

    __slots__ = ("_answers",)

    def __init__(self, store: Store, answers: dict[Query, Sequence[Row]]) -> None:
        super().__init__(store.db, store.project)
        self._answers = answers

    async def rows(self, query: str, *args: Any) -> Sequence[Row]:
        known = take_answer(self._answers, query, args)
        return await self.db.read(query, args) if known is None else known


def take_answer(answers: dict[Query, Sequence[Row]], query: str, args: tuple[Any, ...]) -> Sequence[Row] | None:
    try:
        return answers.pop((query, args), None)
    except TypeError:  # an argument is a list
        return None


async def queries_of(store: Store, reads: Reads) -> list[Query]:
    recorder = _Recorder(store)
    with suppress(NotFound):
        await reads(recorder)
    return list(recorder.queries)


async def read_ahead(store: Store, reads: Reads) -> Store:
    """The store, with the answers to `reads` at hand. Use it at once, and then drop it."""
    if (shared := store.shared) is None:
        return store
    queries = await queries_of(store, reads)
    return _Answered(store, dict(zip(queries, await shared.read_many(queries), strict=True)))
