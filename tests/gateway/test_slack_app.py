import json
import re
from urllib.parse import parse_qs, urlsplit

from scrubjay.cli.setup.slack_app import instructions
from tests.support.platforms.slack import SCOPES


def test_the_link_in_setup_makes_an_app_that_can_do_all_that_the_adapter_does():
    link = urlsplit(re.search(r"https://\S+", instructions())[0])
    manifest = json.loads(parse_qs(link.query)["manifest_json"][0])
    home, settings = manifest["features"]["app_home"], manifest["settings"]
    assert home["messages_tab_enabled"] and not home["messages_tab_read_only_enabled"]
    assert settings["socket_mode_enabled"] and settings["interactivity"]["is_enabled"]
    events = settings["event_subscriptions"]["bot_events"]
    histories = {f"{event.removeprefix('message.')}:history" for event in events if event != "app_mention"}
    needed = {*SCOPES.values(), *histories, "app_mentions:read", "commands"}
    assert "message.im" in events and set(manifest["oauth_config"]["scopes"]["bot"]) == needed
