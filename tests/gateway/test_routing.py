from pathlib import Path

import pytest

from scrubjay.config.file import Config
from scrubjay.domain.records import now
from scrubjay.gateway.channels.adapter import Inbound
from scrubjay.gateway.channels.routing import agent_for, session_key
from scrubjay.gateway.settings import read_settings

CHANNELS = """
[channels]
telegram = { token_env = "T", agent = "fallback" }
slack = { token_env = "T", app_token_env = "T" }
discord = { token_env = "T" }
second = { token_env = "T", kind = "discord" }
"""


def settings(text):
    return read_settings(Config(Path("scrubjay.toml"), text + CHANNELS), {"T": "token"}, now())


def message(sender="U1", chat="C1", kind="direct", **more):
    return Inbound(id="1", chat_id=chat, kind=kind, sender_id=sender, text="hello", **more)


@pytest.mark.parametrize(
    ("scope", "keys"),
    [
        ("main", [None, None, None]),
        ("per-peer", ["direct:ada", "direct:u2", "direct:ada"]),
        (None, ["slack:direct:ada", "slack:direct:u2", "discord:direct:ada"]),
        ("per-account-channel-peer", ["slack:slack:direct:ada", "slack:slack:direct:u2", "discord:second:direct:ada"]),
    ],
)
def test_direct_sessions(scope, keys):
    table = '[session]\nidentity_links = { Ada = ["slack:U1", "discord:7"] }\n' + (
        f'dm_scope = "{scope}"' if scope else ""
    )
    senders = [("slack", "U1"), ("slack", "U2"), ("second", "7")]
    assert [session_key(settings(table), account, message(sender)) for account, sender in senders] == keys


def test_group_sessions_never_join_the_main_one():
    main = settings('[session]\ndm_scope = "main"')
    assert session_key(main, "slack", message(kind="channel", thread="1.5")) == "slack:channel:c1:thread:1.5"
    assert session_key(main, "telegram", message(chat="-5", kind="group", thread="3")) == "telegram:group:-5:topic:3"


BINDINGS = """
bindings = [
  { agent = "team", match = { channel = "slack", team_id = "T1" } },
  { agent = "peer", match = { channel = "slack", peer = "U1" } },
  { agent = "any account", match = { channel = "discord", account = "*" } },
  { agent = "account", match = { channel = "discord" } },
  { agent = "guild", match = { channel = "discord", guild_id = 9 } },
  { agent = "later", match = { channel = "discord", guild_id = 9 } },
  { agent = "role", match = { channel = "discord", guild_id = 9, roles = [7, 8] } },
  { agent = "parent", match = { channel = "discord", peer = 50 } },
  { agent = "thread", match = { channel = "discord", peer = 51 } },
]
"""


@pytest.mark.parametrize(
    ("account", "fields", "agent"),
    [
        ("slack", {"team_id": "T1"}, "peer"),
        ("slack", {"team_id": "T1", "sender": "U2"}, "team"),
        ("slack", {"team_id": "T2", "sender": "U2"}, None),
        ("telegram", {}, "fallback"),
        ("second", {"guild_id": "9"}, "any account"),
        ("discord", {}, "account"),
        ("discord", {"guild_id": "9", "roles": ("6",)}, "guild"),
        ("discord", {"guild_id": "9", "roles": ("6", "8")}, "role"),
        ("discord", {"guild_id": "9", "roles": ("8",), "kind": "channel", "chat": "50", "thread": "52"}, "parent"),
        ("discord", {"kind": "channel", "chat": "50", "thread": "51"}, "thread"),
    ],
)
def test_the_most_specific_binding_wins(account, fields, agent):
    assert agent_for(settings(BINDINGS), account, message(**fields)) == agent
