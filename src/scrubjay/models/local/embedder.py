"""The embedding model on this computer: a child process that starts on demand and ends when it is idle."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from scrubjay.domain.errors import ModelError

IDLE_SECONDS = 30.0
_START_SECONDS = 600.0  # the first start downloads the model
_ANSWER_SECONDS = 120.0
_QUIET = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "OPENBLAS_NUM_THREADS": "1"}
# Loading makes copies of the weights. With this, glibc gives their memory back when they are freed.
_SMALL = {"MALLOC_MMAP_THRESHOLD_": "65536"}


class OnnxEmbedder:
    def __init__(self, model: str) -> None:
        self.model = model
        self._child: Process | None = None
        self._lock = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """Cancelling this kills the child, or the next call would read this call's answer."""
        async with self._lock:
            if self._idle:
                self._idle.cancel()
            try:
                child = self._child if self._child and self._child.returncode is None else await self._start()
                assert child.stdin
                child.stdin.write(msgspec.json.encode(texts) + b"\n")
                vectors = await self._answer(child, _ANSWER_SECONDS)
            except BaseException as error:
                self._stop()
                if isinstance(error, OSError | msgspec.DecodeError):
                    raise ModelError("unknown", f"The local embedder failed: {error!r}") from error
                raise
            self._idle = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop)
            return vectors

    async def _start(self) -> Process:
        self._child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "scrubjay.models.local.embedder_child", self.model),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            env=_QUIET | _SMALL | dict(os.environ),
            limit=1 << 26,
        )
        await self._answer(self._child, _START_SECONDS)
        return self._child

    async def _answer(self, child: Process, seconds: float) -> list[list[float]]:
        assert child.stdout
        line = await asyncio.wait_for(child.stdout.readline(), seconds)
        answer: list[list[float]] | str = msgspec.json.decode(line) if line else "its process ended"
        if isinstance(answer, str):
            raise ModelError("unknown", f"The local embedder {self.model} can't run: {answer}")
        return answer

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(ProcessLookupError):
                child.kill()

    async def close(self) -> None:
        if self._idle:
            self._idle.cancel()
        child = self._child
        self._stop()
        if child:
            await child.wait()
