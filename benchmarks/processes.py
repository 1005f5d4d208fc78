"""What a process costs, with its descendants. The figures come from /proc, so this needs Linux."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def family(pid):
    pids = [pid]
    for thread in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            pids += [each for child in thread.read_text().split() for each in family(int(child))]
    return pids


def cpu_seconds(pid, children=True):
    """Of a process and all its descendants, living or reaped."""
    total = 0
    for each in family(pid) if children else [pid]:
        with suppress(OSError):
            reaped = Path(f"/proc/{each}/stat").read_text().rpartition(")")[2].split()[13:15] if children else ()
            # The process's own CPU clock, as clock_getcpuclockid(3) names it: /proc counts only in ticks of 10 ms.
            total += time.clock_gettime(~each << 3 | 2) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")
    return total


def memory_mib(pid, field="VmRSS", children=True):
    """Resident now, or at most so far with `VmHWM`. Pages that processes share count once for each."""
    total = 0
    for each in family(pid) if children else [pid]:
        with suppress(OSError, IndexError):
            total += int(Path(f"/proc/{each}/status").read_text().split(f"{field}:")[1].split()[0])
    return round(total / 1024, 1)
