import re
from pathlib import Path

import pytest
from msgspec.structs import fields

from scrubjay.config.file import Config
from scrubjay.domain.records import now
from scrubjay.domain.schedules import Heartbeat, Job
from scrubjay.gateway.settings import Channel, Match, SessionSettings, WebhookSettings, read_settings
from scrubjay.gateway.webhooks import Task, Wake

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {"schedules": (Job, Heartbeat, WebhookSettings, Task, Wake), "channels": (Channel, Match, SessionSettings)}


@pytest.mark.parametrize("name", PAGES)
def test_the_examples_load_and_every_key_is_documented(name):
    page = (DOCS / f"{name}.md").read_text(encoding="utf-8")
    environ = dict.fromkeys(re.findall(r'_env = "(\w+)"', page), "token")
    for example in re.findall(r"```toml\n(.*?)```", page, re.DOTALL):
        settings = read_settings(Config(Path("scrubjay.toml"), example), environ, now())
        assert settings.jobs or settings.heartbeats or settings.channels or settings.webhooks.enabled
    assert [key.name for table in PAGES[name] for key in fields(table) if f"`{key.name}`" not in page] == []
