"""The config file: reading it, changing it, and whether it is in force."""

import asyncio
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, NotRequired, TypedDict

from msgspec import Meta, Struct

from scrubjay.api.routing import Call, Router
from scrubjay.context.known_secrets import key_fingerprints
from scrubjay.context.missing_setup import agents_without_search_key
from scrubjay.domain.errors import Invalid
from scrubjay.domain.pacing import import_in_thread
from scrubjay.domain.records import Json

router = Router()


class ConfigChange(Struct, forbid_unknown_fields=True):
    key: Annotated[tuple[str | Annotated[int, Meta(ge=0)], ...], Meta(min_length=1, max_length=16)]
    value: Any  # null removes the key


class ConfigUpdate(Struct, forbid_unknown_fields=True):
    changes: Annotated[tuple[ConfigChange, ...], Meta(max_length=100)] = ()
    keys: Annotated[dict[str, Annotated[str, Meta(max_length=32_000)] | None], Meta(max_length=100)] = {}
    revision: str | None = None


class ConfigJson(TypedDict):
    config: Json
    revision: str
    stored_keys: Sequence[str]
    needs_restart: Sequence[str]


class ConfigChecksJson(TypedDict):
    keys: dict[str, str]
    stored_keys: Sequence[str]
    web_search_not_set_up: Sequence[str]
    web_search_key: str


class ConfigStatusJson(TypedDict):
    path: str
    applied_at: datetime
    exists: bool
    reading: bool
    in_force: bool
    problem: str | None
    needs_restart: Sequence[str]
    default_agent: str | None
    agents: Mapping[str, str]
    checks: NotRequired[ConfigChecksJson]


@router.get("/v1/config", admin=True)
async def retrieve_config(call: Call) -> ConfigJson:
    """The saved file's values with secrets masked, its `revision`, and the names of the stored keys."""
    await import_in_thread("scrubjay.api.config_edits")
    from scrubjay.api.config_edits import revision_of, shown_data

    node = call.node
    saved = await asyncio.to_thread(node.saved_config)
    return {
        "config": await asyncio.to_thread(shown_data, node, saved),
        "revision": revision_of(saved),
        "stored_keys": sorted(node.config.keys),
        "needs_restart": node.needs_restart,
    }


@router.patch("/v1/config", admin=True)
async def update_config(call: Call, body: ConfigUpdate) -> ConfigJson:
    """Makes all the `changes` in order and stores the `keys`, or does nothing. A `revision` that is old gets 409."""
    await import_in_thread("scrubjay.api.config_edits")
    from scrubjay.api.config_edits import change_config

    changes = {change.key: change.value for change in body.changes}
    if len(changes) < len(body.changes):
        raise Invalid("Two changes have the same key. To remove several items of a list, start from its end.")
    await change_config(call.node, changes, body.keys, body.revision)
    return await retrieve_config(call)


@router.get("/v1/config/status", admin=True)
async def retrieve_config_status(call: Call, checks: bool = False) -> ConfigStatusJson:
    """Whether the saved config is in force, why not, and which of its keys wait for a restart."""
    node = call.node
    config, problem, reading = node.config, node.watcher.problem, node.watcher.is_behind
    shown: ConfigStatusJson = {
        "path": str(config.file.path),
        "applied_at": config.read_at,
        "exists": config.gateway.from_file,
        "reading": reading,
        "in_force": not (problem or reading),
        "problem": problem and config.snapshot.known_secrets(problem),
        "needs_restart": node.needs_restart,
        "default_agent": config.snapshot.default_agent,
        "agents": config.snapshot.ids,
    }
    return {**shown, "checks": await _checks(call)} if checks else shown


async def _checks(call: Call) -> ConfigChecksJson:
    """For `scrubjay doctor`: a fingerprint of each key in use, and agents whose `web_search` has nothing to search."""
    node, config = call.node, call.node.config
    can_search = config.tools.exa_key or config.tools.web.searxng_url
    lacking = [] if can_search else await agents_without_search_key(node.store, config.snapshot, node.contexts)
    return {
        "keys": key_fingerprints(config.file, config.environ),
        "stored_keys": sorted(config.keys),
        "web_search_not_set_up": lacking,
        "web_search_key": config.tools.web.exa_api_key_env,
    }


@router.post("/v1/config/reload", admin=True)
async def reload_config(call: Call) -> ConfigStatusJson:
    """Applies the saved config now. If it is wrong, this answers 400 and the last good one stays in force."""
    await call.node.watcher.reload()
    return await retrieve_config_status(call)
