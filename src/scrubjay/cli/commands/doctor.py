"""Check the config, store, keys and providers, and suggest fixes."""

import os
import shutil
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from scrubjay.cli import local_server
from scrubjay.cli.client import Client
from scrubjay.cli.command import command
from scrubjay.cli.config_edits import RESTART, config_file, saved_config
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import print_json, say
from scrubjay.cli.store_file import store_in_use
from scrubjay.cli.terminal.default_agent import default_model
from scrubjay.cli.terminal.local.permissions import Permissions
from scrubjay.config.file import Config
from scrubjay.config.stored_keys import read_keys
from scrubjay.domain.client_errors import ApiError, Unreachable
from scrubjay.domain.errors import ConfigError, ScrubjayError
from scrubjay.domain.home import home_folder

_LOW_DISK = 500 << 20
_APPLY_SECONDS = 3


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
    local = [] if url else [_home(home), *_config(home), *_store()]
    yield from local
    if any(finding.status == "error" for finding in local) and not local_server.running(home):
        return
    try:
        yield from _server(local_server.connect(url), is_own=not url)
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


def _config(home: Path) -> Iterator[Finding]:
    """A running server is asked instead, as its environment may differ from this one."""
    from scrubjay.node_config import check_config

    if local_server.running(home):
        return
    try:
        check_config(saved_config(), read_keys(home), home, os.environ)
    except ScrubjayError as error:
        yield Finding("config", "error", str(error), "Correct it with: scrubjay config edit")


def _config_in_force(client: Client) -> Iterator[Finding]:
    deadline = time.monotonic() + _APPLY_SECONDS
    while (status := client.get("/v1/config/status"))["reading"] and time.monotonic() < deadline:
        time.sleep(0.1)
    if not status["in_force"]:
        problem = f"The saved config is not in force. {status['problem'] or 'The server has not read it.'}"
        yield Finding("config", "error", problem, "Correct it with: scrubjay config edit")
    if waiting := status["needs_restart"]:
        yield Finding("config", "warning", f"These changes wait for a restart: {', '.join(waiting)}.", RESTART)
    elif status["in_force"]:
        yield Finding("config", "ok", status["path"] if status["exists"] else "There is no file, so defaults apply.")


def _keys_and_tools(client: Client, is_own: bool) -> Iterator[Finding]:
    from scrubjay.context.known_secrets import key_fingerprints

    checks = client.get("/v1/config/status", checks=True)["checks"]
    try:
        config = saved_config()
    except ConfigError:  # which has been reported
        config = Config(config_file())
    for name, fingerprint in key_fingerprints(config, os.environ).items() if is_own else ():
        if fingerprint != (theirs := checks["keys"].get(name)):
            has = "a stored one" if name in checks["stored_keys"] else "the one it started with" if theirs else "none"
            fix = f"To use this shell's: printenv {name} | scrubjay config set-key {name}"
            yield Finding("key", "warning", f"This shell's {name} is not the server's, which has {has}.", fix)
    if agents := checks["web_search_not_set_up"]:
        fix = f"Run scrubjay config set-key {checks['web_search_key']}, or scrubjay config set web.searxng_url URL"
        yield Finding("tool", "error", f"web_search is not set up, but is offered to {', '.join(agents)}.", fix)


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


def _server(client: Client, is_own: bool) -> Iterator[Finding]:
    health, agents = client.get("/v1/health/"), client.get("/v1/agents/count")
    name = f"Scrubjay {health['scrubjay']}" if "scrubjay" in health else f"version {health.get('version')}"
    yield Finding("server", "ok", f"{client.url}, {name}, {agents} agent{'s' * (agents != 1)}")
    try:
        yield from _config_in_force(client)
        yield from _keys_and_tools(client, is_own)
    except ApiError as error:  # the key is not an admin's, or the server is Letta's
        if is_own and error.status == 404:
            yield Finding("server", "warning", "It is of an earlier release than this command.", RESTART)
    for provider in client.find("/v1/models/providers") or []:
        if provider["ok"]:
            count = provider["models"]
            yield Finding("provider", "ok", f"{provider['name']}: {count} model{'s' * (count != 1)}")
        else:
            fix = "To give it another key or address: scrubjay setup"
            if "HTTP 4" not in provider["error"]:
                fix = f"Check that it runs. {fix}"
            yield Finding("provider", "error", f"{provider['name']}: {provider['error']}", fix)
    yield from _channels(client)
    if model := default_model(client):
        yield Finding("model", "ok", f"The default is {model['handle']}.")
    elif client.get("/v1/models/"):
        yield Finding("model", "warning", "There is no default.", "Pass --model, or set model under [defaults].")
    else:
        yield Finding("model", "error", "There are no models.", "Run scrubjay setup.")


def _channels(client: Client) -> Iterator[Finding]:
    try:
        channels = client.get("/v1/channels")
    except ApiError:  # the key is not an admin's, or the server is Letta's
        return
    for channel in channels:
        if channel["state"] == "error":
            fix = "Check its address. To give it another token: scrubjay setup"
            yield Finding("channel", "error", f"{channel['name']}: {channel['detail']}", fix)
        else:
            yield Finding("channel", "ok", f"{channel['name']}: {channel['state']}")
    for id in sorted({id for channel in channels for id in channel.get("ids_left_behind", ())}):
        problem = f"{id} is in identity_links, but their earlier memory, time zone and reminders stay under {id}."
        fix = f"Remove the link to use them again, or copy what matters from: scrubjay users export {id}"
        yield Finding("identity", "warning", problem, fix)
    if channels and not any(channel["owner"] for channel in channels):
        problem = "No channel has an owner, so the results of jobs and approval requests reach no chat."
        fix = 'Run scrubjay pairing approve CODE --owner. Or set owner = ["ID"] under [channels.NAME].'
        yield Finding("owner", "warning", problem, fix)


def _server_fix(error: ScrubjayError, home: Path) -> str:
    if isinstance(error, Unreachable) or (isinstance(error, ApiError) and error.status == 502):
        return "Start that server, or correct --url or SCRUBJAY_URL."
    if isinstance(error, ApiError):
        return "Set SCRUBJAY_API_KEY to the server's key." if error.status in (401, 403) else "See the server's log."
    return f"Remove the cause above. The whole log is {home / 'server.log'}."
