"""Tells how to make the Slack app, with a link that fills in its manifest."""

import json
from importlib.resources import files
from urllib.parse import quote


def instructions() -> str:
    manifest = json.loads(files("scrubjay.gateway").joinpath("slack_manifest.json").read_text(encoding="utf-8"))
    filled_in = quote(json.dumps(manifest, separators=(",", ":")), safe="")
    return (
        "If you have no Slack app yet, this link creates one with the right settings:\n\n"
        f"https://api.slack.com/apps?new_app=1&manifest_json={filled_in}\n\n"
        "Install it to get the bot token (xoxb-...). Under Basic Information, generate an app-level token\n"
        "(xapp-...) with the scope connections:write."
    )
