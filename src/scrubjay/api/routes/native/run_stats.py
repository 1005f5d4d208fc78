"""Figures for charts of runs."""

from datetime import datetime, timedelta
from typing import Annotated, TypedDict

from msgspec import Meta

from scrubjay.api.routing import Call, Router
from scrubjay.domain.records import now
from scrubjay.letta.fields import in_utc
from scrubjay.letta.memory import parse_datetime
from scrubjay.store import run_stats

router = Router("/v1")


class RunIntervalJson(TypedDict):
    start: datetime
    runs: int
    failed: int
    p50_ms: int | None
    p95_ms: int | None
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int


@router.get("/runs/stats")
async def run_statistics(
    call: Call,
    agent_id: str | None = None,
    start_date: str | None = None,
    interval: Annotated[int, Meta(ge=1, le=86_400)] = 3600,
    count: Annotated[int, Meta(ge=1, le=360)] = 24,
) -> list[RunIntervalJson]:
    """Runs, failures, latency and tokens for `count` intervals of `interval` seconds, by default ending now."""
    width = timedelta(seconds=interval)
    start = in_utc("start_date", parse_datetime(start_date, "start_date") or now() - width * count)
    return [
        {
            "start": each.start,
            "runs": each.runs,
            "failed": each.failed,
            "p50_ms": each.p50_ms,
            "p95_ms": each.p95_ms,
            "prompt_tokens": each.prompt_tokens,
            "completion_tokens": each.completion_tokens,
            "cached_tokens": each.cached_tokens,
        }
        for each in await run_stats.intervals(call.store, agent_id, start, width, count)
    ]
