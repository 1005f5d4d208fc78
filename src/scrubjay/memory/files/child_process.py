"""Runs work whose cost an outsider controls, such as a PDF or a pattern, in a process that can be killed."""

import asyncio
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from scrubjay.domain.errors import Invalid, ScrubjayError

_MAX_MEMORY = 2 << 30


async def run_child(module: str, arguments: list[Any], seconds: float) -> Any:
    """The result of the function that the module gives to `serve`. Raises Invalid, or TimeoutError."""
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-P", "-m", module, str(seconds), stdin=PIPE, stdout=PIPE, stderr=DEVNULL
    )
    try:
        output, _ = await asyncio.wait_for(child.communicate(msgspec.msgpack.encode(arguments)), seconds)
    finally:
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    if child.returncode:
        raise Invalid("Reading it took too much memory, or crashed.")
    ok, result = msgspec.msgpack.decode(output)
    if not ok:
        raise Invalid(result)
    return result


def serve(work: Callable[..., object]) -> None:
    if sys.platform != "win32":
        import resource

        os.nice(5)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_CPU, (int(float(sys.argv[1])) + 5,) * 2)  # in case the server dies
            resource.setrlimit(resource.RLIMIT_DATA, (_MAX_MEMORY, _MAX_MEMORY))
    try:
        answer = True, work(*msgspec.msgpack.decode(sys.stdin.buffer.read()))
    except ScrubjayError as error:
        answer = False, str(error)
    sys.stdout.buffer.write(msgspec.msgpack.encode(answer))
