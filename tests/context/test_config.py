import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Struct

from scrubjay.config.file import Config, load_config
from scrubjay.config.toml_lines import key_lines
from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.errors import ConfigError


class Target(Struct):
    to: str
    folder: Path | None = None


class Job(Struct):
    name: str
    delivery: Target | None = None


def error_of(tmp_path, content):
    path = tmp_path / "scrubjay.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(ConfigError) as caught:
        config = load_config(None, tmp_path)
        ConfigSnapshot(config, {}, tmp_path, {})
        config.section("cron", list[Job], [])
    assert str(path) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("\n[default]", 2, ["default: unknown key", "'defaults'"]),
        ("[agents.a]\nsystem = '''\nmodle = 1\n'''\nmodle = 'x/y'", 5, ["agents.a.modle", "'model'"]),
        ("[agents.a]\n[agents.Big]\ntools = { denny = [] }", 3, ["agents.big.tools.denny", "'deny'"]),
        ("[agents.a]\nMODEL = 'x/y'", 2, ["agents.a.MODEL", "'model'"]),
        ("[agents.a]\nskip_bootstrap = 'yes'", 2, ["skip_bootstrap", "`bool`"]),
        ("[defaults]\nfallbacks = [\n 'x/y', # one\n 3,\n]", 4, ["defaults.fallbacks[1]", "`str`"]),
        ("[tools]\nprofile = 'tiny'", 2, ["tools.profile", "minimal, "]),
        ("[defaults.compaction]\nsliding_window_percentage = 30", 2, ["sliding_window_percentage", "0.3"]),
        ("[agents.a.compaction]\nsliding_window_percentage = nan", 2, ["sliding_window_percentage"]),
        ("[defaults]\ntimeout = nan", 2, ["defaults.timeout"]),
        ("[[cron]]\nname='a'\n[[cron]]\nname='b'\n[cron.delivery]\ntoo='x'", 6, ["cron[1].delivery.too", "'to'"]),
        ("[[cron]]\nname='a'\n\n[[cron]]", 4, ["cron[1]", "missing", "`name`"]),
        ("[cron]\nname='a'", 1, ["cron", "`array`"]),
        ("[agents.'two words']", 1, ["1 to 64"]),
        ("[agents.a]\n[agents.A]", 2, ["letter case"]),
        ("[agents]\na = 1", 2, ["agents.a", "`table`"]),
        ("[defaults]\nmodel = 'gpt'", 2, ["defaults.model", "provider/model"]),
        ("[agents.a]\nmodel = { primary = 'x/y', fallback = [] }", 2, ["'fallbacks'"]),
        ("[agents.a]\ntimezone = 'Europe/Olso'", 2, ["Europe/Olso"]),
        ("[agents.a]\ndelivery = { mode = 'webhook' }", 2, ["delivery.to", "http://"]),
        ("[tools]\ndeny = ['group:wbe']", 1, ["'group:web'"]),
        ("[models.aliases]\nfast = 'mini'", 2, ["models.aliases.fast"]),
        ("[hooks]\nbefore_tool = 'x:y'", 2, ["'before_tool_call'"]),
        ("[hooks]\nagent_end = 'no_such_module:f'", 2, ["hooks.agent_end", "no_such_module"]),
        ("[hooks]\nagent_end = 'json:loads'", 2, ["needs 's'", "ctx, run"]),
        ("[agents.a.hooks]\nserver_start = 'json:loads'", 2, ["top-level [hooks]"]),
        ("[defaults]\n\nmodel = x/y", 3, ["not valid TOML"]),
        ("[defaults]\nmodel =\xa0'x/y'", 2, ["no-break space"]),
        ("```toml\n[defaults]\n```", 1, ["Markdown"]),
        ("[defaults]\nmodel = 'x/y", 2, ["not valid TOML"]),
    ],
)
def test_an_error_names_file_line_and_key(tmp_path, text, line, words):
    message = error_of(tmp_path, text)
    assert f"line {line}:" in message
    assert [word for word in words if word not in message] == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a = " + "[" * 100_000, "nested"),
        (b"\x00\x01\x02", "not a text file"),
        (b"#" * (9 << 20), "larger than"),
    ],
    ids=["unclosed", "binary", "huge"],
)
def test_input_past_a_limit_is_refused(tmp_path, content, cause):
    assert cause in error_of(tmp_path, content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = '[agents.a]\nsystem = """\nCafé\nopen"""\n'
    (tmp_path / "scrubjay.toml").write_bytes(text.replace("\n", newline).encode(encoding))
    assert load_config(None, tmp_path).data == {"agents": {"a": {"system": "Café\nopen"}}}


def test_only_a_named_file_must_exist(tmp_path):
    assert load_config(None, tmp_path).data == {}
    with pytest.raises(ConfigError, match=r"absent\.toml: No such file"):
        load_config(tmp_path / "absent.toml", tmp_path)


def test_a_path_is_relative_to_the_file(tmp_path):
    config = Config(tmp_path / "etc" / "s.toml", "[[cron]]\nname = 'a'\ndelivery = { to = 'x', folder = '../out' }")
    assert config.section(("cron", 0, "delivery"), Target, None) == Target("x", tmp_path / "out")
    assert config.section(("cron", 1, "delivery"), Target, None) is None


SCALARS = ["1.5", "-inf", '""', '"a\\"#]"', "'x = [\\'", '"""\n[t]\nq""""', "'''\n#'\n'''", "1979-05-27 07:32:00.5Z"]
KEYS = st.lists(st.sampled_from(["a", "b-1", '"c.d"', "'e f'", "1", "g . h"]), unique=True, max_size=3)


@st.composite
def pairs(draw, values):
    return [f"{key} = {draw(values)}" for key in draw(KEYS)]


VALUES = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: "[ # [\n" + ",\n".join(items) + "]")
        | pairs(inner).map(lambda items: "{" + ", ".join(items) + "}")
    ),
    max_leaves=6,
)


def paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return {found for key, child in children for found in {(*path, key)} | paths(child, (*path, key))}


@settings(max_examples=100)
@given(st.lists(pairs(VALUES), min_size=5, max_size=5))
def test_every_key_of_valid_toml_has_its_line(tables):
    headers = ["", "[t.u]", "[[v]]", "[[v]]", "[[v.w]] # ]"]
    text = "\n".join(line for header, table in zip(headers, tables, strict=True) for line in (header, *table))
    text += "\nlast = 1"
    lines = key_lines(text)
    assert set(lines) == paths(tomllib.loads(text))
    assert lines["v", 1, "w", 0, "last"] == text.count("\n") + 1


def test_a_choice_may_be_in_any_letter_case(tmp_path):
    config = Config(tmp_path / "scrubjay.toml", "[agents.a]\ndelivery = { mode = 'None' }\ntools.profile = 'CODING'")
    profile = ConfigSnapshot(config, {}, tmp_path, {}).declared["a"].keys.profile
    assert (profile.delivery.mode, profile.tools.profile) == ("none", "coding")
