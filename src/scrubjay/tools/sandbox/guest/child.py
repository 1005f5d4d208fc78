"""One job, in a freshly forked process: read it, shed all rights, run it, answer."""

import ast
import json
import os
import resource
import select
import signal
import site
import sys
import tempfile
import traceback
from contextlib import suppress
from typing import Any, NoReturn

from . import confine, function

_CHANNEL = 3


def _keep_only(channel: int, stdout: int, stderr: int) -> None:
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.dup2(channel, _CHANNEL, inheritable=False)
    for name in os.listdir("/dev/fd"):
        if int(name) > _CHANNEL:
            with suppress(OSError):
                os.close(int(name))


def _enter(job: dict[str, Any], scratch: str) -> None:
    os.environ.clear()
    os.environ.update({"HOME": scratch, "TMPDIR": scratch, **job["env"]})
    tempfile.tempdir, sys.argv = None, [function.FILENAME]
    os.chdir(job["cwd"] or scratch)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Not RLIMIT_AS: Node and the JVM reserve far more than they use. Fails where the limit is lower already.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (job["memory"], job["memory"]))
    if job["grants"] is not None:
        confine.confine([*job["grants"], (scratch, "write")], job["network"])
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


def _answer(job: dict[str, Any], scratch: str) -> dict[str, Any]:
    task = job["task"]
    try:
        _enter(job, scratch)
        if "argv" in task:
            _run_program(task, scratch)
        return {"text": _run_snippet(task["snippet"])} if "snippet" in task else function.call(task)
    except BaseException as error:
        return _failure(error)


def main(scratch: str, channel: int, stdout: int, stderr: int) -> NoReturn:
    os.setsid()
    confine.die_with_parent()
    _keep_only(channel, stdout, stderr)
    if not select.select([_CHANNEL], [], [], 0)[0]:
        function.rehearse()
    with open(_CHANNEL, "rb", closefd=False) as incoming:
        job = json.loads(incoming.readline())
    pid = os.getpid()
    answer = _answer(job, scratch)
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
