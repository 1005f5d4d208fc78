"""Check the config, store and providers, and suggest fixes."""

import os
import shutil
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from scrubjay.cli import local_server
from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import print_json, say
from scrubjay.cli.store_file import store_in_use
from scrubjay.cli.terminal.default_agent import default_model
from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.domain.client_errors import ApiError, Unreachable
from scrubjay.domain.errors import ScrubjayError
from scrubjay.domain.home import home_folder

_LOW_DISK = 500 << 20
_RESTART = "then run scrubjay stop, so that the next start reads it."
_PROVIDE = f"Set OPENAI_API_KEY, ANTHROPIC_API_KEY or OLLAMA_BASE_URL, or install scrubjay[local], {_RESTART}"


class Finding(NamedTuple):
    check: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str | None = None


def configure(parser: ArgumentParser) -> None:
    command(parser, doctor)
    parser.add_argument("--url", help="check this server, and not this computer's files")


def doctor(as_json: bool, url: str | None) -> int:
    findings = []
    for finding in _examine(home_folder(os.environ), local_server.given_url(url)):
        findings.append(finding)
        if not as_json:
            text = finding.detail + (f"\nFix: {finding.fix}" if finding.fix else "")
            say(f"{finding.status:<9}{finding.check:<10}" + text.replace("\n", "\n" + " " * 19))
    if as_json:
        print_json([finding._asdict() for finding in findings])
    return int(any(finding.status == "error" for finding in findings))


def _examine(home: Path, url: str | None) -> Iterator[Finding]:
    try:
        Permissions.load(Path.cwd(), home, None, [], [])
    except ScrubjayError as error:
        yield Finding("terminal", "error", str(error), "Correct that file.")
    local = [] if url else [_home(home), _config(home), *_store()]
    yield from local
    if any(finding.status == "error" for finding in local) and not local_server.running(home):
        return
    try:
        yield from _server(local_server.connect(url))
    except UsageError:
        raise
    except ScrubjayError as error:
        yield Finding("server", "error", str(error), _server_fix(error, home))


def _home(home: Path) -> Finding:
    nearest = next(path for path in (home, *home.parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        return Finding("home", "error", f"{home} can't be written.", "Set SCRUBJAY_HOME to a folder of your own.")
    if (free := shutil.disk_usage(nearest).free) < _LOW_DISK:
        return Finding("home", "warning", f"{home} has only {free >> 20} MiB free.", "Free some space.")
    return Finding("home", "ok", str(home))


def _config(home: Path) -> Finding:
    from scrubjay.config.file import load_config
    from scrubjay.context.snapshot import ConfigSnapshot

    try:
        config = load_config(None, home)
        ConfigSnapshot(config, {}, home, os.environ)
    except ScrubjayError as error:
        return Finding("config", "error", str(error), f"Correct it, {_RESTART}")
    if not config.path.exists():
        return Finding("config", "ok", "There is no scrubjay.toml, so the defaults apply.")
    if local_server.running(home) and config.path.stat().st_mtime > (home / "server.json").stat().st_mtime:
        changed = f"{config.path} has changed since the server started."
        return Finding("config", "warning", changed, "Run scrubjay stop, then scrubjay doctor again.")
    return Finding("config", "ok", str(config.path))


def _store() -> Iterator[Finding]:
    """Any other kind of store is checked by asking the server."""
    from scrubjay.store.backup.snapshot import find_damage

    path = Path(store_in_use())
    if not os.path.isfile(path):
        return
    if damage := find_damage(path):
        yield Finding("store", "error", f"{path}: {damage}", "Restore a backup, or move the file away to start afresh.")
    else:
        yield Finding("store", "ok", f"{path} is sound.")


def _server(client: Client) -> Iterator[Finding]:
    health, agents = client.get("/v1/health/"), client.get("/v1/agents/count")
    name = f"Scrubjay {health['scrubjay']}" if "scrubjay" in health else f"version {health.get('version')}"
    yield Finding("server", "ok", f"{client.url}, {name}, {agents} agent{'s' * (agents != 1)}")
    for provider in client.find("/v1/models/providers") or []:
        if provider["ok"]:
            count = provider["models"]
            yield Finding("provider", "ok", f"{provider['name']}: {count} model{'s' * (count != 1)}")
        else:
            fix = f"Check that it runs, and its address and key, {_RESTART}"
            yield Finding("provider", "error", f"{provider['name']}: {provider['error']}", fix)
    yield from _channels(client)
    if model := default_model(client):
        yield Finding("model", "ok", f"The default is {model['handle']}.")
    elif client.get("/v1/models/"):
        yield Finding("model", "warning", "There is no default.", "Pass --model, or set model under [defaults].")
    else:
        yield Finding("model", "error", "There are no models.", _PROVIDE)


def _channels(client: Client) -> Iterator[Finding]:
    try:
        channels = client.get("/v1/channels")
    except ApiError:  # the key is not an admin's, or the server is Letta's
        return
    for channel in channels:
        if channel["state"] == "error":
            fix = f"Check its token and address, {_RESTART}"
            yield Finding("channel", "error", f"{channel['name']}: {channel['detail']}", fix)
        else:
            yield Finding("channel", "ok", f"{channel['name']}: {channel['state']}")
    for id in sorted({id for channel in channels for id in channel.get("ids_left_behind", ())}):
        problem = f"{id} is in identity_links, but their earlier memory, time zone and reminders stay under {id}."
        fix = f"Remove the link to use them again, or copy what matters from: scrubjay users export {id}"
        yield Finding("identity", "warning", problem, fix)
    if channels and not any(channel["owner"] for channel in channels):
        problem = "No channel has an owner, so the results of jobs and approval requests reach no chat."
        fix = f'Run scrubjay pairing approve CODE --owner. Or set owner = ["ID"] under [channels.NAME], {_RESTART}'
        yield Finding("owner", "warning", problem, fix)


def _server_fix(error: ScrubjayError, home: Path) -> str:
    if isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status == 502):
        return "Start that server, or correct --url or SCRUBJAY_URL."
    if isinstance(error, ApiError):
        return "Set SCRUBJAY_API_KEY to the server's key." if error.status in (401, 403) else "See the server's log."
    return f"Remove the cause above. The whole log is {home / 'server.log'}."
