"""Installs a tool's `pip_requirements`, once for each distinct set."""

import asyncio
import hashlib
import importlib.util
import os
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from scrubjay.domain.errors import Invalid

_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]*"
_BOUND = r"(?:[=!<>~]=|[<>]) ?[A-Za-z0-9.*+!]+"
_REQUIREMENT = re.compile(rf"(?P<name>{_NAME})(?:\[{_NAME}(?:, ?{_NAME})*\])? ?(?:{_BOUND}(?:, ?{_BOUND})*)?")
_ARCHIVE = re.compile(r"\.(whl|zip|tar|t[gbxl]z2?|tar\.\w+)$", re.IGNORECASE)
_PASSED_ON = re.compile(r"PATH|HOME|TMPDIR|(PIP|UV|SSL|XDG)_.*|.*_PROXY|.*_CA_BUNDLE", re.IGNORECASE)
_TIMEOUT = 600


def check_requirement(requirement: str) -> str:
    match = _REQUIREMENT.fullmatch(requirement)
    if not match or _ARCHIVE.search(match["name"]) or _ARCHIVE.search(requirement):
        raise Invalid(f"{requirement!r} is not a package's name with an optional version. URLs and paths are refused.")
    return requirement


def _installer() -> list[str]:
    if uv := shutil.which("uv", path=os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])):
        return [uv, "pip", "install", "--python", sys.executable, "--compile-bytecode"]
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input"]
    raise Invalid("Installing a tool's pip_requirements needs uv or pip on the server, and neither was found.")


async def _install(requirements: Sequence[str], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".new-") as draft:
        process = await asyncio.create_subprocess_exec(
            # Wheels only: building a package would run its code outside the sandbox.
            *(*_installer(), "--quiet", "--only-binary", ":all:", "--target", "packages", "--", *requirements),
            cwd=draft,
            env={name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        try:
            output = (await asyncio.wait_for(process.communicate(), _TIMEOUT))[0].decode(errors="replace")
        except TimeoutError:
            output = f"it took more than {_TIMEOUT} seconds"
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()
        if process.returncode:
            reason = re.sub(r"://[^/\s]*@", "://", output.strip())[-1500:]
            raise Invalid(f"Couldn't install {', '.join(requirements)}: {reason}")
        with suppress(OSError):  # another server on the same folder was first
            Path(draft, "packages").rename(target)


class Packages:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._installing: dict[Path, asyncio.Task[None]] = {}

    async def provide(self, requirements: Sequence[str]) -> Path:
        """The folder that holds the packages."""
        wanted = sorted({check_requirement(each) for each in requirements})
        key = "\n".join([sys.implementation.cache_tag, sysconfig.get_platform(), *wanted])
        target = self._folder / hashlib.sha256(key.encode()).hexdigest()[:20]
        if not target.exists():
            if target not in self._installing:
                task = self._installing[target] = asyncio.create_task(_install(wanted, target))
                task.add_done_callback(lambda _: self._installing.pop(target))
            await asyncio.shield(self._installing[target])
        return target

    async def close(self) -> None:
        for task in self._installing.values():
            task.cancel()
        await asyncio.gather(*self._installing.values(), return_exceptions=True)
