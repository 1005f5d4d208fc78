import subprocess
import sys
from pathlib import Path

from tests.support.server import environment

DESK = Path(__file__).parents[2] / "examples" / "support-desk" / "desk.py"


def test_a_customer_stays_with_the_specialist_across_runs_of_the_example(model, tmp_path):
    def talk(*lines):
        options = {"cwd": tmp_path, "env": environment(tmp_path / "home", model.url), "text": True}
        return subprocess.run(
            [sys.executable, DESK], input="\n".join(lines), capture_output=True, check=True, **options
        ).stdout.splitlines()

    assert talk("hello", "CALL navigate_to_repairs") == [
        "triage: echo: hello",
        "repairs: You are through to repairs. What is wrong with the bicycle?",
    ]
    again = talk(
        "a flat tyre", "CALL navigate_to_triage", "CALL navigate_to_refunds", 'CALL find_order {"number": "A-100"}'
    )
    assert [line.partition(":")[0] for line in again] == ["repairs", "triage", "refunds", "refunds"]
    assert again[-1] == "refunds: done: A helmet, 49 euros, delivered 12 days ago."
