"""The keys of `[defaults]` and `[agents.NAME]`, which an agent made over HTTP sets in its `profile`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from scrubjay.config.file import Config
from scrubjay.config.toml_lines import KeyPath
from scrubjay.config.validation import BadKey, decode
from scrubjay.context.policy import SHELL, ToolPolicy
from scrubjay.domain.agents import AgentType, CompactionSettings
from scrubjay.domain.budgets import Budget
from scrubjay.domain.errors import Forbidden, Malformed
from scrubjay.domain.facts import DEFAULT_RECALL
from scrubjay.domain.prompts import ModelSettings
from scrubjay.domain.records import Json, Value
from scrubjay.domain.runs import Delivery

Name = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00]*$")]
Positive = Annotated[int, Meta(gt=0, lt=2**31)]


class ModelChain(Value, frozen=True):
    primary: Name | None = None
    fallbacks: tuple[Name, ...] | None = None


class Profile(Value, frozen=True):
    default: bool = False
    assistant: bool = False  # gives an agent made over HTTP the skills, reminders and facts of a declared one
    system: str | None = None
    description: str | None = None
    agent_type: AgentType | None = None
    embedding: Name | None = None
    timezone: Name | None = None
    tags: tuple[Name, ...] | None = None
    compaction: CompactionSettings | None = None
    memory: dict[str, str] = {}  # label: first value
    model: Name | ModelChain | None = None
    fallbacks: tuple[Name, ...] | None = None
    model_settings: ModelSettings | None = None
    context_window: Positive | None = None
    workspace: Name | bool | None = None
    skip_bootstrap: bool = False
    bootstrap_max_chars: Positive = 20_000
    bootstrap_total_max_chars: Positive = 150_000
    skills: tuple[Name, ...] | bool | None = None
    tools: ToolPolicy = ToolPolicy()
    hooks: dict[str, Name | tuple[Name, ...]] = {}
    facts: bool = False  # on for an assistant
    facts_model: Name | None = None
    recall: Annotated[int, Meta(ge=0, le=50)] = 0  # with facts, DEFAULT_RECALL
    timeout: Annotated[float, Meta(ge=0, le=1e9)] = 600  # 0 is no limit
    delivery: Delivery | None = None
    budget: Budget | None = None
    user_budget: Budget | None = None  # for each user
    navigation: Any = None  # this and the next are decoded by the parts that act on them
    heartbeat: Any = None


# Copied to a declared agent's record. Over HTTP they are the agent's own fields.
STORED_KEYS = (
    *("system", "description", "agent_type", "embedding", "timezone", "tags", "compaction"),
    *("model", "model_settings", "context_window"),
)
_CONFIG_ONLY = (*STORED_KEYS, "default", "memory", "heartbeat")
# An agent made over HTTP gets these only by asking.
_NOT_INHERITED = ("facts", "workspace", "skills", "delivery", "navigation", "heartbeat")
_OF_ASSISTANTS = {"facts": True, "skills": True}  # unless [defaults] or the agent says otherwise
_MERGED = ("tools", "hooks", "memory", "model_settings", "compaction")


@dataclass(frozen=True, slots=True)
class LayeredProfile:
    """One agent's keys over the defaults."""

    profile: Profile
    own: frozenset[str]  # the keys that the agent sets itself
    origins: Mapping[str, str]  # for each key that either sets

    def origin(self, key: str) -> str:
        return self.origins.get(key, "built-in default")


def layer_declared(config: Config, name: str) -> LayeredProfile:
    own = config.get(("agents", name))
    return _layer(
        config,
        own,
        {key: config.origin(("agents", name, key)) for key in own},
        (),
        _OF_ASSISTANTS | {"assistant": True},
    )


def layer_stored(config: Config, own: Json) -> LayeredProfile:
    own = {key: value for key, value in own.items() if value is not None}
    built_in = _OF_ASSISTANTS if own.get("assistant") else {}
    skipped = tuple(key for key in _NOT_INHERITED if key not in built_in)
    return _layer(config, own, {key: f"the agent's profile.{key}" for key in own}, skipped, built_in)


def _layer(config: Config, own: Json, origins: dict[str, str], skipped: KeyPath, built_in: Json) -> LayeredProfile:
    defaults = {key: value for key, value in (config.get("defaults") or {}).items() if key not in skipped}
    origins = {key: config.origin(("defaults", key)) for key in defaults} | origins
    defaults, own = _flatten(defaults, {}), _flatten(own, origins)
    if "fallbacks" in defaults:
        origins.setdefault("fallbacks", config.origin(("defaults", "model")))
    merged = defaults | own | {key: defaults[key] | own[key] for key in _MERGED if key in defaults and key in own}
    merged = built_in | merged
    if merged.get("facts"):
        merged.setdefault("recall", DEFAULT_RECALL)
    try:
        return LayeredProfile(msgspec.convert(merged, Profile), frozenset(own), origins)
    except msgspec.ValidationError as error:
        raise Malformed(f"The agent's profile can't be used: {error}") from error


def _flatten(table: Json, origins: dict[str, str]) -> Json:
    """Spells `model = {primary, fallbacks}` as two keys, so that each is inherited by itself."""
    if not isinstance(chain := table.get("model"), dict):
        return table
    flat = {key: value for key, value in table.items() if key != "model"}
    if "fallbacks" in chain and "fallbacks" not in flat:
        flat["fallbacks"] = chain["fallbacks"]
        if origins:
            origins["fallbacks"] = origins["model"]
    return flat | ({"model": chain["primary"]} if "primary" in chain else {})


def check_profile(profile: Json, *, admin: bool) -> Profile:
    """Raises Malformed for a wrong key or value, and Forbidden for what only an admin may ask."""
    try:
        decoded: Profile = decode(profile, Profile, ("profile",))
    except BadKey as error:
        raise Malformed(str(error)) from error
    for key in _CONFIG_ONLY:
        if key in profile:
            where = "the agent's own field" if key in STORED_KEYS else "scrubjay.toml"
            raise Malformed(f"profile.{key}: set this in {where}.")
    if not admin and (actions := admin_actions(decoded)):
        raise Forbidden(f"Only an admin may {actions[0]}.")
    return decoded


def admin_actions(decoded: Profile) -> list[str]:
    """What the profile asks for that only an admin may."""
    reserved = {
        "name a folder of the server (`workspace: true` gives the agent its own)": isinstance(decoded.workspace, str),
        "set hooks": bool(decoded.hooks),
        "turn on the shell": SHELL in decoded.tools.granted(),
        "set where replies are delivered": decoded.delivery is not None,
    }
    return [action for action, asked in reserved.items() if asked]
