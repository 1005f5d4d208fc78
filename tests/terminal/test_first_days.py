"""Stored keys in the file tools, the config's default agent, and what a command's help imports."""

import subprocess
import sys

import pytest

from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.cli.terminal.local.tools import LocalTools, ToolState
from scrubjay.config.stored_keys import store_keys
from scrubjay.domain.errors import Invalid
from tests.support.server import MODEL
from tests.support.terminal import User

KEY = "sk-stored-4f9a2c7e1b"


@pytest.fixture
def tools(tmp_path):
    store_keys(tmp_path / "home", {"LAB_KEY": KEY})
    return LocalTools(ToolState(Permissions(tmp_path, tmp_path / "home", "unrestricted")))


@pytest.mark.parametrize("path", ["home/credentials.json", "copy.txt"])
@pytest.mark.parametrize(("tool", "arguments"), [("read", {}), ("grep", {"pattern": "sk-"})])
def test_a_stored_key_is_masked_also_where_a_line_is_cut(tools, tmp_path, tool, arguments, path):
    (tmp_path / "copy.txt").write_text("".join(f"{' ' * column}{KEY}\n" for column in (0, 290, 1990)))
    result = tools.plan(tool, {"path": path, **arguments}).run()
    assert "[secret]" in result and KEY[:6] not in result


@pytest.mark.parametrize(("text", "blind"), [(f"key = {KEY}\n", True), ("key = none\n", False)])
def test_a_file_with_a_masked_line_is_not_replaced_unasked(tools, tmp_path, text, blind):
    (tmp_path / "app.ini").write_text(text)
    tools.plan("read", {"path": "app.ini"}).run()
    tools.seen.delivered()
    assert tools.plan("write", {"path": "app.ini", "content": "key = [secret]\n"}).blind is blind


def test_damaged_stored_keys_are_not_shown(tools, tmp_path):
    (tmp_path / "home/credentials.json").write_text(f'{{"LAB_KEY": "{KEY}"')
    with pytest.raises(Invalid, match="not a JSON object"):
        tools.plan("read", {"path": "home/credentials.json"}).run()


def test_a_first_start_opens_the_configs_default_agent(tmp_path, model):
    with User(tmp_path, OPENAI_BASE_URL=model.url, OPENAI_API_KEY=KEY) as user:
        config = f'[search]\nlocal_embedder = false\n[defaults]\nmodel = "{MODEL}"\n'
        (user.home / "scrubjay.toml").write_text(f"{config}[agents.kit]\n[agents.jay]\ndefault = true\n")
        try:
            opened = user.ask("hello")["agent_id"]
            agents = {agent["name"]: agent["id"] for agent in user.json("agents", "list")}
            assert set(agents) == {"kit", "jay"} and opened == agents["jay"]
            assert user.ask("hello", "--new-agent")["agent_id"] not in agents.values()
        finally:
            user.run("stop")


@pytest.mark.parametrize("command", ["setup", "config"])
def test_help_imports_nothing_heavy(command):
    script = "import sys\nfrom scrubjay.cli import main\ntry: main()\nfinally: print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", script, command, "--help"], capture_output=True, text=True, check=True)
    assert f"usage: scrubjay {command}" in out.stdout
    assert not {"http.client", "msgspec", "tomllib", "subprocess"} & set(out.stdout.split())
