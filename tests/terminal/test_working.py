"""Work on code in the chat, in a real pseudo-terminal."""

import json
import os
from datetime import UTC, datetime

from tests.support import facts
from tests.support.scripted_model import text_of
from tests.support.terminal import IDLE, call
from tests.support.waiting import wait_for


def test_a_plan_is_approved_and_its_edit_is_undone_after_a_restart(user, model):
    target = user.folder / "calc.py"
    target.write_text("x = 1\n")
    chat = user.chat()
    chat.say(
        "\n".join(["/plan", call("shell", command="wc -l calc.py"), call("shell", command="rm calc.py"), "SAY Fix x."])
    )
    chat.wait("1 calc.py", "Plan mode allows only reading", "● Fix x.", "Go ahead with this plan?")
    assert "Plan mode" in model.requests[-1]["messages"][0]["content"]
    chat.press("a")
    chat.wait("echo: Go ahead with the plan.", "accept-edits")
    assert "Plan mode" not in model.requests[-1]["messages"][0]["content"]
    chat.say(call("edit", path="calc.py", old_string="1", new_string="2"), "done: Changed calc.py.")
    chat.kill()

    shown = user.run(
        stdin="/diff\n/undo\n/undo\n/export notes.md\n/export typo/notes.md\n/export ~no-such-user/a.md\nnext", status=1
    ).stdout
    assert "There is no folder" in shown and not (user.folder / "typo").exists()
    assert all(text in shown for text in ("- x = 1", "+ x = 2", "Took back the edits to calc.py.", "no edits here"))
    assert target.read_text() == "x = 1\n" and "took back your edits to: calc.py" in json.dumps(model.requests[-1])
    assert "    shell wc -l calc.py\n    1 calc.py" in (user.folder / "notes.md").read_text()


def test_output_comes_live_typing_steers_and_a_reminder_appears(user, model, new_agent):
    chat = user.chat("-a", new_agent(tools=["set_reminder"]).id, "--permission-mode", "unrestricted")
    chat.say(call("shell", command="echo half$((1+1))way; until [ -e go ]; do sleep 0.05; done") + "\nSAY Unsteered.")
    chat.wait("half2way")
    chat.press("SAY Steered.\r")
    chat.wait("❯ SAY Steered.", "half2way", "Esc cancels")
    wait_for(lambda: chat.text and user.json("runs", "list")[0]["status"] == "created")
    (user.folder / "go").touch()
    assert "● Unsteered." not in chat.wait("● Steered.", IDLE)

    chat.say("WAIT typed\nSAY First.")
    chat.wait("SAY First.", "Thinking")
    chat.press(call("write", path="late.txt", content="x") + "\r")
    chat.wait("late.txt")
    model.release("typed")
    chat.wait("● First.", "done: Created late.txt.", IDLE)

    chat.say("!echo $((6*7)); false", "42", "Exit status 1.")
    chat.say("/init", "echo: /init")
    assert "42\nExit status 1." in text_of(model.requests[-1]["messages"][-1])

    chat.say(call("set_reminder", message="SAY Tea is ready.", after="1s"), "is set")
    chat.press("half a sente")
    chat.wait("● Reminder", "Tea is ready.", "❯ half a sente")


def test_a_subtask_has_the_tools_and_permissions_but_not_the_history(user, model):
    (user.folder / "hives.txt").write_text("hive 7 is weak")
    task = "\n".join([call("write", path="x", content="x"), call("read", path="hives.txt"), "SAY Seven."])
    result = user.ask(f"a private remark\n{call('subtask', task=task)}")
    assert (result["result"], result["num_turns"]) == ("done: Seven.", 5)
    assert [denial["tool"] for denial in result["permission_denials"]] == ["write"]
    *_, inner, outer = map(json.dumps, model.requests)
    assert "hive 7" in inner and "private remark" not in inner and '"subtask"' not in inner and "hive 7" not in outer
    assert os.listdir(user.folder) == ["hives.txt"]


def test_search_takes_days_in_the_users_zone(user, client, new_agent):
    agent, user.env["TZ"] = new_agent(), "Etc/GMT-14"
    client.agents.passages.create(agent.id, text="The heron came.", created_at=datetime(2026, 3, 1, 20, tzinfo=UTC))
    for day, count in (("2026-03-01", 0), ("2026-03-02", 1)):
        assert len(user.json("search", agent.id, "heron", "--since", day, "--until", day)["passages"]) == count


def test_facts_are_listed_corrected_and_deleted(user, model, http, new_agent):
    agent, model.answer = new_agent(extra_body={"profile": {"facts": True}}), facts.answer
    http.post(f"/v1/agents/{agent.id}/messages", json={"input": "My cat is Tom. My city is Oslo. My car is red."})
    path = f"/v1/agents/{agent.id}/facts"
    http.post(f"{path}/extract")
    first, _, third = (fact["text"] for fact in http.get(path).json())
    lines = "/memory\n/memory delete 1\n/memory correct 2 The user keeps bees.\n/memory delete 4"
    shown = user.run("-a", agent.id, stdin=lines, status=1).stdout
    assert all(text in shown for text in (third, f"Deleted: {first}", "No fact 4"))
    assert sorted(fact["text"] for fact in http.get(path).json()) == sorted(["The user keeps bees.", third])
