import json

import pytest

from scrubjay.cli.commands.config import get

CONFIG = """# ours
[mcp.servers.a]
command = "run"
args = ["--token", "hush1", "--api-key=hush2", "--key", "${KEY}", "--port", "1"]
env = { DATABASE = "hush3", DEBUG = "1", HOME = "${HOME}" }

[agents.env]
system = "Say 1."

[mcp.servers.b]
url = "https://a.test/mcp"
headers.X-Tenant = 'hush4'  # theirs
headers.X-Zone = "${ZONE:-hush5}"
headers.X-Who = "Bearer {{ WHO }}"

[providers.lab.headers]
X-Org = "hush\\u0036"

[skills.entries.tides]
env = { ACCOUNT = "hush7" }
"""


@pytest.fixture
def shown(tmp_path, capsys):
    (path := tmp_path / "scrubjay.toml").write_text(CONFIG)

    def shown(key=None, as_json=False):
        get(as_json, key, path)
        return capsys.readouterr().out

    return shown


@pytest.mark.parametrize("as_json", [False, True])
@pytest.mark.parametrize("key", [None, "mcp", "mcp.servers.a.env.DATABASE", "mcp.servers.b.headers", "providers.lab"])
def test_env_and_header_values_are_hidden_whatever_their_names(shown, key, as_json):
    text = shown(key, as_json)
    assert "hush" not in text and "[secret]" in text


def test_the_rest_is_shown_as_it_is_written(shown):
    text = shown()
    assert all(kept in text for kept in ("# ours", "# theirs", "Say 1.", "${HOME}", "Bearer {{ WHO }}"))
    args = json.loads(shown("mcp.servers.a.args", as_json=True))
    assert args == ["--token", "[secret]", "--api-key=[secret]", "--key", "${KEY}", "--port", "1"]
