"""From an empty home folder to an assistant, and the commands that look after it."""

import asyncio
import json
import plistlib
import shutil
import subprocess
import sys
import threading
import tomllib
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest

from tests.support.platforms import Telegram
from tests.support.server import MODEL
from tests.support.terminal import IDLE, User, call
from tests.support.waiting import wait_for

KEY = "sk-right-4f9a2c7e1b"
MCP_SERVER = Path(__file__).parents[1] / "tools" / "mcp_server.py"
CONFIG = f'# Mine.\n[defaults]\nmodel = "{MODEL}"  # cheap\n\n[search]\nlocal_embedder = false\n'


@pytest.fixture
def guarded(model):
    """The address of the scripted model behind a check of the key."""

    class Guard(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if self.headers.get("authorization") == f"Bearer {KEY}":
                answer = httpx.request(self.command, model.url + self.path.removeprefix("/v1"), content=body)
            else:
                answer = httpx.Response(401, json={"error": {"message": "Incorrect API key provided."}})
            self.send_response(answer.status_code)
            self.send_header("content-type", answer.headers["content-type"])
            self.end_headers()
            self.wfile.write(answer.content)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Guard) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def newcomer(tmp_path):
    """Has no key, config or server. The service manager is a stand-in, which notes how it is called."""
    with User(tmp_path) as user:
        (programs := tmp_path / "bin").mkdir()
        user.env["PATH"] = str(programs)
        user.manager = programs / "systemctl"
        user.manager.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
        user.manager.chmod(0o755)
        user.config = user.home / "scrubjay.toml"
        yield user
        if (user.home / "server.json").exists():
            user.run("stop")


def answer(terminal, question, text):
    with suppress(AssertionError):
        wait_for(lambda: question in terminal.text.rpartition("\n")[2] or not terminal.process.isalive())
    assert question in terminal.text.rpartition("\n")[2], terminal.text
    terminal.press(text + "\r")


async def test_from_an_empty_home_to_an_assistant_with_a_key_a_server_a_skill_and_a_channel(newcomer, guarded, model):
    user, loop = newcomer, asyncio.get_running_loop()
    (user.folder / "tides").mkdir()
    (user.folder / "tides/SKILL.md").write_text("---\nname: tides\ndescription: Tide tables.\n---\nLook them up.\n")

    def use(telegram):
        def write(text):
            count = len(telegram.posts)
            asyncio.run_coroutine_threadsafe(telegram.say(telegram.ada, text), loop).result()
            return wait_for(lambda: telegram.texts[count:])[0]

        chat = user.chat(columns=200)
        answer(chat, "Provider", "other")
        answer(chat, "A short name", "lab")
        answer(chat, "Its address", guarded)
        answer(chat, "API key", "sk-wrong-0000000000")
        chat.wait("Incorrect API key", "Nothing was saved")
        assert not user.config.exists() and not (user.home / "credentials.json").exists()
        pid = user.json("status")["pid"]
        for question in ("Another API key", "Provider [lab]", "Its address"):
            answer(chat, question, "")
        for question, text in (("API key", "sk-wrong-1111111111"), ("Another API key", KEY), ("Model", "gpt-4o")):
            answer(chat, question, text)
        answer(chat, "Your name", "Ada Lovelace")
        answer(chat, "Your time zone", "Mars/Olympus")
        chat.wait("is not a time zone")
        answer(chat, "Your time zone", "asia/tokyo")
        answer(chat, "A chat channel", "")
        answer(chat, "at each login", "")
        chat.say("SAY Hello, Ada.", "Hello, Ada.")
        assert "Name: Ada Lovelace" in model.requests[-1]["messages"][0]["content"]
        assert " JST" in model.stamped_requests[-1]["messages"][-1]["content"]

        again = user.chat("setup", "--channel-url", telegram.url, "--no-service", columns=200)
        for question in ("Provider [lab]", "Its address", "keeps the stored one", "Model", "[Ada Lovelace]", "Tokyo"):
            answer(again, question, "")
        answer(again, "A chat channel", "telegram")
        before = user.config.read_text()
        answer(again, "Bot token", "123:wrong")
        again.wait("401", "Nothing was changed")
        assert user.config.read_text() == before
        answer(again, "A chat channel", "telegram")
        answer(again, "Bot token", telegram.token)
        again.wait("connected as @jay_bot")
        write("hello")
        answer(again, "The code", user.json("pairing", "list")[0]["code"])
        assert again.exit_status() == 0, again.text

        user.run("mcp", "add", "sums", "--", sys.executable, str(MCP_SERVER))
        user.run("skills", "add", "tides", "--yes")
        assert "5" in write(call("add", a=2, b=3))
        system, tools = model.requests[-1]["messages"][0]["content"], model.requests[-1]["tools"]
        assert "Tide tables." in system and "Ada Lovelace" in system
        assert "set_reminder" in {tool["function"]["name"] for tool in tools}
        assert KEY not in chat.say("!while read -r l; do echo $l; done < ../home/credentials.json", "LAB_API_KEY")
        assert user.json("status")["pid"] == pid and IDLE in chat.text

        keys = user.home / "credentials.json"
        assert json.loads(keys.read_text()) == {"LAB_API_KEY": KEY, "TELEGRAM_BOT_TOKEN": telegram.token}
        seen = chat.text + again.text + user.config.read_text() + user.run("logs").stdout
        assert KEY not in seen and telegram.token not in seen and keys.stat().st_mode & 0o777 == 0o600

    async with Telegram() as telegram:
        await asyncio.to_thread(use, telegram)


def test_ctrl_c_keeps_the_file_and_a_key_that_was_checked(newcomer, guarded):
    newcomer.config.write_text(CONFIG)
    setup = newcomer.chat("setup", "--provider", "openai", "--base-url", guarded)
    answer(setup, "API key", KEY)
    setup.wait("Model [")
    setup.press("\x03")
    assert setup.exit_status() == 130 and "Traceback" not in setup.wait("To go on: scrubjay setup")
    assert newcomer.config.read_text().startswith(CONFIG)
    assert KEY in (newcomer.home / "credentials.json").read_text()


def test_a_script_that_is_wrong_gets_the_cause_and_changes_nothing(newcomer, guarded):
    newcomer.config.write_text(CONFIG)
    flags = ("setup", "--provider", "openai", "--key-stdin", "--base-url")
    assert "Incorrect API key" in newcomer.run(*flags, guarded, stdin="sk-wrong", status=1).stderr
    assert "Check the key and the address" in newcomer.run(*flags, "http://127.0.0.1:1", stdin=KEY, status=1).stderr
    assert "has no model 'gpt-9'" in newcomer.run(*flags, guarded, "-m", "gpt-9", stdin=KEY, status=2).stderr
    assert newcomer.config.read_text() == CONFIG
    assert [path.name for path in newcomer.home.iterdir()] == ["scrubjay.toml"]


def test_a_script_sets_up_and_the_doctor_finds_what_goes_stale(newcomer, guarded):
    user = newcomer
    user.config.write_text(CONFIG)
    user.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": guarded}
    user.run("setup", "--name", "Ada", "--timezone", "Europe/Oslo")
    assert "# cheap" in user.config.read_text()
    assert user.run("config", "get", "providers.openai.base_url").stdout == f"{guarded}\n"

    before = user.config.read_text()
    job = '{name = "a", message = "Hi", every = "1h", agent = "nobody"}'
    assert "Nothing was changed" in user.run("config", "set", "cron[0]", job, status=1).stderr
    assert user.config.read_text() == before
    user.run("config", "set", "agents.jay.tools.add", '["web_search"]')
    assert "server.queue_depth" in user.run("config", "set", "server.queue_depth", "7").stderr
    user.config.write_text(user.config.read_text() + "[agnets]\n")
    user.env["OPENAI_API_KEY"] = "sk-newer-0123456789"
    faults = [f"{f['check']}: {f['detail']}" for f in user.json("doctor", status=1) if f["status"] != "ok"]
    for fault, words in zip(faults, ("agnets", "server.queue_depth", "OPENAI_API_KEY", "web_search"), strict=True):
        assert words in fault


async def test_a_refused_key_shows_although_the_config_lists_the_models(start_runtime, guarded):
    table = "[providers.{0}]\nbase_url = '{1}'\napi_key_env = '{0}'\nmodels = ['gpt-4o']\n"
    node = await start_runtime(table.format("old", guarded) + table.format("new", guarded), old="sk-revoked", new=KEY)
    assert [status.ok for status in await node.models.check_providers()][:2] == [False, True]


def test_config_edit_saves_only_a_file_that_is_right(newcomer):
    user = newcomer
    user.config.write_text(CONFIG)
    user.env["EDITOR"] = "echo '[agents.kit]\nrecal = 3' >>"
    assert "line 8: agents.kit.recal" in user.run("config", "edit", status=1).stderr
    assert user.config.read_text() == CONFIG
    user.env["EDITOR"] = f"{shutil.which('sed')} -i.old s/recal/recall/"
    user.run("config", "edit")
    assert tomllib.loads(user.config.read_text())["agents"] == {"kit": {"recall": 3}}


def test_with_no_server_an_edit_still_may_not_name_a_missing_agent(newcomer):
    channel = '{token_env = "BOT", agent = "nobody"}'
    refusal = newcomer.run("config", "set", "channels.telegram", channel, status=1).stderr
    assert "channels.telegram.agent: No agent is named 'nobody'" in refusal
    assert [path.name for path in newcomer.home.iterdir()] == ["config.lock"]


def test_a_terminal_asks_before_a_download(newcomer):
    asked = []

    class Server(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append((self.command, self.path.partition("?")[0]))
            self.send_response(200)
            self.end_headers()
            pull = {"state": "missing", "total": 2_500_000_000, "message": "It needs to be downloaded."}
            self.wfile.write(json.dumps({"status": "ok", "version": "1", "handle": "local/default", **pull}).encode())

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        chat = newcomer.chat("--url", f"127.0.0.1:{server.server_port}", "--new-agent")
        answer(chat, "Download 2.5 GB now?", "")
        assert chat.exit_status() == 1 and "Nothing was downloaded" in chat.text
        server.shutdown()
    assert ("GET", "/v1/models/pull") in asked and {method for method, _ in asked} == {"GET"}


# Runs what the unit says, as systemd would.
SYSTEMCTL = """
import os, shlex, subprocess, sys
if sys.argv[2] == "start":
    text = open(os.path.expanduser("~/.config/systemd/user/" + sys.argv[3])).read().replace("%%", "%")
    unit = dict(line.split("=", 1) for line in text.splitlines() if "=" in line)
    env = dict(word.split("=", 1) for word in shlex.split(open(unit["EnvironmentFile"]).read()))
    log = open(unit["StandardOutput"].removeprefix("append:"), "a")
    subprocess.Popen(shlex.split(unit["ExecStart"]), env=env, stdout=log, stderr=log, start_new_session=True)
"""


def test_the_service_runs_the_server_with_the_shells_key(newcomer, guarded, tmp_path):
    user, home = newcomer, tmp_path / "my 100% home"
    home.mkdir()
    (home / "scrubjay.toml").write_text(CONFIG)
    user.env |= {"SCRUBJAY_HOME": str(home), "OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": guarded, "OTHER_TOKEN": "x"}
    user.manager.write_text(f"#!{sys.executable}\n{SYSTEMCTL}")
    unit = user.home / ".config/systemd/user/scrubjay.service"
    try:
        assert "starts at each login" in user.run("service", "install").stderr
        assert "OTHER_TOKEN" not in (home / "service.env").read_text() and KEY not in unit.read_text()
        if analyze := shutil.which("systemd-analyze"):
            verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
            assert "scrubjay" not in verified.stdout + verified.stderr
        del user.env["OPENAI_API_KEY"]
        assert user.run("-p", "SAY Served.").stdout == "Served.\n"
        assert "listening on" in user.run("logs").stdout
    finally:
        user.run("stop")
    user.run("service", "uninstall")
    assert not unit.exists() and not list(home.glob("service.*"))


def test_a_service_manager_that_fails_leaves_nothing(newcomer):
    newcomer.manager.write_text("#!/bin/sh\necho 'Failed to connect to bus' >&2; exit 1")
    assert "Failed to connect to bus" in newcomer.run("service", "install", status=1).stderr
    assert not list(newcomer.home.rglob("*.service")) and not (newcomer.home / "service.env").exists()


def test_launchd_gets_a_job_of_the_users_own(newcomer, monkeypatch, tmp_path):
    from scrubjay.cli import local_server, service

    newcomer.manager.rename(newcomer.manager.with_name("launchctl"))
    for name, value in newcomer.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(local_server, "_SERVICE_TIMEOUT", 0)
    service.install(newcomer.home)
    path = newcomer.home / "Library/LaunchAgents/scrubjay.plist"
    job = plistlib.loads(path.read_bytes())
    assert "serve" in job["ProgramArguments"] and job["EnvironmentVariables"]["SCRUBJAY_HOME"] == str(newcomer.home)
    assert job["Label"] == "scrubjay" and path.stat().st_mode & 0o777 == 0o600
    service.uninstall(newcomer.home)
    verbs = [line.split()[0] for line in (tmp_path / "calls").read_text().splitlines()]
    assert verbs == ["enable", "bootout", "bootstrap", "bootout"] and not path.exists()
