"""Figures for charts of runs."""

from datetime import timedelta
from typing import Annotated

from msgspec import Meta
from msgspec.structs import asdict

from scrubjay.api.routing import Call, Router
from scrubjay.domain.records import Json, now
from scrubjay.letta.fields import in_utc
from scrubjay.letta.memory import parse_datetime
from scrubjay.store import run_stats

router = Router("/v1")


@router.get("/runs/stats")
async def run_statistics(
    call: Call,
    agent_id: str | None = None,
    start_date: str | None = None,
    interval: Annotated[int, Meta(ge=1, le=86_400)] = 3600,
    count: Annotated[int, Meta(ge=1, le=360)] = 24,
) -> list[Json]:
    """Runs, failures, latency and tokens for `count` intervals of `interval` seconds, by default ending now."""
    width = timedelta(seconds=interval)
    start = in_utc("start_date", parse_datetime(start_date, "start_date") or now() - width * count)
    return [asdict(each) for each in await run_stats.intervals(call.store, agent_id, start, width, count)]
