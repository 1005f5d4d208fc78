"""An edit changes one value of the file, and nothing else."""

import copy
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.config.editor import edited, save_config
from scrubjay.domain.errors import ConfigError

TEXT = """# Mine.
[defaults]
model = "openai/gpt-4o"  # cheap enough
tools.add = ["web_search"]

[agents.jay]
tools = { deny = ["run_code"] }

[[cron]]
name = "a"  # first

[[cron]]
name = "b"

[channels.telegram]
token_env = "BOT"

# Added later.
[agents.kit]
system = '''
Two
lines.'''
"""
TABLES = [
    *(("defaults",), ("defaults", "tools"), ("agents", "jay"), ("agents", "jay", "tools"), ("agents", "kit")),
    *(("agents", "new"), ("cron", 0), ("cron", 1), ("channels", "telegram"), ("mcp", "servers", "a.b")),
]
PLAIN = st.text(max_size=8) | st.integers(-9, 9) | st.booleans() | st.lists(st.text(max_size=3), max_size=2)
VALUES = PLAIN | st.dictionaries(st.sampled_from(["x", "y z"]), PLAIN | st.fixed_dictionaries({"k": PLAIN}))
KEYS = st.builds(lambda table, name: (*table, name), st.sampled_from(TABLES), st.sampled_from(["model", "add", "é"]))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("editor") / "scrubjay.toml"
    path.write_text(TEXT)
    return path


@settings(max_examples=80)
@given(st.dictionaries(KEYS, VALUES, min_size=1, max_size=3))
def test_only_the_given_keys_change(file, changes):
    expected = tomllib.loads(TEXT)
    for key, value in changes.items():
        table = expected
        for part in key[:-1]:
            table = table[part] if isinstance(part, int) else table.setdefault(part, {})
        table[key[-1]] = copy.deepcopy(value)
    config = edited(file, changes)
    assert config.data == expected
    assert all(comment in config.text for comment in ("# Mine.", "# first", "# Added later."))


def test_a_value_keeps_its_comment_and_the_rest_its_layout(file):
    assert edited(file, {("defaults", "model"): "x/y"}).text == TEXT.replace("openai/gpt-4o", "x/y")


def test_removing_and_appending(file):
    config = edited(file, {("cron", 0): None, ("cron", 1): {"name": "c"}, ("agents", "jay"): None, ("web", "x"): None})
    assert [job["name"] for job in config.data["cron"]] == ["b", "c"]
    assert config.agent_names == ("kit",) and "web" not in config.data


@pytest.mark.parametrize("key", [("cron", 5, "name"), ("cron", "name"), ("defaults", "model", "x"), ("bindings", 1)])
def test_a_key_that_leads_nowhere_is_refused(file, key):
    with pytest.raises(ConfigError):
        edited(file, {key: "x"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252"])
def test_a_file_from_windows_keeps_its_text_its_link_and_its_mode(tmp_path, encoding):
    text = '# Configuración de mañana, según él\r\n[agents.Jay]\r\nsystem = "Sé breve."\r\n'
    (real := tmp_path / "dotfile").write_bytes(text.encode(encoding))
    real.chmod(0o640)
    (link := tmp_path / "scrubjay.toml").symlink_to(real)
    save_config(edited(link, {("agents", "jay", "recall"): 3}))
    assert real.read_bytes().decode() == text + "recall = 3\r\n"
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
