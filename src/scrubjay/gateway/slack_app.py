"""A link that makes a Slack app with the right settings."""

import json
from importlib.resources import files
from urllib.parse import quote


def creation_link() -> str:
    manifest = json.loads(files("scrubjay.gateway").joinpath("slack_manifest.json").read_text(encoding="utf-8"))
    filled_in = quote(json.dumps(manifest, separators=(",", ":")), safe="")
    return f"https://api.slack.com/apps?new_app=1&manifest_json={filled_in}"
