"""The client against servers that the other tests can't start."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scrubjay.cli.client import Client
from scrubjay.cli.entry import main
from scrubjay.cli.terminal.download import fetch_model
from scrubjay.domain.errors import ScrubjayError
from tests.support.terminal import IDLE, User, call

LETTA_URL = os.environ.get("SCRUBJAY_TEST_LETTA_URL")


@pytest.mark.skipif(not LETTA_URL, reason="set SCRUBJAY_TEST_LETTA_URL to a Letta server that uses the scripted model")
def test_the_retired_letta_server(tmp_path):
    with User(tmp_path, SCRUBJAY_URL=LETTA_URL) as user:
        assert "--model" in user.run("-p", "hi", status=2).stderr
        (user.folder / "AGENTS.md").write_text("Be brief.")
        first = user.ask("hi", "--model", "openai-proxy/gpt-4o-mini", "--new")
        try:
            assert first["result"] == "echo: hi"
            chat = user.chat()
            chat.say(call("memory_insert", label="human", new_string="Keeps bees"), "+ Keeps bees", "● done:")
            chat.say(call("write", path="a.txt", content="hello") + "\nSLEEP 5\nSAY Written.")
            chat.wait("Allow this?")
            chat.kill()

            chat = user.chat()
            chat.wait("echo: hi", "still waiting", "+ hello", "Allow this?")
            chat.press("y")
            chat.wait("Created a.txt.", "● Written.", IDLE)
            chat.say(call("shell", command="true"))
            chat.wait("● shell true", "Allow this?")
            chat.kill()
            assert user.ask("next")["result"] == "echo: next"
        finally:
            user.run("agents", "delete", first["agent_id"], "--yes")


@pytest.fixture
def stranger():
    """Answers every request with 200 and its `body`."""

    class Stranger(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{server.body}".encode())

        do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


COMMANDS = """agents list, agents show a, agents create, agents rename a b, agents delete a -y, channels, context a,
cron list, cron add a hi --every 1h, cron run a, doctor, duplicates a, export a, forget message-1, graph,
import a.af, keys list, keys create a, keys revoke a, memory list a, memory show a b, models, pairing list,
pairing approve a, pairing revoke a, runs list, runs show a, runs cancel a, search a b, tools list, tools show a,
tools delete a -y, -p hi"""


@pytest.mark.parametrize("body", ["<html>Hi</html>", "", "{}", "[]", "[1]", '"ok"', '{"status": "ok", "data": [{}]}'])
def test_every_command_knows_another_kind_of_server(stranger, server, body, tmp_path, monkeypatch, capsys):
    stranger.body = body
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path))
    (tmp_path / "a.af").write_text("{}")
    lines = [[*command.split(), "--url", stranger.url] for command in COMMANDS.split(",")]
    for words in [*lines, ["import", "--from", stranger.url, "--url", server.url]]:
        assert main(words) == 1, words
        assert "is not a Scrubjay or Letta server" in "".join(capsys.readouterr()), words


def test_a_model_server_is_told_from_ours(user, model):
    assert "is not a Scrubjay or Letta server" in user.run("models", "--url", model.url, status=1).stderr


def test_a_download_gives_its_size_first_then_its_progress_and_its_failure(capsys):
    def report(state, message, done=0):
        return json.dumps({"state": state, "message": message, "done": done, "total": 2_000_000_000})

    class Downloads(BaseHTTPRequestHandler):
        def reply(self, text):
            self.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{text}".encode())

        def do_GET(self):
            self.reply(report("missing", "It takes 2 GB."))

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            reports = [report("downloading", "Downloading.", done) for done in (0, 10**9, 10**9 + 1)]
            self.reply("".join(f"data: {item}\n\n" for item in [*reports, report("failed", "The disk is full.")]))

    with HTTPServer(("127.0.0.1", 0), Downloads) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        with pytest.raises(ScrubjayError, match="The disk is full"):
            fetch_model(Client(f"127.0.0.1:{server.server_port}"), "local/default")
        server.shutdown()
    assert capsys.readouterr().err.splitlines() == ["It takes 2 GB.", "Downloading.", " 50%  1,000 of 2,000 MB"]
