"""Counts requests and runs, and shows the counts to Prometheus.

Counting is an addition in a dict, and the Prometheus library is loaded by the first scrape. Workers that share a port
also share a folder, so that whichever one is scraped answers for all of them.
"""

import asyncio
import os
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from scrubjay import __version__
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run

if TYPE_CHECKING:
    from prometheus_client.core import Metric

Series = tuple[str, ...]  # a metric's name, then its labels' values; for a histogram, then a bucket's number or "sum"

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0)
_SHARE_SECONDS = 1.0

_COUNTERS = {
    "http_requests": ("Requests answered.", ["method", "route", "status"]),
    "runs": ("Runs that ended.", ["entry", "status", "stop_reason"]),
    "run_errors": ("Runs that failed, by cause.", ["kind"]),
    "run_recoveries": ("Times that runs were taken up again after a crash or outage.", []),
    "steps": ("Model calls.", []),
    "tokens": ("Tokens, as the providers reported them.", ["kind"]),
    "run_cost_usd": ("Cost of the runs that ended, where it is known.", []),
    "cpu_seconds": ("Processor time of the server's own processes.", []),
}
_HISTOGRAMS = {
    "http_request_seconds": ("Time until a response's headers were ready.", ["method", "route"]),
    "run_wait_seconds": ("Time from a run's acceptance to its start.", []),
    "run_seconds": ("Time from a run's start to its end.", []),
    "first_token_seconds": ("Time until a run's first token.", []),
}
_GAUGES = {
    "runs_running": "Runs in progress, on all nodes.",
    "runs_waiting": "Runs waiting for their conversation's turn, on all nodes.",
    "oldest_run_seconds": "Age of the oldest unfinished run.",
    "deliveries_waiting": "Replies and callbacks still to be delivered.",
    "nodes": "Server processes that hold a lease on this database.",
    "database_up": "Whether the database answered this scrape.",
}


class Metrics:
    def __init__(self, shared: Path | None = None) -> None:
        self._counts: defaultdict[Series, float] = defaultdict(float)
        self._file = shared / f"{os.getpid()}-{time.time_ns()}.json" if shared else None

    def _observe(self, seconds: float, *series: str) -> None:
        self._counts[*series, str(bisect_left(_BUCKETS, seconds))] += 1
        self._counts[*series, "sum"] += seconds

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._counts["http_requests", method, route, str(status)] += 1
        self._observe(seconds, "http_request_seconds", method, route)

    def count_run(self, run: Run) -> None:
        counts = self._counts
        counts["runs", run.request.entry, run.status, run.stop_reason or ""] += 1
        counts["steps",] += run.steps
        counts["run_recoveries",] += run.recoveries
        counts["tokens", "input"] += run.usage.prompt_tokens
        counts["tokens", "cached_input"] += run.usage.cached_tokens
        counts["tokens", "output"] += run.usage.completion_tokens
        counts["run_cost_usd",] += run.usage.cost_usd or 0
        if run.error:
            counts["run_errors", run.error.kind] += 1
        if run.started_at and run.completed_at:
            # Two nodes' clocks may be involved, and a sum must never fall.
            self._observe(max(0, (run.started_at - run.created_at).total_seconds()), "run_wait_seconds")
            self._observe(max(0, (run.completed_at - run.started_at).total_seconds()), "run_seconds")
        if run.ttft_ns:
            self._observe(run.ttft_ns / 1e9, "first_token_seconds")

    async def share_periodically(self) -> None:
        while self._file:
            await asyncio.sleep(_SHARE_SECONDS)
            with suppress(OSError):
                self._share(self._file)

    def _share(self, file: Path) -> None:
        self._counts["cpu_seconds",] = time.process_time()
        draft = file.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(list(self._counts.items())))
        draft.replace(file)

    def _totals(self) -> Mapping[Series, float]:
        """From the files alone, dead workers' included, so that no total is ever lower than at the last scrape."""
        if self._file is None:
            return {**self._counts, ("cpu_seconds",): time.process_time()}
        with suppress(OSError):
            self._share(self._file)
        totals: defaultdict[Series, float] = defaultdict(float)
        for file in self._file.parent.glob("*.json"):
            for series, count in msgspec.json.decode(file.read_bytes()):
                totals[tuple(series)] += count
        return totals

    def render(self, gauges: Mapping[str, float], spent: Sequence[Json] = ()) -> bytes:
        """`spent` has today's usage by project and model."""
        from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
        from prometheus_client.registry import Collector

        families = [*_families(self._totals(), gauges), _cost_today(spent)]

        class Snapshot(Collector):
            def collect(self) -> "list[Metric]":
                return families

        registry = CollectorRegistry()
        registry.register(Snapshot())
        if self._file is None:
            ProcessCollector(registry=registry)
        return generate_latest(registry)


def _cost_today(spent: Sequence[Json]) -> "Metric":
    from prometheus_client.core import GaugeMetricFamily

    description = "Cost of all model calls since midnight UTC, on all nodes."
    gauge = GaugeMetricFamily("scrubjay_cost_today_usd", description, labels=["project", "model"])
    for row in spent:
        if row["cost_usd"] is not None:
            gauge.add_metric([row["project"], row["model"]], row["cost_usd"])
    return gauge


def _families(totals: Mapping[Series, float], gauges: Mapping[str, float]) -> "Iterator[Metric]":
    from prometheus_client import core

    yield core.InfoMetricFamily("scrubjay_build", "The running release.", {"version": __version__})
    for name, value in gauges.items():
        yield core.GaugeMetricFamily(f"scrubjay_{name}", _GAUGES[name], value)
    for name, (description, labels) in _COUNTERS.items():
        counter = core.CounterMetricFamily(f"scrubjay_{name}", description, labels=labels)
        for series in sorted(series for series in totals if series[0] == name):
            counter.add_metric(series[1:], totals[series])
        yield counter
    for name, (description, labels) in _HISTOGRAMS.items():
        histogram = core.HistogramMetricFamily(f"scrubjay_{name}", description, labels=labels)
        bounds = [*map(str, _BUCKETS), "+Inf"]
        for series in sorted(series[:-1] for series in totals if series[0] == name and series[-1] == "sum"):
            counts = accumulate(totals.get((*series, str(bucket)), 0) for bucket in range(len(bounds)))
            histogram.add_metric(series[1:], list(zip(bounds, counts, strict=True)), totals[*series, "sum"])
        yield histogram
