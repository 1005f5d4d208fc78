"""Measures Scrubjay, and writes the figures as JSON and as Markdown tables beside it.

    python -m benchmarks.performance [PART ...] [--out FILE.json]

With no part named, all of them run. A part replaces its own figures in the file and keeps the others'. `report`
measures nothing, and only writes the tables again. See benchmarks/README.md. This needs Linux.
"""

import argparse
import json
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

import apsw
import uvloop

from benchmarks.performance.chart import draw
from benchmarks.performance.embedded import embedded
from benchmarks.performance.footprint import endurance, start, streams
from benchmarks.performance.frameworks import frameworks
from benchmarks.performance.rig import ROOT, Rig, report
from benchmarks.performance.scale import scale
from benchmarks.performance.steps import handoff, prefix
from benchmarks.performance.tables import markdown
from benchmarks.performance.turns import turns

PARTS = {
    part.__name__: part for part in (turns, frameworks, start, streams, handoff, embedded, prefix, scale, endurance)
}


class Options(argparse.Namespace):
    def sized(self, full):
        return max(1, round(full * self.size))


def parse():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=", ".join([*PARTS, "report"]))
    add("--out", type=Path, default=ROOT / "benchmarks" / "results" / "performance.json")
    add("--publish", action="store_true", help="put the tables and the chart into docs/performance.md")
    add("--size", type=float, default=1.0, help="a share of the full counts of streams, agents and turns")
    add("--folder", type=Path, help="where stores are made; it must be on a real disk (default: the temporary folder)")
    add("--no-embedder", dest="embedder", action="store_false", help="turn the local embedder off")
    add("--seconds", type=float, default=5, help="turns: the time for each case")
    add("--passes", type=int, default=5, help="turns: how often each server is measured")
    add("--cases", nargs="+", metavar="CASE", help="turns: only these")
    add("--peer", metavar="URL", help="turns: another server that speaks the API")
    add("--model-url", metavar="URL", help="turns: the peer's scripted model, which all servers then use")
    add("--peer-pid", type=int, help="turns: to count its CPU time")
    add("--model-pid", type=int, help="turns: to count its CPU time")
    add("--agno", metavar="PYTHON", help="frameworks: the interpreter of an environment that has Agno")
    add("--mastra", type=Path, metavar="DIR", help="frameworks: a folder whose node_modules has Mastra")
    add("--stores", type=Path, help="scale: a folder that keeps the filled stores for the next run")
    add("--langgraph", metavar="PYTHON", help="embedded: the interpreter of an environment that has LangGraph")
    options = parser.parse_args(namespace=Options())
    if unknown := set(options.parts) - {*PARTS, "report"}:
        parser.error(f"no part is named {unknown.pop()}")
    if options.peer and not options.model_url:
        parser.error("--peer needs --model-url")
    if options.passes < 1:
        parser.error("--passes must be 1 or more")
    if not 0.001 <= options.size <= 10:
        parser.error("--size must be between 0.001 and 10")
    return options


def machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    # A virtual machine may give one name to processors of very different speeds.
    kind = f" (family {cpu['cpu family']}, model {cpu['model']})" if "cpu family" in cpu else ""
    return {
        "cpu": cpu.get("model name", platform.machine()) + kind,
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "python": platform.python_version(),
        "sqlite": apsw.sqlite_lib_version(),
    }


def run_part(name, options):
    describe = ["git", "describe", "--always", "--dirty"]
    commit = subprocess.run(describe, cwd=ROOT, capture_output=True, text=True).stdout.strip()
    started, load = time.monotonic(), round(os.getloadavg()[0], 1)
    with Rig(options) as rig:
        figures = uvloop.run(PARTS[name](rig))
    conditions = {"commit": commit, "size": options.size, "embedder": options.embedder, "load_before": load}
    return {**conditions, "seconds": round(time.monotonic() - started), "figures": figures}


def publish(results):
    page, figures = ROOT / "docs" / "performance.md", markdown(results, targets=False)
    if "turns" in results:
        page.with_suffix(".svg").write_text(draw(results["turns"]["figures"]))
        figures = f"![A chart of the first table below](performance.svg)\n\n{figures}"
    between = re.compile(r"(?<=--publish -->\n).*(?=<!-- end of figures)", re.DOTALL)
    page.write_text(between.sub(lambda _: f"{figures}\n", page.read_text()))


def main():
    options, failed = parse(), []
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped too
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 65536), most))
    options.out.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(options.out.read_text()) if options.out.exists() else {}
    for name in [name for name in options.parts or PARTS if name != "report"]:
        report(f"== {name}")
        try:
            results |= {"machine": machine(), name: run_part(name, options)}
        except Exception:  # the other parts are still worth having
            traceback.print_exc()
            results.pop(name, None)
            failed.append(name)
        options.out.write_text(json.dumps(results, indent=1) + "\n")
    print(markdown(results))
    if options.publish:
        publish(results)
    sys.exit(f"These parts failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
