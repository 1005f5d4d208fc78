"""The warm process that forks a child for each job. It never sees a job, so no child inherits another's secrets.

With each byte on the control socket come four descriptors: the lifeline, the channel, stdout and stderr. The worker
writes the child's pid and then its exit code to the lifeline, and kills the child when the server closes its end.
"""

import gc
import importlib
import os
import selectors
import shutil
import signal
import socket
import sys
import tempfile
from contextlib import suppress
from typing import NamedTuple

from . import child, confine, function, mark


class Running(NamedTuple):
    lifeline: int
    scratch: str


def _kill_group(pid: int) -> None:
    with suppress(OSError):
        os.killpg(pid, signal.SIGKILL)


def _tell(lifeline: int, number: int) -> None:
    with suppress(OSError):
        os.write(lifeline, b"%d\n" % number)


class Worker:
    def __init__(self, control: socket.socket, scratch_root: str) -> None:
        self.control, self.scratch_root = control, scratch_root
        self.running: dict[int, Running] = {}
        self.selector = selectors.PollSelector()
        self.alarm, self.bell = os.pipe()
        os.set_blocking(self.bell, False)
        signal.set_wakeup_fd(self.bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # A service manager signals every process at once. Running tools get as long as the server gives them.
        signal.signal(signal.SIGTERM, lambda *_: None)
        self.selector.register(control, selectors.EVENT_READ)
        self.selector.register(self.alarm, selectors.EVENT_READ)

    def serve(self) -> None:
        try:
            while True:
                # One event at a time, as handling one can close the descriptor of the next.
                for key, _ in self.selector.select()[-1:]:
                    if key.fd == self.alarm:
                        os.read(self.alarm, 4096)
                        self.reap(os.WNOHANG)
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
                child.main(scratch, *streams)
            finally:
                os._exit(1)
        self.running[pid] = Running(lifeline, scratch)
        self.selector.register(lifeline, selectors.EVENT_READ, pid)
        _tell(lifeline, pid)
        for descriptor in streams:
            os.close(descriptor)

    def kill(self, pid: int) -> None:
        os.kill(pid, signal.SIGKILL)  # it may not have made its group yet
        _kill_group(pid)

    def reap(self, options: int) -> None:
        while self.running and (ended := os.waitpid(-1, options))[0]:
            pid, status = ended
            _kill_group(pid)
            lifeline, scratch = self.running.pop(pid)
            _tell(lifeline, os.waitstatus_to_exitcode(status))
            with suppress(KeyError):
                self.selector.unregister(lifeline)
            os.close(lifeline)
            with suppress(RecursionError):
                shutil.rmtree(scratch, ignore_errors=True)


def _warm_libraries() -> None:
    importlib.import_module("asyncio")
    pydantic = importlib.import_module("pydantic")
    # Most of Pydantic is imported when the first model is built.
    pydantic.TypeAdapter(pydantic.create_model("Warm", field=(int, pydantic.Field(0)))).validate_python({})


def main(control: int, libraries: bool, scratch_root: str) -> None:
    mark.mark_process()
    if libraries:
        _warm_libraries()
    confine.landlock_version()
    function.rehearse()
    gc.freeze()  # or a child's collections would copy every page
    Worker(socket.socket(fileno=control), scratch_root).serve()
