"""Where a start lands, and what is remembered of it."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scrubjay.cli.terminal.state import State
from tests.support.server import MODEL
from tests.support.terminal import User


def place(result):
    return result["agent_id"], result["conversation_id"]


def test_each_folder_resumes_its_own_conversation_of_the_last_agent(user, client, tmp_path):
    first = user.ask("one")
    assert {block.label for block in client.agents.blocks.list(first["agent_id"])} == {"human", "persona"}
    elsewhere = user.ask("two", cwd=tmp_path)
    assert elsewhere["agent_id"] == first["agent_id"]
    assert elsewhere["conversation_id"] != first["conversation_id"]
    assert place(user.ask("three")) == place(first)

    assert user.ask("four", "--new-agent")["agent_id"] != first["agent_id"]
    assert place(user.ask("five", cwd=tmp_path)) == place(elsewhere)
    assert list(user.folder.iterdir()) == []


def test_a_deleted_conversation_or_agent_gives_a_notice_and_a_new_one(user, client):
    first = user.ask("one", "--new")
    client.conversations.delete(first["conversation_id"])
    assert "conversation" in user.run("-p", "two").stderr
    client.agents.delete(first["agent_id"])
    done = user.run("-p", "three", "--output-format", "json")
    assert "no longer exists" in done.stderr
    assert json.loads(done.stdout)["agent_id"] != first["agent_id"]


def test_an_outage_never_makes_an_agent(tmp_path):
    seen = []

    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.path)
            self.send_error(503)

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Failing) as failing:
        url = f"http://127.0.0.1:{failing.server_port}"
        with User(tmp_path, SCRUBJAY_URL=url) as user:
            state = State(user.home, url, user.folder)
            state.remember("agent-1", "conv-1")
            threading.Thread(target=failing.serve_forever, args=(0.01,), daemon=True).start()
            assert "503" in user.run("-p", "hi", status=1).stderr
            failing.shutdown()
    assert seen == ["/v1/health/", "/v1/agents/agent-1"]
    assert state.read()[1] == {"agent": "agent-1", "conversation": "conv-1"}


def test_headless_lists_the_pins_that_still_exist(user, server, client, new_agent):
    kept, gone = new_agent(), new_agent()
    state = State(user.home, server.url, user.folder)
    state.pin(kept.id, local=True)
    state.pin(gone.id)
    client.agents.delete(gone.id)
    done = user.run("-p", "hi", status=2)
    assert kept.id in done.stderr and "--agent" in done.stderr and gone.id not in done.stderr
    assert done.stdout == ""


def test_with_no_default_model_headless_says_which_flag_to_pass(tmp_path, start_server, model):
    config = f'[providers.lab]\nkind = "openai"\nbase_url = "{model.url}/nothing-here"\n'
    server = start_server(config=config, env={"OPENAI_API_KEY": None, "OPENAI_BASE_URL": None})
    if server.http.get("/v1/models/default").json()["handle"]:
        pytest.skip("this computer has a model of its own")
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        assert "--model" in user.run("-p", "hi", status=2).stderr
    assert server.client.agents.list().items == []


def test_flags_name_the_place(user, new_agent, client, model):
    agent, other = new_agent(name="Flag Tester"), new_agent()
    assert place(user.ask("hi", "--agent", "flag tester", "--model", "openai/gpt-4o")) == (agent.id, "default")
    assert model.requests[-1]["model"] == "gpt-4o"
    assert client.agents.retrieve(agent.id).model == MODEL

    conversation = client.conversations.create(agent_id=other.id)
    assert place(user.ask("hi", "-C", conversation.id)) == (other.id, conversation.id)
    assert "belongs to" in user.run("-p", "hi", "-C", conversation.id, "-a", agent.id, status=2).stderr
    assert "'nobody'" in user.run("-p", "hi", "--agent", "nobody", status=1).stderr


def test_first_starts_at_once_share_one_agent(user):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(user.ask, ["one", "two", "three"]))
    assert len({result["agent_id"] for result in results}) == 1
    assert [result["result"] for result in results] == ["echo: one", "echo: two", "echo: three"]


@pytest.mark.parametrize(
    "damage",
    [b"", b"{", b"[]", b"\xff\x00", b'{"user": {"pins": 3}, "folders": {}}', b'{"user": {}, "folders": {"/": 1}}'],
)
def test_damaged_state_is_set_aside(tmp_path, capsys, damage):
    state = State(tmp_path, None, tmp_path)
    state.pin("agent-1")
    state.path.write_bytes(damage)
    assert state.read() == ({}, {})
    assert "set aside" in capsys.readouterr().err
    assert [path.read_bytes() for path in state.path.parent.glob("*.damaged-*")] == [damage]


def test_state_is_kept_for_each_server_and_loses_no_change(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: State(tmp_path, "http://a:1", tmp_path).pin(f"agent-{n}"), range(12)))
    assert len(State(tmp_path, "http://a:1", tmp_path).pins()) == 12
    assert State(tmp_path, "http://a:2", tmp_path).pins() == State(tmp_path, None, tmp_path).pins() == []
