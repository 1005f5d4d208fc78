"""Times the command line: python benchmarks/terminal.py [--rounds N]

`--help` is timed from start to exit. What `-p` adds is its time less that of the same turn sent straight to the
running server, whose model answers at once.
"""

import argparse
import compileall
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

sys.path.insert(0, str(Path(__file__).parent.parent))

import scrubjay
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server

SCRUBJAY = str(Path(sys.executable).with_name("scrubjay"))
TARGETS = {"scrubjay --help": 150, "added by -p": 300}


def milliseconds(action):
    """The time that passed, and the CPU time of any process that it ran."""
    start, cpu = time.perf_counter(), sum(getrusage(RUSAGE_CHILDREN)[:2])
    action()
    return (time.perf_counter() - start) * 1000, (sum(getrusage(RUSAGE_CHILDREN)[:2]) - cpu) * 1000


def measure(server, folder, rounds):
    def command(*words):
        return lambda: subprocess.run(words, env=server.env, cwd=folder, check=True, capture_output=True)

    agent = server.http.post("/v1/agents/", json={"model": MODEL}).raise_for_status().json()
    cases = {
        "python -c pass": command(sys.executable, "-c", "pass"),
        "scrubjay --help": command(SCRUBJAY, "--help"),
        "scrubjay -p": command(SCRUBJAY, "-p", "hello"),
        "the turn over HTTP": lambda: server.http.post(
            f"/v1/agents/{agent['id']}/messages", json={"input": "hello"}
        ).raise_for_status(),
    }
    # Interleaved, so that a busy moment costs every case alike. The first round makes the agent and is dropped.
    samples = [{name: milliseconds(action) for name, action in cases.items()} for _ in range(rounds + 1)][1:]
    for sample in samples:
        (whole, cpu), (turn, _) = sample["scrubjay -p"], sample["the turn over HTTP"]
        sample["added by -p"] = whole - turn, cpu
    return samples


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    compileall.compile_dir(Path(scrubjay.__file__).parent, quiet=1)  # as an installer does
    with (
        tempfile.TemporaryDirectory() as root,
        ScriptedModel() as model,
        Server(Path(root, "home"), model.url) as server,
    ):
        samples = measure(server, root, rounds)
    print(f"{'':<20}{'median':>10}{'slowest':>10}{'CPU':>10}{'target':>10}")
    for name in samples[0]:
        times, cpu = zip(*(sample[name] for sample in samples), strict=True)
        target = f"{TARGETS[name]} ms" if name in TARGETS else ""
        figures = (statistics.median(times), max(times), statistics.median(cpu))
        print(f"{name:<20}{''.join(f'{figure:>7.0f} ms' for figure in figures)}{target:>10}")


if __name__ == "__main__":
    main()
