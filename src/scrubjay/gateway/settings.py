"""The gateway's sections of scrubjay.toml."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from importlib.util import find_spec
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.domain import timing
from scrubjay.domain.errors import ConfigError, Malformed, ScrubjayError
from scrubjay.domain.records import Value
from scrubjay.domain.runs import Delivery
from scrubjay.domain.schedules import BadField, Heartbeat, Job, Target, blaming, checked
from scrubjay.domain.scopes import user_audience
from scrubjay.gateway.platforms import PLATFORMS, Kind, Platform
from scrubjay.tools.addresses import host_of

Id = str | int

# How long these are kept: settled deliveries, ids of received messages, the logs of deleted schedules, and work that
# needs another node's config.
RECORDS_KEPT = timedelta(days=7)


class Channel(Value, frozen=True, kw_only=True):
    kind: Kind | None = None  # the table's name, unless it is a second account
    token_env: str
    app_token_env: str | None = None
    base_url: str | None = None
    agent: str | None = None
    owner: tuple[Id, ...] = ()
    dm_policy: Literal["pairing", "allowlist", "open", "disabled"] = "pairing"
    allow_from: tuple[Id, ...] = ()
    group_policy: Literal["allowlist", "open", "disabled"] = "allowlist"
    groups: tuple[Id, ...] = ()
    group_allow_from: tuple[Id, ...] | None = None
    require_mention: bool = True
    history_limit: Annotated[int, Meta(ge=0, le=1000)] | None = None
    max_lines: Annotated[int, Meta(ge=4)] | None = None

    @property
    def platform(self) -> Platform:
        assert self.kind  # `read_settings` fills it in
        return PLATFORMS[self.kind]


class Match(Value, frozen=True):
    channel: Kind
    account: str | None = None
    peer: Id | None = None
    guild_id: Id | None = None
    roles: tuple[Id, ...] = ()
    team_id: str | None = None


class Binding(Value, frozen=True):
    agent: str
    match: Match


class SessionSettings(Value, frozen=True):
    dm_scope: Literal["main", "per-peer", "per-channel-peer", "per-account-channel-peer"] = "per-channel-peer"
    identity_links: dict[str, tuple[str, ...]] = {}
    idle_minutes: Annotated[int, Meta(gt=0, lt=2**24)] | None = None
    run_retention: str = "24h"
    background_retention: str = "7d"  # of sleep-time passes, and heartbeats with nothing to report
    max_concurrent_jobs: Annotated[int, Meta(gt=0, lt=2**24)] = 16


class WebhookSettings(Value, frozen=True):
    enabled: bool = False
    token_env: str | None = None
    allowed_agents: tuple[str, ...] | None = None
    allow_request_session_key: bool = False
    delivery_token_env: str | None = None


@dataclass(frozen=True, slots=True)
class GatewaySettings:
    jobs: tuple[Job, ...]
    heartbeats: Mapping[str, Heartbeat]  # by the agent's name
    channels: Mapping[str, Channel]
    bindings: tuple[Binding, ...]
    sessions: SessionSettings
    webhooks: WebhookSettings
    secrets: Mapping[str, str] = field(repr=False)  # the values of the variables that the others name
    from_file: bool  # without a file, nothing says that a stored job or a channel is no longer wanted

    def missing_token(self, name: str) -> str | None:
        """Why this node can't use the channel. All else works without it, as it does without a provider's key."""
        channel = self.channels[name]
        unset = [each for each in (channel.token_env, channel.app_token_env) if each and not self.secrets[each]]
        return f"The environment variable {unset[0]} is not set." if unset else None

    @property
    def usable_channels(self) -> list[str]:
        return [name for name in sorted(self.channels) if not self.missing_token(name)]

    @property
    def delivery_token(self) -> str | None:
        return self.secrets.get(self.webhooks.delivery_token_env or "")

    @property
    def run_retention(self) -> timedelta:
        return timing.duration(self.sessions.run_retention)

    @property
    def background_retention(self) -> timedelta:
        return timing.duration(self.sessions.background_retention)

    def named_agents(self) -> Iterator[tuple[KeyPath, str | None]]:
        """Each key that must name an agent, with its value. None stands for the default agent."""
        for name, channel in self.channels.items():
            if channel.agent or not any(binding.match.channel == channel.kind for binding in self.bindings):
                yield ("channels", name, "agent"), channel.agent
        yield from ((("bindings", index, "agent"), binding.agent) for index, binding in enumerate(self.bindings))
        yield from ((("cron", index, "agent"), job.agent) for index, job in enumerate(self.jobs))

    def check_target(self, target: Target | Delivery | None) -> None:
        if target is None or target.mode != "announce":
            return
        if target.channel is not None and target.channel not in self.channels:
            known = ", ".join(self.channels) or "none"
            raise BadField("delivery", f"No channel is named {target.channel!r}. The configured ones: {known}.")
        if target.to is not None and target.channel is None and len(self.channels) != 1:
            raise BadField("delivery", "Name the channel that `to` is in.")


CurrentSettings = Callable[[], GatewaySettings]  # the config can be reloaded, so keep no result beyond one task


@contextmanager
def located(config: Config, *path: str | int) -> Iterator[None]:
    """Turns a failure into a config error that names the line."""
    try:
        yield
    except ConfigError:
        raise
    except BadField as error:
        raise config.error((*path, error.key), error.reason) from None
    except ScrubjayError as error:
        raise config.error(path, str(error)) from None


def read_settings(config: Config, environ: Mapping[str, str], now: datetime) -> GatewaySettings:
    secrets: dict[str, str] = {}

    def need(path: KeyPath, variable: str | None) -> None:
        if variable is None:
            raise config.error(path, "this key is required.")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise config.error(path, "give the name of an environment variable, not the token itself.")
        secrets[variable] = environ.get(variable, "").strip()
        if not re.fullmatch(r"[!-~]*" if path[0] == "channels" else r"[!-~]+", secrets[variable]):
            raise config.error(path, f"the environment variable {variable} is not set to a token.")

    tables = config.section("channels", dict[str, Channel], {})
    channels = {name: _channel(config, name, table, need) for name, table in tables.items()}
    webhooks = config.section("webhooks", WebhookSettings, WebhookSettings())
    if webhooks.enabled:
        need(("webhooks", "token_env"), webhooks.token_env)
    if webhooks.delivery_token_env:
        need(("webhooks", "delivery_token_env"), webhooks.delivery_token_env)
    sessions = config.section("session", SessionSettings, SessionSettings())
    for key in ("run_retention", "background_retention"):
        with located(config, "session", key):
            timing.duration(getattr(sessions, key))
    with located(config, "session", "identity_links"):
        _check_links(sessions.identity_links)
    jobs, heartbeats, bindings = _jobs(config, now), _heartbeats(config, channels), _bindings(config, channels)
    settings = GatewaySettings(jobs, heartbeats, channels, bindings, sessions, webhooks, secrets, config.path.exists())
    for index, job in enumerate(settings.jobs):
        with located(config, "cron", index):
            settings.check_target(job.delivery)
    for table in (("defaults",), *(("agents", name) for name in config.agent_names)):
        with located(config, *table):
            settings.check_target(config.section((*table, "delivery"), Delivery, None))
    return settings


def _check_links(links: Mapping[str, tuple[str, ...]]) -> None:
    """A name, in lower case, is a user's id, so no two may be confused."""
    seen: set[str] = set()
    for name, ids in links.items():
        user_audience(name.lower())
        if twice := seen & {name.lower(), *ids}:
            raise Malformed(f"{min(twice)!r} stands for two people. Letter case doesn't tell names apart.")
        seen |= {name.lower(), *ids}


def _channel(config: Config, name: str, channel: Channel, need: Callable[[KeyPath, str | None], None]) -> Channel:
    path = ("channels", name)
    kind = channel.kind or next((kind for kind in PLATFORMS if kind == name), None)
    if kind is None:
        *others, last = PLATFORMS
        raise config.error(path, f"name the table {', '.join(others)} or {last}, or give one of these as its `kind`.")
    if not re.fullmatch(r"[a-z0-9_-]{1,64}", name) or name in ("none", "last"):
        raise config.error(path, "a channel's name is 1 to 64 of a-z, 0-9, _ and -, and not `none` or `last`.")
    if find_spec(PLATFORMS[kind].library) is None:
        raise config.error(path, "this needs an extra: pip install 'scrubjay[channels]'")
    if "*" in channel.owner:
        raise config.error((*path, "owner"), "list the owner's sender ids. Everybody can't be the owner.")
    if channel.dm_policy == "allowlist" and not (channel.allow_from or channel.owner):
        raise config.error((*path, "dm_policy"), "`allowlist` needs at least one sender in allow_from.")
    if channel.dm_policy == "open" and "*" not in channel.allow_from:
        raise config.error((*path, "dm_policy"), '`open` lets anybody in. Confirm that with allow_from = ["*"].')
    if PLATFORMS[kind].has_homeserver:
        _check_matrix(config, path, channel)
    if channel.base_url is not None:
        with located(config, *path, "base_url"):
            host_of(channel.base_url)
    need((*path, "token_env"), channel.token_env)
    if PLATFORMS[kind].has_app_token:
        need((*path, "app_token_env"), channel.app_token_env)
    elif channel.app_token_env:
        raise config.error((*path, "app_token_env"), "only Slack has an app token.")
    return replace(channel, kind=kind)


def _check_matrix(config: Config, path: KeyPath, channel: Channel) -> None:
    if channel.base_url is None:
        raise config.error(path, 'give the homeserver\'s address, such as base_url = "https://matrix.example.org".')
    for key in ("owner", "allow_from", "group_allow_from"):
        if not all(re.fullmatch(r"\*|@[^:\s]+:\S+", str(id)) for id in getattr(channel, key) or ()):
            raise config.error((*path, key), "give whole Matrix ids, such as @ada:example.org.")
    if not all(str(id).startswith("!") for id in channel.groups if id != "*"):
        raise config.error((*path, "groups"), "give room ids, which start with `!`, and not names or aliases.")


def _bindings(config: Config, channels: Mapping[str, Channel]) -> tuple[Binding, ...]:
    bindings: tuple[Binding, ...] = config.section("bindings", tuple[Binding, ...], ())
    for index, binding in enumerate(bindings):
        match = binding.match
        accounts = [name for name, channel in channels.items() if channel.kind == match.channel]
        if not accounts or (match.account or match.channel) not in (*accounts, "*"):
            wanted = match.channel if match.account in (None, "*") else match.account
            raise config.error(("bindings", index, "match"), f"there is no {match.channel} table [channels.{wanted}].")
        if match.roles and match.guild_id is None:
            raise config.error(("bindings", index, "match"), "roles need a guild_id.")
    return bindings


def _jobs(config: Config, now: datetime) -> tuple[Job, ...]:
    jobs: dict[str, Job] = {}
    for index, job in enumerate(config.section("cron", list[Job], [])):
        with located(config, "cron", index):
            if not job.name.strip() or job.name in jobs:
                raise BadField("name", "Each job needs a name of its own.")
            checked(job, now)  # its zone is filled in once its agent and user are known
            jobs[job.name] = job
    return tuple(jobs.values())


def _heartbeats(config: Config, channels: Mapping[str, Channel]) -> dict[str, Heartbeat]:
    """Of the agents that have a table of their own or, if none has, of all. The defaults fill in key by key."""
    shared: KeyPath = ("defaults", "heartbeat")
    default = config.section(shared, Heartbeat, None)
    own = {name: ("agents", name, "heartbeat") for name in config.agent_names}
    own = {name: path for name, path in own.items() if config.get(path) is not None}
    if default:
        with located(config, *shared):
            _check_heartbeat(default, channels)
    found = dict.fromkeys(config.agent_names, default) if default and not own else {}
    for name, path in own.items():
        given = config.section(path, Heartbeat, Heartbeat())
        found[name] = replace(default or given, **{key: getattr(given, key) for key in config.get(path)})
        with located(config, *path):
            _check_heartbeat(found[name], channels)
    return {name: heartbeat for name, heartbeat in found.items() if timing.duration(heartbeat.every)}


def _check_heartbeat(heartbeat: Heartbeat, channels: Mapping[str, Channel]) -> None:
    with blaming("every"):
        every = timing.duration(heartbeat.every)
    if every and every < timedelta(seconds=1):
        raise BadField("every", "The shortest is 1s.")
    if heartbeat.target not in (None, "none", "last", *channels):
        raise BadField("target", "Give none, last or the name of a configured channel.")
    if heartbeat.to is not None and heartbeat.target not in channels:
        raise BadField("to", "Name the channel that it is in as `target`.")
    if hours := heartbeat.active_hours:
        with blaming("active_hours"):
            timing.minute_of_day(hours.start)
            timing.minute_of_day(hours.end)
            timing.zone(hours.tz or "UTC")
