"""The management commands, the background server and the doctor."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from scrubjay.api.app import create_app
from scrubjay.cli import entry, main
from tests.support.server import MODEL
from tests.support.terminal import User
from tests.support.waiting import wait_for


@pytest.fixture
def run(server, model, capsys, monkeypatch, tmp_path):
    """Runs a command in this process, which is quicker. Returns what it printed, parsed if it is JSON."""
    monkeypatch.setenv("SCRUBJAY_URL", server.url)
    monkeypatch.setenv("SCRUBJAY_HOME", str(tmp_path))

    def run(*words, status=0):
        assert main(words) == status, capsys.readouterr()
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in words else out

    return run


@pytest.fixture
def alone(tmp_path, model):
    """Someone with no server yet."""
    with User(tmp_path, OPENAI_API_KEY="scripted", OPENAI_BASE_URL=model.url) as user:
        yield user
        user.run("stop")


def test_agents_and_memory(run):
    agent_id = run("agents", "create", "wren").strip()
    run("agents", "rename", "wren", "Wren Two")
    assert f"{agent_id}  Wren Two" in run("agents", "list")
    assert agent_id in [agent["id"] for agent in run("agents", "list", "--json")]

    run("memory", "set", "wren two", "human", "Keeps \x1b bees")
    run("memory", "set", agent_id, "to do", "Paint")
    assert run("memory", "show", agent_id, "human") == "Keeps ␛ bees\n"
    assert {block["label"]: block["value"] for block in run("memory", "list", agent_id, "--json")}["to do"] == "Paint"
    assert "to do" in run("agents", "show", agent_id)

    assert "--yes" in run("agents", "delete", agent_id, status=2)
    run("agents", "delete", agent_id, "--yes")
    assert agent_id in run("agents", "show", agent_id, status=1)


def test_an_empty_argument_is_refused_but_an_empty_text_is_not(run, new_agent, capsys):
    agent = new_agent()
    for words in (["memory", "show", agent.id, ""], ["runs", "list", ""], ["agents", "list", "--url", ""]):
        with pytest.raises(SystemExit, match="2"):
            main(words)
        assert "it is empty" in capsys.readouterr().err
    assert run("memory", "set", agent.id, "human", "", "--json")["value"] == ""


def test_two_agents_of_one_name_are_never_guessed_between(run, new_agent):
    twins = [new_agent(name="twin"), new_agent(name="twin")]
    refusal = run("agents", "delete", "twin", "--yes", status=2)
    assert all(twin.id in refusal for twin in twins)


def test_tools_context_and_models(run, new_agent, tmp_path):
    agent, source = new_agent(), tmp_path / "tool.py"
    source.write_bytes(b'\xef\xbb\xbfdef count_hives() -> int:\r\n    """Counts the hives."""\r\n    return 7\r\n')
    assert run("tools", "add", str(source)) == "count_hives\n"
    run("tools", "attach", agent.id, "count_hives")
    assert "Counts the hives." in run("tools", "list", agent.id) and "return 7" in run("tools", "show", "count_hives")

    context = run("context", agent.name, "--model", "openai/gpt-4o", "--json")
    assert context["model"] == "openai/gpt-4o" and "count_hives" in context["tools"]
    assert {"fallbacks", "workspace", "skills"} <= set(context)
    run("tools", "detach", agent.id, "count_hives")
    assert "count_hives" not in run("context", agent.id)
    run("tools", "delete", "count_hives", "-y")
    assert "No tool is named" in run("tools", "show", "count_hives", status=1)
    assert MODEL in run("models")


def test_runs(run, client, model, new_agent):
    agent = new_agent()
    client.agents.messages.create(agent.id, input="hello")
    held = client.agents.messages.create_async(agent.id, input="WAIT never\nSAY late")
    wait_for(lambda: len(model.requests) == 2)
    assert [item["id"] for item in run("runs", "list", agent.id, "--active", "--json")] == [held.id]
    run("runs", "cancel", held.id)
    wait_for(lambda: "cancelled" in run("runs", "list", agent.id))
    done = run("runs", "list", agent.id, "--json")[-1]["id"]
    assert "[assistant] echo: hello" in run("runs", "show", done)
    assert "ended already" in run("runs", "cancel", done, status=1)


def test_forget_names_what_still_tells_of_a_message(run, client, new_agent):
    agent, secret = new_agent(), "The code of my safe is 4711 0815."
    client.agents.messages.create(agent.id, input=secret)
    said = next(m for m in client.agents.messages.list(agent.id) if m.message_type == "user_message")
    (passage,) = client.agents.passages.create(agent.id, text=f"Ada said: {secret}")
    assert re.search(rf"{passage.id} +passage +yes", run("forget", said.id))


def test_help_lists_every_command_and_imports_none():
    script = "import sys\nfrom scrubjay.cli import main\ntry: main(['--help'])\nfinally: print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "  serve" in out and "Run the server." in out
    assert not {"http.client", "rich", "msgspec", "scrubjay.cli.commands"} & set(out.split())


def test_shell_completion(user, tmp_path):
    assert "complete" in user.run("completion", "bash").stdout
    for line, offered in (("scrubjay doc", "doctor"), ("scrubjay agents ren", "rename"), ("scrubjay --ag", "--agent")):
        request = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
        user.env |= request | {"_ARGCOMPLETE_STDOUT_FILENAME": str(tmp_path / "offered")}
        user.run()
        assert (tmp_path / "offered").read_text().strip() == offered


def test_clients_that_start_at_once_share_one_background_server(alone):
    (alone.folder / "json.py").write_text("raise SystemExit('the folder was imported')")
    with ThreadPoolExecutor() as pool:
        starts = list(pool.map(lambda text: alone.run("-p", text), ["one", "two"]))
    assert sum("Started a server" in done.stderr for done in starts) == 1
    before = alone.ask("three")

    assert "Stopped" in alone.run("stop").stderr
    assert not (alone.home / "server.json").exists()
    assert alone.ask("four")["agent_id"] == before["agent_id"]
    assert {finding["status"] for finding in alone.json("doctor")} <= {"ok", "warning"}


def test_a_relative_store_is_the_same_file_for_the_background_server(alone):
    alone.env["SCRUBJAY_DB"] = "work.db"
    alone.run("agents", "list")
    alone.run("backup", "copy.db")
    del alone.env["SCRUBJAY_DB"]
    assert f"{alone.folder / 'work.db'} is sound" in alone.run("doctor").stdout


@pytest.mark.parametrize("words", ["serve --port 0 --db", "backup copy.db --db", "backup", "db restore"])
def test_a_path_under_nobodys_home_is_refused(alone, words):
    refusal = alone.run(*words.split(), "~no-such-user/a.db", status=1).stderr
    assert "no home folder is known for ~no-such-user" in refusal


def test_stop_spares_a_process_that_only_has_the_old_pid(alone, server):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as bystander:
        (alone.home / "server.json").write_text(json.dumps({"url": server.url, "pid": bystander.pid}))
        assert "No server is running" in alone.run("stop").stderr
        assert bystander.poll() is None
        bystander.stdin.write(b"\n")


def test_a_bad_config_and_a_damaged_store_are_named(alone):
    (alone.home / "scrubjay.toml").write_text("[defaults]\nmodle = 'x'\n")
    assert "modle" in alone.run("-p", "hi", status=1).stderr
    (alone.home / "scrubjay.db").write_bytes(os.urandom(8192))
    errors = {f["check"]: f for f in alone.json("doctor", status=1) if f["status"] == "error"}
    assert set(errors) == {"config", "store"}
    assert "modle" in errors["config"]["detail"] and "backup" in errors["store"]["fix"]


def test_the_doctor_finds_a_missing_key_and_a_broken_provider(tmp_path, start_server, model):
    config = f'[providers.lab]\nkind = "openai"\nbase_url = "{model.url}/nothing-here"\n'
    server = start_server(config=config, env={"SCRUBJAY_API_KEY": "a key for this test"})
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        assert "Fix: Set SCRUBJAY_API_KEY" in user.run("doctor", status=1).stdout
        user.env["SCRUBJAY_API_KEY"] = "a key for this test"
        assert "error    provider  lab:" in user.run("doctor", status=1).stdout


def test_a_channel_with_no_token_is_off_and_stops_nothing_else(tmp_path, start_server, model):
    config = '[agents.a]\n[channels.telegram]\ntoken_env = "BOT_TOKEN"\nbase_url = "{}"\n'
    server = start_server(config=config.format(model.url))
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        assert user.run("-p", "SAY Here.", "-a", "a").stdout == "Here.\n"
        for said in (server.log, user.run("channels").stdout, user.run("doctor", status=1).stdout):
            assert "BOT_TOKEN is not set" in said


def test_the_manual_lists_every_command():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    cells = " ".join(re.findall(r"^\| (`.*?`) \|", page, re.MULTILINE))
    assert [name for name in entry._modules() if not re.search(rf"`{name}\b", cells)] == []


async def test_a_server_on_another_address_gives_its_pid_to_its_own_machine_only(start_runtime):
    """That is how `stop` and the other commands tell that it is the home folder's."""
    app = create_app(await start_runtime(), "a key")
    for caller, pid in (("192.0.2.1", os.getpid()), ("192.0.2.2", None)):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(caller, 1))) as http:
            assert (await http.get("http://192.0.2.1/v1/health/")).json().get("pid") == pid


def test_the_first_server_keeps_the_home_folder_and_the_second_follows_it(alone):
    def owner():
        with suppress(FileNotFoundError):
            return json.loads((alone.home / "server.json").read_text())["pid"]

    first = alone.spawn("serve", "--port", "0")
    wait_for(owner)
    refusal = alone.run("serve", "--port", "0", status=3).stderr
    assert "already runs at http://127.0.0.1:" in refusal
    second = alone.spawn("serve", "--port", "0", "--db", ":memory:")
    assert any(b"Another server owns" in line for line in second.stderr)
    assert owner() == first.pid

    alone.run("stop")
    assert (first.wait(60), second.poll()) == (0, None)
    wait_for(lambda: owner() == second.pid)
    alone.run("stop")
    assert (second.wait(60), owner()) == (0, None)
