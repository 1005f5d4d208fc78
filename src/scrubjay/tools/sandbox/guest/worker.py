"""The warm process that forks a child for each job. It never sees a job, so no child inherits another's secrets.

With each byte on the control socket come four descriptors: the lifeline, the channel, stdout and stderr. The worker
writes to the lifeline the child's pid and scratch folder, and later its exit code and whether it was refused a
connection. It kills the child when the server closes its end.
"""

import gc
import importlib
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import suppress
from typing import NamedTuple

from . import child, confine, function, mark, mounts
from .destinations import Destinations
from .supervisor import Supervisor

_MAX_RULES_BYTES = 1 << 18


class Running(NamedTuple):
    lifeline: int
    scratch: str
    handover: socket.socket


def _kill_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _report(lifeline: int, *words: object) -> None:
    with suppress(OSError):
        os.write(lifeline, " ".join(map(str, words)).encode() + b"\n")


def _remove(scratch: str) -> None:
    with suppress(RecursionError, OSError):
        shutil.rmtree(scratch, ignore_errors=True)
        if os.path.exists(scratch):  # the code closed a folder to its own user
            os.chmod(scratch, 0o700)
            for parent, folders, _ in os.walk(scratch):
                for path in (os.path.join(parent, name) for name in folders):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
            shutil.rmtree(scratch, ignore_errors=True)


class SandboxWorker:
    def __init__(self, control: socket.socket, scratch_root: str, isolated: bool) -> None:
        self.control, self.scratch_root, self.isolated = control, scratch_root, isolated
        self.running: dict[int, Running] = {}
        self.supervisors: dict[int, Supervisor] = {}
        self.open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError):  # it holds every call's unconnected sockets
            resource.setrlimit(resource.RLIMIT_NOFILE, (self.open_files[1], self.open_files[1]))
        self.selector = selectors.PollSelector()
        self.wakeup_reader, self.wakeup_writer = os.pipe()
        os.set_blocking(self.wakeup_writer, False)
        signal.set_wakeup_fd(self.wakeup_writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A service manager signals every process at once. Running tools get as long as the server gives them.
        signal.signal(signal.SIGTERM, lambda *_: None)
        self.selector.register(control, selectors.EVENT_READ)
        self.selector.register(self.wakeup_reader, selectors.EVENT_READ)

    def serve(self) -> None:
        try:
            while True:
                # One event at a time, as handling one can close the descriptor of the next.
                for key, _ in self.selector.select()[-1:]:
                    if key.fd == self.wakeup_reader:
                        os.read(self.wakeup_reader, 4096)
                        self.reap(os.WNOHANG)
                    elif key.data and key.fd != self.running[key.data].lifeline:
                        self.selector.unregister(key.fd)
                        self.supervise(key.data)
                    elif key.data:
                        self.selector.unregister(key.fd)
                        self.kill(key.data)
                    elif descriptors := socket.recv_fds(self.control, 1, 4)[1]:
                        self.fork(*descriptors)
                    else:
                        return
        finally:
            for pid in self.running:
                self.kill(pid)
            self.reap(0)

    def fork(self, lifeline: int, *streams: int) -> None:
        try:
            os.makedirs(self.scratch_root, exist_ok=True)
            scratch = os.path.realpath(tempfile.mkdtemp(dir=self.scratch_root))
            handover, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
            pid = os.fork()
        except OSError as error:  # a full disk or process table must not end the calls that are running
            print(f"The sandbox couldn't start a process: {error}", file=sys.stderr)
            for descriptor in (lifeline, *streams):
                os.close(descriptor)
            return
        if pid == 0:
            try:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_NOFILE, self.open_files)
                gc.freeze()  # a supervisor's socket, if collected, would close a descriptor that has a new use
                child.main(scratch, self.isolated, theirs.fileno(), *streams)
            finally:
                os._exit(1)
        self.running[pid] = Running(lifeline, scratch, handover)
        theirs.close()
        self.selector.register(handover, selectors.EVENT_READ, pid)
        self.selector.register(lifeline, selectors.EVENT_READ, pid)
        _report(lifeline, pid, os.path.basename(scratch))
        for descriptor in streams:
            os.close(descriptor)

    def supervise(self, pid: int) -> None:
        """The child sends this before it runs any of the job's code."""
        rules, listeners, _, _ = socket.recv_fds(self.running[pid].handover, _MAX_RULES_BYTES, 1)
        for listener in listeners:
            self.supervisors[pid] = Supervisor(listener, Destinations(**json.loads(rules)))
            try:
                threading.Thread(target=self.supervisors[pid].serve, daemon=True).start()
            except RuntimeError:  # with the listener closed, the child can't make a socket
                os.close(listener)

    def kill(self, pid: int) -> None:
        os.kill(pid, signal.SIGKILL)  # it may not have made its group yet
        _kill_group(pid)

    def reap(self, options: int) -> None:
        while self.running and (ended := os.waitpid(-1, options))[0]:
            pid, status = ended
            if pid not in self.running:  # an orphan of some call
                continue
            _kill_group(pid)
            lifeline, scratch, handover = self.running.pop(pid)
            supervisor = self.supervisors.pop(pid, None)
            _report(lifeline, os.waitstatus_to_exitcode(status), int(bool(supervisor and supervisor.refused)))
            for descriptor in (lifeline, handover.fileno()):
                with suppress(KeyError):
                    self.selector.unregister(descriptor)
            os.close(lifeline)
            handover.close()
            _remove(scratch)


def _warm_libraries() -> None:
    importlib.import_module("asyncio")
    importlib.import_module("jsonschema")
    pydantic = importlib.import_module("pydantic")
    # Most of Pydantic is imported when the first model is built.
    pydantic.TypeAdapter(pydantic.create_model("Warm", field=(int, pydantic.Field(0)))).validate_python({})


def main(control: int, libraries: bool, confined: bool, scratch_root: str) -> None:
    mark.mark_process()
    os.umask(0o077)
    confine.adopt_orphans()
    isolated = confined and mounts.are_allowed()
    if libraries:
        _warm_libraries()
    confine.landlock_version()
    function.warm_up()
    gc.freeze()  # or a child's collections would copy every page
    SandboxWorker(socket.socket(fileno=control), scratch_root, isolated).serve()
