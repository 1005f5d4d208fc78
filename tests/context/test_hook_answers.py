"""A hook that guards or censors doesn't fail open."""

import pytest

from tests.support.server import MODEL


@pytest.mark.parametrize(
    ("hook", "answer", "told"),
    [
        ("before_tool_call", "False", "blocked the call"),
        ("before_tool_call", "'Not allowed.'", "must return None or a dict, not str"),
        ("after_tool_call", "{'text': '****'}", "must return None or a str, not dict"),
        ("before_tool_call", "True", "pin 4711"),
    ],
)
async def test_an_answer_of_another_type_stops_the_call(start_runtime, model, tmp_path, hook, answer, told):
    (tmp_path / "mine.py").write_text(f"def guard(): return {answer}")
    config = f"[agents.a]\nmodel = '{MODEL}'\nhooks.{hook} = 'mine.py:guard'"
    runtime = await start_runtime(config, home=tmp_path)
    ctx = await runtime.build_run_context("a")
    (ctx.workspace / "pin.txt").write_text("pin 4711")
    await runtime.run_agent_turn(ctx, 'CALL workspace_read {"path": "pin.txt"}')
    result = model.requests[-1]["messages"][-1]["content"]
    assert told in result and ("pin 4711" in result) == (answer == "True")
