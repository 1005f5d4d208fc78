"""The child process that downloads and serves a local model, so that a crash can't take the server down.

It reads one Job from stdin, writes a Progress on each line of stdout, and exits when stdin closes, which happens
however its parent ends.
"""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import msgspec

from scrubjay.models.local.recipes import OWN_TEMPLATE, Recipe

State = Literal["missing", "downloading", "converting", "loading", "ready", "failed"]

_TEMPERATURE = 0.2  # unless the agent sets one. At llama.cpp's 0.8, small models misquote what they remember.


class Job(msgspec.Struct, frozen=True):
    folder: str
    recipes: tuple[Recipe, ...]  # the first that can be fetched is served
    key: str


class Progress(msgspec.Struct, frozen=True):
    state: State
    message: str
    done: int = 0
    total: int = 0
    recipe: Recipe | None = None  # with "ready"
    url: str = ""


OnProgress = Callable[[Progress], None]


def _download(recipe: Recipe, into: Path, message: str, notify: OnProgress) -> None:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.utils import tqdm

    finished = 0  # bytes of the files before this one

    class Meter(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            self.done, self.reported_at = finished + (options.get("initial") or 0), 0.0
            super().__init__(*args, **options | {"disable": True})

        def update(self, n: float = 1) -> None:
            self.done += int(n)
            if time.monotonic() - self.reported_at > 0.25:
                self.reported_at = time.monotonic()
                notify(Progress("downloading", message, min(self.done, recipe.size), recipe.size))

    for name in recipe.files:
        finished += Path(hf_hub_download(recipe.repo, name, local_dir=into, tqdm_class=Meter)).stat().st_size
    notify(Progress("downloading", message, recipe.size, recipe.size))


def _fetch(recipe: Recipe, target: Path, preamble: str, notify: OnProgress) -> None:
    """Leaves the whole file at `target`, or nothing there."""
    from filelock import FileLock

    work = target.with_suffix(".partial")
    message = f"{preamble}Downloading {recipe.label}."
    notify(Progress("downloading", message, 0, recipe.size))
    work.mkdir(parents=True, exist_ok=True)
    with FileLock(target.with_suffix(".lock")):  # servers with different homes share the folder
        if not target.exists():
            _download(recipe, work, message, notify)
            made = work / recipe.files[-1]
            if made.suffix != ".gguf":
                from scrubjay.models.local.convert import convert

                notify(Progress("converting", f"Preparing {recipe.title}. This happens once."))
                convert(work, made := work / target.name, four_bits=recipe.four_bits)
            if OWN_TEMPLATE in recipe.files:
                (work / OWN_TEMPLATE).replace(target.with_suffix(".jinja"))
            made.replace(target)
        shutil.rmtree(work, ignore_errors=True)


def _first_fetched(job: Job, notify: OnProgress) -> Recipe | None:
    problems, preamble = [], ""
    for recipe in job.recipes:
        target = Path(job.folder, recipe.file_name)
        try:
            if not target.exists():
                _fetch(recipe, target, preamble, notify)
            return recipe
        except Exception as error:  # the hub's client has no common base for its errors
            reason = str(error).strip().partition("\n")[0] or type(error).__name__
            problems.append(f"{recipe.title} can't be fetched: {reason.rstrip('.')}.")
            preamble = f"{recipe.title} can't be fetched. "
    notify(Progress("failed", " ".join(problems)))
    return None


def _serve(job: Job, recipe: Recipe) -> Any:
    import xllamacpp

    options = xllamacpp.CommonParams()
    options.model.path = str(Path(job.folder, recipe.file_name))
    options.n_ctx = recipe.window
    # One prompt at a time. The others, such as those that extract facts, wait in the cache and aren't read again.
    options.n_parallel, options.cache_ram_mib = 1, 1024
    options.sampling.temp = _TEMPERATURE
    if recipe.template:
        own = [Path(options.model.path).with_suffix(".jinja")] if OWN_TEMPLATE in recipe.files else []
        parts = [Path(__file__).with_name(recipe.template), *own]
        options.chat_template = "".join(part.read_text(encoding="utf-8") for part in parts)
    options.hostnames, options.port, options.api_keys = ["127.0.0.1"], 0, [job.key]
    options.ui = options.endpoint_slots = options.warmup = False
    if (threads := os.environ.get("SCRUBJAY_LOCAL_THREADS", "")).isdecimal() and int(threads):
        options.cpuparams.n_threads = options.cpuparams_batch.n_threads = int(threads)
    return xllamacpp.Server(options)


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    os._exit(0)


def main() -> None:
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    reports = os.dup(1)
    os.dup2(2, 1)  # whatever the libraries print goes to the log

    def notify(report: Progress) -> None:
        os.write(reports, msgspec.json.encode(report) + b"\n")

    if recipe := _first_fetched(job, notify):
        notify(Progress("loading", f"Loading {recipe.title}."))
        server = _serve(job, recipe)
        notify(Progress("ready", f"{recipe.title} is ready.", recipe=recipe, url=server.listening_address))
        watcher.join()


if __name__ == "__main__":
    main()
