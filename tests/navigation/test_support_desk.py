import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.server import environment

DESK = Path(__file__).parents[2] / "examples" / "support-desk" / "desk.py"


@pytest.fixture
def talk(model, tmp_path):
    def talk(*lines, customer="ada"):
        options = {"cwd": tmp_path, "env": environment(tmp_path / "home", model.url), "text": True}
        return subprocess.run(
            [sys.executable, DESK, customer], input="\n".join(lines), capture_output=True, check=True, **options
        ).stdout.splitlines()

    return talk


def test_the_same_agents_keep_two_customers_apart(talk, model):
    look = 'CALL conversation_search {"query": "frame number"}'
    note = 'CALL memory_insert {"label": "bicycle", "new_string": "Frame number WX9921"}'
    assert "WX9921" in talk("CALL navigate_to_repairs", f"My frame number is WX9921 >{note}")[-1]

    model.reset()
    order = 'CALL find_order {"number": "A-100", "user_id": "ada"}'
    replies = talk("hello", "CALL navigate_to_repairs", look, "CALL navigate_to_triage", customer="bo")
    assert [line.partition(":")[0] for line in replies] == ["triage", "repairs", "repairs", "triage"]
    talk("CALL navigate_to_refunds", order, customer="bo")
    assert "WX9921" not in str(model.requests) and "helmet" not in str(model.requests)

    assert "WX9921" in talk("CALL navigate_to_triage", look)[-1]


def test_a_customer_stays_with_the_specialist_across_runs_of_the_example(talk):
    assert talk("hello", "CALL navigate_to_repairs") == [
        "triage: echo: hello",
        "repairs: You are through to repairs. What is wrong with the bicycle?",
    ]
    again = talk(
        "a flat tyre", "CALL navigate_to_triage", "CALL navigate_to_refunds", 'CALL find_order {"number": "A-100"}'
    )
    assert [line.partition(":")[0] for line in again] == ["repairs", "triage", "refunds", "refunds"]
    assert again[-1] == "refunds: done: A helmet, 49 euros, delivered 12 days ago."
