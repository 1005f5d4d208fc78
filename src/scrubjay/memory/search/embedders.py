"""Asks the right model for vectors, and remembers which models are failing or slow."""

import asyncio
import logging
import math
import time
from array import array
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from scrubjay.domain.errors import ModelError, ScrubjayError
from scrubjay.domain.prompts import ModelInfo
from scrubjay.domain.search import Mode
from scrubjay.memory.search.indexer import LOCAL
from scrubjay.memory.search.settings import DEFAULT_MODEL, SearchSettings
from scrubjay.memory.search.similarity import PROBES, Calibration
from scrubjay.memory.search.terms import is_latin
from scrubjay.models.catalog import Models
from scrubjay.models.local.embedder import OnnxEmbedder

log = logging.getLogger(__name__)

_MAX_BYTES = 8000  # a token is at least one byte, and the common models take 8,192
_MAX_BACKOFF_SECONDS = 300.0


def quantise(vector: Sequence[float]) -> bytes | None:
    """One signed byte a dimension, which keeps a cosine to about three decimal places."""
    largest = max(map(abs, vector), default=0)
    if not largest or not math.isfinite(sum(vector)):
        return None
    return array("b", [round(number * 127 / largest) for number in vector]).tobytes()


class _Failure(NamedTuple):
    streak: int
    retry_at: float
    cause: str


class Embedders:
    def __init__(self, models: Models, settings: SearchSettings) -> None:
        self._models = models
        self._local = OnnxEmbedder(settings.local_model)
        self._failures: dict[str, _Failure] = {}
        self._calibrations: dict[str, Calibration] = {}
        self._calls: dict[asyncio.Task[list[bytes | None]], tuple[str, float]] = {}
        self.local_on = settings.local_embedder
        self.local_is_english = settings.local_model == DEFAULT_MODEL
        name = PurePath(settings.local_model).name
        dimensions = 384 if self.local_is_english else None
        self.local_info = ModelInfo(f"local/{name}", "local", name, "openai", None, 256, dimensions=dimensions)
        if self.local_on:
            models.add_embedder(self.local_info, self._local.embed)

    def name(self, model: str) -> str:
        return model or self._local.model

    def backing_off(self) -> list[str]:
        return [model for model, failure in self._failures.items() if failure.retry_at > time.monotonic()]

    def ready(self, model: str) -> bool:
        return (model != LOCAL or self.local_on) and model not in self.backing_off()

    def serves(self, model: str, text: str, mode: Mode) -> bool:
        """To an English model all text in another script is alike, so it would add only noise to full text."""
        foreign = mode == "hybrid" and model == LOCAL and self.local_is_english and not is_latin(text)
        return mode != "fts" and not foreign and self.ready(model)

    def problem(self, model: str) -> str | None:
        """None if it is turned on, and answered its last call."""
        if model == LOCAL and not self.local_on:
            return "It is turned off (search.local_embedder)."
        return self._failures[model].cause if model in self._failures else None

    def oldest_call_seconds(self, model: str) -> float:
        """For how many seconds the model's oldest call has gone unanswered."""
        return max((time.monotonic() - since for called, since in self._calls.values() if called == model), default=0)

    def slow(self) -> set[str]:
        return {model for model, since in self._calls.values() if time.monotonic() - since > 1}

    async def embed(self, model: str, texts: Sequence[str]) -> list[bytes | None]:
        """None for each text that the model refuses, or [] if it fails. The call outlives a caller that gives up."""
        task = asyncio.create_task(self._embed(model, texts))
        self._calls[task] = model, time.monotonic()
        task.add_done_callback(self._calls.pop)
        return await asyncio.shield(task)

    async def embed_query(self, model: str, text: str, timeout: float) -> tuple[bytes, Calibration] | None:
        """None if the model doesn't answer in time."""
        if (timeout := timeout - self.oldest_call_seconds(model)) <= 0:
            return None
        calibration, vectors = self._calibrations.get(model), []
        with suppress(TimeoutError):
            vectors = await asyncio.wait_for(self.embed(model, [text] if calibration else [text, *PROBES]), timeout)
        if not vectors or not (vector := vectors[0]):
            return None
        calibration = self._calibrations[model] = calibration or Calibration(vectors[1:])
        if calibration.dimensions != len(vector):  # another model answers to the same name now
            del self._calibrations[model]
            return None
        return vector, calibration

    async def _embed(self, model: str, texts: Sequence[str]) -> list[bytes | None]:
        try:
            vectors = await self._call(model, [text.encode()[:_MAX_BYTES].decode(errors="ignore") for text in texts])
        except ScrubjayError as error:
            failures = self._failures[model].streak + 1 if model in self._failures else 1
            backoff = min(2.0 ** min(failures, 16) * (15 if model == LOCAL else 0.5), _MAX_BACKOFF_SECONDS)
            self._failures[model] = _Failure(failures, time.monotonic() + backoff, str(error))
            if failures == 1:
                log.info("Search uses full text only until %s answers. %s", self.name(model), error)
            return []
        self._failures.pop(model, None)
        return vectors

    async def _call(self, model: str, texts: Sequence[str], *, alive: bool = False) -> list[bytes | None]:
        try:
            vectors = await (self._local.embed(texts) if model == LOCAL else self._models.embed(model, texts))
        except ModelError as error:
            if error.kind not in ("format", "overflow"):
                raise
            # One text that the model can't take must not hold up the rest for ever. If it refuses even a single
            # word, the fault is not the text's, and this raises.
            if not alive:
                await self._models.embed(model, ["hello"])
            if len(texts) > 1:
                return [(await self._call(model, [text], alive=True))[0] for text in texts]
            (text,) = texts
            return await self._call(model, [text[: len(text) // 2]], alive=True) if len(text) > 200 else [None]
        if len(vectors) != len(texts) or len({len(vector) for vector in vectors}) != 1:
            raise ModelError("unknown", "Its vectors don't match the texts in number, or each other in size.")
        return [quantise(vector) for vector in vectors]

    async def close(self) -> None:
        tasks = list(self._calls)
        for task in tasks:
            task.cancel()
        await self._local.close()
        await asyncio.gather(*tasks, return_exceptions=True)
