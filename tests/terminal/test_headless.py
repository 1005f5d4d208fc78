import json
import os
import re
import select
import signal
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from scrubjay.cli import main
from tests.support.scripted_model import Step, text_of, tool_call
from tests.support.server import MODEL
from tests.support.terminal import call
from tests.support.waiting import wait_for


def tool_results(model):
    return [text_of(message) for message in model.requests[-1]["messages"] if message["role"] == "tool"]


def test_text_comes_from_an_argument_or_stdin(user):
    assert user.run("-p", "hello").stdout == "echo: hello\n"
    assert user.run("-p", stdin="\ufeffgrüß\r\n").stdout == "echo: grüß\n"
    assert "empty" in user.run("-p", stdin=" \n", status=2).stderr


def test_stream_json_is_one_object_to_a_line(user):
    script = call("memory_insert", label="human", new_string="Keeps bees") + "\nSAY Noted."
    lines = [json.loads(line) for line in user.run("-p", script, "--output-format", "stream-json").stdout.splitlines()]
    assert [line.get("message_type", line["type"]) for line in lines] == [
        *("system", "tool_call_message", "tool_return_message", "assistant_message"),
        *("stop_reason", "usage_statistics", "result"),
    ]
    assert (lines[-1]["result"], lines[-1]["num_turns"], lines[-1]["is_error"]) == ("Noted.", 2, False)
    assert lines[0]["agent_id"] == lines[-1]["agent_id"]


def test_a_failed_turn_exits_1_and_says_why(user):
    result = user.ask("FAIL 400", status=1)
    assert result["is_error"] and "Scripted failure 400" in result["error"]


def test_control_characters_are_shown_not_obeyed(user, model):
    text = "a\x1b]0;title\x07b\x9b2J\rc\u202ed"
    model.answer = lambda request: Step(text=text)
    assert user.run("-p", "hi").stdout == "a␛]0;title␇b�2J␍c�d\n"
    printed = user.run("-p", "hi", "--output-format", "json").stdout
    assert printed.isascii() and json.loads(printed)["result"] == text


def test_reads_go_ahead_and_what_would_ask_is_denied(user, model):
    (user.folder / "notes.txt").write_text("the code is 4711\n")
    (user.folder.parent / "outside.txt").write_text("private")
    steps = [call("read", path="notes.txt"), call("read", path="../outside.txt"), call("shell", command="touch x")]
    steps += [call("write", path="y", content=""), call("read", file=3), call("read", path="missing")]
    result = user.ask("\n".join(steps))
    assert [denial["tool"] for denial in result["permission_denials"]] == ["read", "shell", "write"]
    results = tool_results(model)
    assert "4711" in results[0] and "private" not in results[1]
    assert "no argument 'file'" in results[4] and "does not exist" in results[5]
    assert os.listdir(user.folder) == ["notes.txt"]


def test_modes_and_rules_let_calls_through(user, model):
    calls = [("write", {"path": "a", "content": "1"}), ("shell", {"command": "cp a b"}), ("shell", {"command": "rm a"})]
    calls += [("memory_insert", {"label": "human", "new_string": "Copies files"})]
    script = "PARALLEL " + json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])
    result = user.ask(script, "--permission-mode", "accept-edits", "--allow", "shell(cp *)")
    assert sorted(os.listdir(user.folder)) == ["a", "b"]
    assert len(result["permission_denials"]) == 1 and len(tool_results(model)) == 4


def test_a_server_tool_that_needs_approval_follows_the_rules(user, client, new_agent):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    user.ask(call("memory_insert", label="human", new_string="first"), "-a", agent.id)
    user.ask(call("memory_insert", label="human", new_string="second"), "--allow", "memory_insert")
    assert client.agents.blocks.retrieve("human", agent_id=agent.id).value == "Name: Ada.\nsecond"


def test_an_agent_that_repeats_a_denied_call_is_stopped(user, model):
    model.answer = lambda request: Step(calls=[tool_call("shell", {"command": "true"})])
    assert user.ask("go", "--max-steps", "3", status=1)["stop_reason"] == "max_steps"
    assert len(model.requests) == 3


def test_an_approval_left_waiting_is_denied_and_the_message_goes_on(user, client, new_agent):
    agent = new_agent()
    client.agents.messages.create(agent.id, input=call("shell", command="touch x"), client_tools=[{"name": "shell"}])
    assert user.ask("hello", "-a", agent.id, "--permission-mode", "unrestricted")["result"] == "echo: hello"
    assert os.listdir(user.folder) == []


def test_the_folder_brings_its_instructions_skills_and_mentioned_files(user, model):
    (user.folder / "AGENTS.md").write_bytes(b"\xef\xbb\xbfIndent with tabs.\r\n")
    (user.folder / "my notes.txt").write_text("hive 7 is weak")
    skill = user.folder / ".agents/skills/release/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: release\ndescription: Cuts a release.\n---\nTag it.")

    user.run("-p", stdin='piped @"my notes.txt"')
    assert "hive 7" not in json.dumps(model.requests[-1])
    (user.folder / "hive.PNG").write_bytes(b"\x89PNG\r\n\x1a\n")
    user.ask('ask @ada about @"my notes.txt" and @hive.PNG.')
    sent = json.dumps(model.requests[-1])
    assert "data:image/png;base64," in sent
    assert sent.count("Indent with tabs.") == 1 and "hive 7" in sent and "Cuts a release." in sent

    (user.folder / "AGENTS.md").write_text("Indent with spaces.")
    user.ask("again")
    assert "Indent with spaces." in json.dumps(model.requests[-1])


def test_a_model_with_a_small_window_gets_no_local_tools(user, model, new_agent):
    user.ask("hi", "-a", new_agent(model=MODEL, context_window_limit=8192).id)
    assert "shell" not in [tool["function"]["name"] for tool in model.requests[-1]["tools"]]


def test_ctrl_c_cancels_the_run(user, model, client, new_agent):
    agent = new_agent()
    process = user.spawn("-p", "WAIT never\nSAY late", "-a", agent.id)
    wait_for(lambda: model.requests)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    wait_for(lambda: [run.status for run in client.runs.list(agent_id=agent.id).items] == ["cancelled"])


def test_ctrl_c_cancels_a_run_whose_first_event_has_not_arrived(user, server, model, client, new_agent):
    agent, held = new_agent(), []

    class Relay(BaseRequestHandler):
        """Passes everything on, except the response to the first message."""

        def handle(self):
            with socket.create_connection(("127.0.0.1", server.port)) as upstream, suppress(ConnectionError):
                ends = {self.request: upstream, upstream: self.request}
                while data := (source := select.select(list(ends), [], [])[0][0]).recv(65536):
                    ends[source].sendall(data)
                    if re.match(rb"POST \S+/messages ", data) and not held:
                        held.append(ends.pop(upstream))

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{relay.server_address[1]}"
        process = user.spawn("-p", "WAIT never\nSAY late", "-a", agent.id, "--url", url)
        wait_for(lambda: model.requests)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        relay.shutdown()
    assert held and [run.status for run in client.runs.list(agent_id=agent.id).items] == ["cancelled"]


def test_a_closed_pipe_is_no_error(user):
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = user.spawn("tools", "list", stdout=write_end)
    os.close(write_end)
    assert process.communicate(timeout=60)[1] == b""


def test_piped_lines_make_a_chat(user):
    user.env["PYTHONIOENCODING"] = "utf-8:strict"  # as in most locales
    done = user.run(stdin=b"hello \xe9\n\n/memory persona\n")
    assert "echo: hello" in done.stdout and "I am direct and brief" in done.stdout
    assert "\x1b" not in done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-p", "x", "--agent", "a", "--new-agent"], "exclude each other"),
        (["-p", "x", "--agent", ""], "--agent is empty"),
        (["-p", "two", "words"], "Unexpected 'words'"),
        (["--output-format", "json"], "need -p"),
        (["-p", "x", "--url", "ftp://x"], "not a server's address"),
        (["-p", "x", "--allow", "shell(ls"], "not a rule"),
        (["-p", "x", "--deny", "read(!src)"], "can't be negated"),
        (["-p", "x", "--url", ""], "--url is empty"),
        (["--resume"], "needs a terminal"),
        (["agnets"], "Did you mean 'agents'"),
    ],
)
def test_wrong_usage_exits_2(words, cause, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path))
    assert main(words) == 2
    assert cause in capsys.readouterr().err
