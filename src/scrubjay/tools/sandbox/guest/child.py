"""Runs one job in a freshly forked process: reads it, drops privileges, runs it and sends the result."""

import ast
import fcntl
import json
import os
import resource
import select
import signal
import site
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from . import confine, function, mounts

_CHANNEL, _HANDOVER = 3, 4


def _keep_only(*descriptors: int) -> None:
    """Makes these stdout, stderr, the channel and the handover, and closes all other descriptors."""
    spare = [fcntl.fcntl(each, fcntl.F_DUPFD, _HANDOVER + 1) for each in descriptors]
    for number, each in enumerate(spare, 1):
        os.dup2(each, number, inheritable=number < _CHANNEL)
    for name in os.listdir("/dev/fd"):
        if int(name) > _HANDOVER:
            with suppress(OSError):
                os.close(int(name))


def _limit(kind: int, value: int) -> None:
    with suppress(ValueError):  # where the limit is lower already
        resource.setrlimit(kind, (value, value))


def _limit_processes(limit: int, isolated: bool) -> None:
    """The kernel counts those of the user namespace, or without one all of the user's. The server counts exactly."""
    if isolated and confine.landlock_version() > 1:  # Linux 5.13 doesn't count by namespace
        _limit(resource.RLIMIT_NPROC, limit)
    elif sys.platform == "linux":
        with suppress(OSError), open("/proc/loadavg", "rb") as file:
            _limit(resource.RLIMIT_NPROC, int(file.read().split()[3].partition(b"/")[2]) + 2 * limit)


def _confine(job: dict[str, Any], scratch: str, isolated: bool) -> None:
    grants = [*job["grants"], (scratch, "write")]
    if isolated:
        mounts.arrange(job["grants"], job["private"], scratch, job["cwd"] or scratch)
        grants += [(folder, "write") for folder in job["private"]]
    destinations = job["destinations"]
    listener = confine.confine(grants, job["network"], listen=not destinations["public_only"])
    if listener is not None:
        handover = socket.socket(fileno=_HANDOVER)
        socket.send_fds(handover, [json.dumps(destinations).encode()], [listener])
        handover.detach()
        os.close(listener)


def _enter(job: dict[str, Any], scratch: str, isolated: bool) -> None:
    os.environ.clear()
    os.environ.update({"HOME": scratch, "TMPDIR": scratch, **job["env"]})
    tempfile.tempdir, sys.argv = None, [function.FILENAME]
    _limit_processes(job["processes"], isolated)
    if job["grants"] is not None:
        _confine(job, scratch, isolated)
    os.close(_HANDOVER)
    os.chdir(job["cwd"] or scratch)
    _limit(resource.RLIMIT_CORE, 0)
    _limit(resource.RLIMIT_DATA, job["memory"])  # not RLIMIT_AS: Node and the JVM reserve far more than they use
    _limit(resource.RLIMIT_FSIZE, job["file_size"])
    if job["packages"]:
        sys.path.insert(0, job["packages"])
        site.addsitedir(job["packages"])


def _run_program(task: dict[str, Any], scratch: str) -> NoReturn:
    argv = task["argv"]
    if script := task.get("script"):
        argv = [*argv, os.path.join(scratch, script["name"])]
        with open(argv[-1], "w", encoding="utf-8") as file:
            file.write(script["text"])
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program would inherit that
    os.execvp(argv[0], argv)


def _run_snippet(source: str) -> str:
    """As in a notebook, the value of a final expression is the result."""
    tree, namespace = ast.parse(source, function.FILENAME), function.new_module(source, "__main__")
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    sys.path.append(os.getcwd())
    try:
        exec(compile(tree, function.FILENAME, "exec"), namespace)
        if not isinstance(last, ast.Expr):
            return ""
        value = eval(compile(ast.Expression(last.value), function.FILENAME, "eval"), namespace)
    except SystemExit as stop:
        if stop.code:
            raise
        return ""
    return "" if value is None else repr(value)


def _failure(error: BaseException) -> dict[str, Any]:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != function.FILENAME:
        frames = frames.tb_next
    if frames:
        traceback.print_exception(type(error), error, frames)
    detail = "the memory limit was reached" if isinstance(error, MemoryError) else str(error)
    return {"ok": False, "text": f"{type(error).__name__}: {detail}"}


def _answer(job: dict[str, Any], scratch: str, isolated: bool) -> dict[str, Any]:
    task = job["task"]
    try:
        _enter(job, scratch, isolated)
        if "argv" in task:
            _run_program(task, scratch)
        return {"text": _run_snippet(task["snippet"])} if "snippet" in task else function.call(task)
    except BaseException as error:
        return _failure(error)


def main(scratch: str, isolated: bool, handover: int, channel: int, stdout: int, stderr: int) -> NoReturn:
    """`isolated` says that it gets mounts of its own. Its seccomp listener goes to the worker through `handover`."""
    os.setsid()
    _keep_only(stdout, stderr, channel, handover)
    if isolated:
        mounts.enter()
    confine.die_with_parent()
    if not select.select([_CHANNEL], [], [], 0)[0]:
        function.warm_up()
    with open(_CHANNEL, "rb", closefd=False) as incoming:
        job = json.loads(incoming.readline())
    pid = os.getpid()
    answer = _answer(job, scratch, isolated)
    text, limit = answer["text"], job["max_text"]
    if len(text) > limit:
        answer["text"] = f"{text[:limit]}\n[truncated: {len(text)} characters, limit {limit}]"
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    if os.getpid() == pid:  # the job may have forked
        with open(_CHANNEL, "wb") as outgoing:
            outgoing.write(json.dumps(answer).encode())
    os._exit(0 if answer.get("ok", True) else 1)
