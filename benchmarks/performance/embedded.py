"""`scrubjay.open()` against LangGraph with its SQLite checkpointer, each in a process of its own."""

import json
import subprocess
import sys
from pathlib import Path

from benchmarks.performance.rig import TURNS_PER_AGENT, percentiles, report

NO_TRACING = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false"}


async def embedded(rig):
    pythons, results = {"scrubjay": sys.executable}, {}
    if rig.options.langgraph:
        pythons |= dict.fromkeys(["langgraph", "langgraph_async"], rig.options.langgraph)
    for side, python in pythons.items():
        home, script = rig.folder(), Path(__file__).with_name("embedded_turns.py")
        command = [python, "-P", script, side, home / "turns.db", str(rig.options.sized(5)), str(TURNS_PER_AGENT)]
        env = rig.environment(home) | NO_TRACING
        told = json.loads(subprocess.run(command, env=env, stdout=subprocess.PIPE, check=True, timeout=300).stdout)
        results[side] = {"version": told["version"]}
        for case, figures in told["cases"].items():
            results[side][case] = {**percentiles(figures["seconds"]), "cpu_ms": figures["cpu_ms"]}
        report(side, results[side])
    return results
