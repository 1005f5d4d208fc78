"""Starts the child that serves one local model, and follows its progress."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from scrubjay.models.local.child import Job, Progress
from scrubjay.models.local.recipes import Recipe


class ModelProcess:
    def __init__(self, recipes: tuple[Recipe, ...], folder: Path, log: Path, environ: Mapping[str, str]) -> None:
        self.key = secrets.token_urlsafe(24)  # keeps other programs and web pages off its port
        self.report = Progress("loading", "Starting the local model.")
        self._changed = asyncio.Event()
        self._task = asyncio.create_task(self._run(Job(str(folder), recipes, self.key), log, environ))

    async def follow(self) -> AsyncIterator[Progress]:
        """Each report up to "ready" or "failed". A slow follower skips some."""
        while True:
            report, changed = self.report, self._changed
            yield report
            if report.state in ("ready", "failed"):
                return
            await changed.wait()

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def _publish(self, report: Progress) -> None:
        self.report, changed, self._changed = report, self._changed, asyncio.Event()
        changed.set()

    async def _run(self, job: Job, log: Path, environ: Mapping[str, str]) -> None:
        problem = f"The local model stopped. Its log is {log}."
        try:
            await self._supervise(job, log, environ)
        except OSError as error:
            problem = f"The local model can't start: {error}."
        finally:
            if self.report.state != "failed":
                self._publish(Progress("failed", problem))

    async def _supervise(self, job: Job, log: Path, environ: Mapping[str, str]) -> None:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as output:
            child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "scrubjay.models.local.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=output,
                env={**environ, "HF_HUB_DISABLE_TELEMETRY": "1"},
            )
        assert child.stdin and child.stdout
        try:
            child.stdin.write(msgspec.json.encode(job) + b"\n")
            async for line in child.stdout:
                self._publish(msgspec.json.decode(line, type=Progress))
        finally:
            child.stdin.close()
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
