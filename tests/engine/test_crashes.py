"""Kills a real server at every named point of a turn that does everything."""

import json
from collections import Counter
from pathlib import Path

import httpx
import pytest

from tests.support.histories import TOUCH, assert_calls_are_paired, history, texts, touches
from tests.support.scripted_model import Step
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

LAUNCHER = [str(Path(__file__).parents[1] / "support" / "crashing.py")]
ASK = "send_message_to_agent_and_wait_for_reply"


class Crashy:
    """A server that is started again whenever it is found dead, and a client that tries until it is heard."""

    def __init__(self, server):
        self.server, self.deaths = server.start(LAUNCHER), 0

    def arm(self, point=None):
        (self.server.home / "crash-points").write_text("")
        (self.server.home / "crash-at").write_text(point or "")

    def call(self, method, path, **body):
        while True:
            try:
                return self.server.http.request(method, path, json=body or None).raise_for_status().json()
            except httpx.TransportError:
                self.server.process.wait(30)
                self.deaths += 1
                self.arm()
                self.server.start(LAUNCHER)

    def send(self, agent, otid, **message):
        return self.call("POST", f"/v1/agents/{agent}/messages/async", messages=[{"otid": otid, **message}])["id"]

    def ended(self, run_id):
        return wait_for(lambda: self.call("GET", f"/v1/runs/{run_id}")["stop_reason"])


@pytest.fixture
def crashy(tmp_path, model):
    server = Server(tmp_path, model.url, config="[server]\nlease_seconds = 1")
    if server.db == ":memory:":
        pytest.skip("nothing outlives a crash in memory")
    yield Crashy(server)
    server.kill()


def play_everything(crashy, model, case, point):
    def agent(**fields):
        return crashy.call("POST", "/v1/agents/", model=MODEL, **fields)["id"]

    child, target = agent(), agent()
    first = agent(
        tools=["touch", "risky", ASK],
        memory_blocks=[{"label": "human", "value": ""}],
        context_window_limit=4000,
        initial_message_sequence=[{"role": "user", "content": f"seed {n} " + "words " * 100} for n in range(30)],
        profile={"navigation": [{"to": target, "name": "hand_over", "execute_message": "SAY first answered"}]},
    )
    script = [
        f"WAIT gate{case}",
        'CALL memory_insert {"label": "human", "new_string": "fact"}',
        f'CALL touch {{"mark": "plain{case}"}}',
        f'CALL risky {{"mark": "approved{case}"}}',
        f"CALL {ASK} " + json.dumps({"other_agent_id": child, "message": "SAY child answered"}),
        "CALL hand_over",
    ]
    sent = ["\n".join(script), "SAY second answered", "FAIL 400"]
    crashy.arm(point)
    runs = [crashy.send(first, f"m{n}", role="user", content=text) for n, text in enumerate(sent)]
    model.release(f"gate{case}")
    assert crashy.ended(runs[0]) == "requires_approval"
    waiting = crashy.call("GET", f"/v1/agents/{first}")["pending_approval"]["tool_call"]["tool_call_id"]
    answer = crashy.send(first, "yes", type="approval", approvals=[{"tool_call_id": waiting, "approve": True}])
    assert [crashy.ended(run) for run in (answer, *runs[1:])] == ["end_turn", "end_turn", "llm_api_error"]

    if point:  # the last commit can be read a moment before the server dies of it
        wait_for(lambda: crashy.call("GET", "/v1/health/") and crashy.deaths > case)

    http = crashy.server.http
    messages = history(http, first)
    assert texts(messages, "user")[30:] == [sent[0], "SAY first answered", *sent[1:]]
    assert texts(messages, "assistant") == ["first answered", "second answered"]
    assert sum("system_alert" in str(message.get("content")) for message in messages) == 1
    assert_calls_are_paired(messages)
    assert http.get(f"/v1/agents/{first}/core-memory/blocks/human").json()["value"].count("fact") == 1
    assert texts(history(http, child), "assistant") == ["child answered"]
    assert http.get(f"/v1/conversations/{first}/navigation").json()["stack"] == [target]
    results = [message for message in messages if message.get("name") in ("touch", "risky") and "status" in message]
    for result, mark in zip(results, (f"plain{case}", f"approved{case}"), strict=True):
        assert touches(model)[mark] == 1 or (touches(model)[mark] == 0 and "unknown" in result["tool_return"])


@pytest.mark.timeout(900)
def test_a_crash_at_any_named_point_loses_and_repeats_nothing(crashy, model):
    model.answer = lambda request: None if request.get("tools") else Step(text="A summary.")
    for name in ("touch", "risky"):
        source = TOUCH.format(name=name, url=model.url)
        crashy.call("POST", "/v1/tools/", source_code=source, default_requires_approval=name == "risky")
    play_everything(crashy, model, "dry", None)
    points = crashy.server.home / "crash-points"
    wait_for(lambda: "after_failure" in points.read_text())
    passed = Counter(points.read_text().split())
    commits = {"accept", "compaction", "calls", "results", "approval", "reply", "failure"}
    assert set(passed) == {f"{when}_{commit}" for when in ("before", "after") for commit in commits}
    for case, point in enumerate(f"{name} {n + 1}" for name, count in passed.items() for n in range(count)):
        print("crashing at", point)
        play_everything(crashy, model, case, point)
        assert crashy.deaths == case + 1
