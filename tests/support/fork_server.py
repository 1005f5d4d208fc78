"""Starts `python ARGS` by forking a process that has imported the server already, as imports are most of a start.

The child runs the same code as a new interpreter would, with its own arguments, environment and output.
"""

import atexit
import functools
import gc
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing import Pipe
from multiprocessing.connection import Connection

_PRELOADED = """
    scrubjay.cli scrubjay.api.server scrubjay.store.backends.sqlite scrubjay.store.backends.postgres
    aiohttp uvloop httptools jsonschema numpy prometheus_client yaml cryptography.hazmat.primitives.ciphers.aead
    scrubjay.cli.terminal.headless mcp tomlkit markdown_it PIL.Image
"""
_READ_ON_IMPORT = ("PYTHON", "LANG", "LC_", "LD_", "SSL_", "TMPDIR")  # how those variables' names begin


def spawn(arguments, env, log):
    """Returns a `Popen`, or a `Forked` where a fork does the same. Both outputs go to the open file `log`."""
    with open(os.devnull) as nothing:
        return _start(arguments, env, os.getcwd(), nothing.fileno(), log, log)


def run_to_end(arguments, env, *, input=b"", stdin=None, cwd=None):
    """Like `subprocess.run`, with both outputs as bytes. It reads the descriptor `stdin`, or `input` from a pipe."""
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with open(reading, "rb") as piped:
            process = _start(arguments, env, cwd or os.getcwd(), piped.fileno() if stdin is None else stdin, out, err)
        try:
            with suppress(BrokenPipeError), open(writing, "wb") as pipe:
                pipe.write(input)
            process.wait(100)
        finally:
            process.kill()
        out.seek(0)
        err.seek(0)
        return subprocess.CompletedProcess(arguments, process.returncode, out.read(), err.read())


def _start(arguments, env, folder, stdin, stdout, stderr):
    if sys.platform != "linux" or arguments[0] == "-c" or _read_on_import(env) != _read_on_import(_environment()):
        command = [sys.executable, *(["-P"] if arguments[0] == "-m" else []), *arguments]
        return subprocess.Popen(command, env=env, cwd=folder, stdin=stdin, stdout=stdout, stderr=stderr)
    ours, theirs = Pipe()
    with theirs:
        socket.send_fds(_requests(), [b"."], [theirs.fileno(), stdin, stdout.fileno(), stderr.fileno()])
    ours.send(([*map(os.fspath, arguments)], env, folder))
    return Forked(arguments, ours)


def spawn_fresh(arguments, env, log):
    return subprocess.Popen([sys.executable, *arguments], env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


class Forked:
    """The part of `Popen` that tests use."""

    def __init__(self, args, reports):
        self.args, self._reports, self.pid, self.returncode = args, reports, reports.recv(), None

    def poll(self, timeout=0):
        if self.returncode is None and self._reports.poll(timeout):
            with self._reports:
                self.returncode = self._reports.recv()
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _read_on_import(env):
    return {name: value for name, value in env.items() if name.startswith(_READ_ON_IMPORT)}


@functools.cache
def _environment():
    return {name: os.environ[name] for name in ("LANG", "TMPDIR", "SSL_CERT_FILE") if name in os.environ}


@functools.cache
def _requests():
    """The fork server's socket. It ends when this closes."""
    ours, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen([sys.executable, "-P", __file__], env=_environment(), stdin=theirs)
    atexit.register(process.wait)
    atexit.register(ours.close)
    return ours


def _fork_on_request():
    """Returns only in a new child, with its arguments. A parent in between reports the child's pid and exit status."""
    with socket.socket(fileno=os.dup(0)) as requests:
        while True:
            _, descriptors, _, _ = socket.recv_fds(requests, 1, 4)
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            if not descriptors:
                os._exit(0)
            if not os.fork():
                break
            for descriptor in descriptors:
                os.close(descriptor)
    with Connection(descriptors[0]) as reports:
        for number, descriptor in enumerate(descriptors[1:]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        arguments, env, folder = reports.recv()
        if pid := os.fork():
            try:
                reports.send(pid)
                reports.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
            finally:
                os._exit(0)
    for number, name in enumerate(["stdin", "stdout", "stderr"]):  # the old ones remember what kind of file they had
        errors, buffering = getattr(sys, name).errors, 1 if name == "stderr" else -1
        stream = open(number, "w" if number else "r", buffering, errors=errors, newline="\n", closefd=False)  # noqa: SIM115
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    return arguments


def main():
    gc.disable()
    for name in _PRELOADED.split():
        import_module(name)
    gc.freeze()
    gc.enable()
    match _fork_on_request():
        case ["-m", module, *rest]:
            sys.argv[1:] = rest
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case [script, *rest]:
            sys.argv[1:] = rest
            runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
