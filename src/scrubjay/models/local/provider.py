"""The `local/` handles: `local/default`, each recipe, and any GGUF file in the model folder."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path

from scrubjay.domain.errors import ModelError, NotFound
from scrubjay.domain.home import expanded
from scrubjay.domain.prompts import Completion, ModelInfo, Prompt
from scrubjay.models.fallback import Candidate
from scrubjay.models.local.child import Progress
from scrubjay.models.local.process import ModelProcess
from scrubjay.models.local.recipes import RECIPES, Recipe
from scrubjay.models.protocols.exchange import LearnedFixups, exchange
from scrubjay.models.protocols.reply import OnDelta
from scrubjay.models.providers import Endpoint, Provider
from scrubjay.models.transport import Transport

DEFAULT = "default"

_OWN_FILE_WINDOW = 8192
_SLOW_PROVIDER = Provider(timeout=3600)  # a CPU can take many minutes to read a long prompt


class LocalProvider:
    def __init__(self, transport: Transport, home: Path, environ: Mapping[str, str]) -> None:
        self._transport = transport
        self._home = home
        self._environ = environ
        self._processes: dict[tuple[Recipe, ...], ModelProcess] = {}
        self._quirks: LearnedFixups = {}
        self._lock = asyncio.Lock()  # two prompts at once would have to share one window

    @cached_property
    def installed(self) -> bool:
        return find_spec("xllamacpp") is not None

    @cached_property
    def _folder(self) -> Path:
        from platformdirs import user_cache_path

        chosen = self._environ.get("SCRUBJAY_MODEL_DIR")
        return expanded(chosen).absolute() if chosen else user_cache_path("scrubjay") / "models"

    def models(self) -> list[ModelInfo]:
        if not self.installed:
            return []
        files = sorted(path.stem for path in self._folder.glob("*.gguf"))
        return [self.info(name) for name in dict.fromkeys([DEFAULT, *RECIPES, *files])]

    def info(self, name: str) -> ModelInfo:
        # Until one is fetched, any of the candidates may be the one that answers.
        window = min(recipe.window for recipe in self._recipes(name))
        return ModelInfo(f"local/{name}", "local", name, "openai", None, window)

    def status(self, name: str) -> Progress:
        recipes = self._recipes(name)
        if process := self._process(recipes):
            return process.report
        if (self._folder / recipes[0].file_name).exists():
            return Progress("ready", f"{recipes[0].title} is on this computer.")
        instead = f" If it can't be fetched, {recipes[1].label} is downloaded instead." if recipes[1:] else ""
        return Progress("missing", f"{recipes[0].label} needs to be downloaded, once.{instead}", 0, recipes[0].size)

    def pull(self, name: str) -> AsyncIterator[Progress]:
        return self._start(name).follow()

    def candidates(self, name: str, prompt: Prompt) -> list[Candidate]:
        return [Candidate(self.info(name).handle, "local", 1, partial(self._ask, name, prompt))]

    async def close(self) -> None:
        for process in self._processes.values():
            await process.close()

    def _recipes(self, name: str) -> tuple[Recipe, ...]:
        """What the name may stand for, best first. The default is the best that is already here, if one is."""
        if not self.installed:
            raise NotFound(f"Handle local/{name} not found: it needs `pip install 'scrubjay[local]'`.")
        if name == DEFAULT:
            here = [recipe for recipe in RECIPES.values() if (self._folder / recipe.file_name).exists()]
            return tuple(here[:1] or RECIPES.values())
        if name in RECIPES:
            return (RECIPES[name],)
        if name in (path.stem for path in self._folder.glob("*.gguf")):
            return (Recipe(name, name, "", (), 0, _OWN_FILE_WINDOW),)
        known = ", ".join(f"local/{known}" for known in (DEFAULT, *RECIPES))
        raise NotFound(f"Handle local/{name} not found: use {known}, or the name of a GGUF file in the model folder.")

    def _process(self, recipes: tuple[Recipe, ...]) -> ModelProcess | None:
        """The process that serves the first recipe, even if it was started under another name."""
        for started, process in self._processes.items():
            report = process.report
            if report.state != "failed" and recipes[0] in ((report.recipe,) if report.recipe else started):
                return process
        return None

    def _start(self, name: str) -> ModelProcess:
        recipes = self._recipes(name)
        if (process := self._process(recipes)) is None:
            log = self._home / "models" / f"{recipes[0].name if len(recipes) == 1 else name}.log"
            process = self._processes[recipes] = ModelProcess(recipes, self._folder, log, self._environ)
        return process

    async def _ask(self, name: str, prompt: Prompt, on_delta: OnDelta | None) -> Completion:
        process = self._start(name)
        async for _ in process.follow():
            pass
        if process.report.recipe is None:
            raise ModelError("model_not_found", process.report.message)
        endpoint = Endpoint("local", "openai", f"{process.report.url}/v1", config=_SLOW_PROVIDER, keys=(process.key,))
        async with self._lock:
            return await exchange(
                self._transport, endpoint, process.key, self.info(name), self._quirks, prompt, on_delta
            )
