"""Tool policy: layers of allow and deny lists, each of which can only narrow."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta

from scrubjay.config.validation import unknown
from scrubjay.domain.agents import MULTI_AGENT_TOOLS
from scrubjay.domain.attachments import READ_ATTACHMENT, SEND_FILE
from scrubjay.domain.files import FILE_TOOLS
from scrubjay.domain.owner import is_for_owner
from scrubjay.domain.records import Value
from scrubjay.domain.runs import ContextRequest
from scrubjay.domain.scopes import is_group

SHELL = "shell"
LOAD_SKILL = "load_skill"

# Patterns make a group cover tools that are added later.
GROUPS = {
    "group:fs": ("workspace_read", "workspace_write", "workspace_edit", "workspace_list", "workspace_delete"),
    "group:runtime": ("run_code", SHELL),
    "group:web": ("web_search", "fetch_webpage"),
    "group:memory": (
        *("memory", "memory_*", "core_memory_*", "archival_memory_*"),
        *("conversation_search", "set_user_details"),
    ),
    "group:files": FILE_TOOLS,
    "group:sessions": ("send_message_to_agent*", "delegate_task*", "navigate_to_*", "navigate_back*"),
    "group:messaging": ("send_message", SEND_FILE),
    "group:schedule": ("set_reminder", "list_reminders", "cancel_reminder"),
}
# A pattern grants nothing, so these are the tools that `add` takes a group's patterns to mean.
_ADDED_WITH = {
    "group:memory": ("memory_insert", "memory_replace", "archival_memory_insert", "archival_memory_search"),
    "group:sessions": (*MULTI_AGENT_TOOLS, "delegate_task"),
}
PROFILES = {
    "minimal": ("send_message", "group:memory", READ_ATTACHMENT),
    "messaging": ("group:messaging", "group:memory", "group:sessions", "group:schedule", LOAD_SKILL, READ_ATTACHMENT),
    "coding": (
        *("group:messaging", "group:fs", "group:runtime", "group:memory", "group:sessions"),
        *(LOAD_SKILL, READ_ATTACHMENT),
    ),
    "full": (),
}
_DENIED_TO_SUBAGENTS = ("group:schedule", "archival_memory_search", "conversation_search", "send_message_to_agent*")

# Which built-in tools people other than the owner get without a grant. These work on the conversation's scope, or on
# what is public.
FOR_EVERYONE = (
    *("group:messaging", "group:memory", "group:schedule", "group:web", "group:files"),
    *(LOAD_SKILL, READ_ATTACHMENT, "navigate_to_*", "navigate_back*"),
)
# In the owner's scope, these would reach the owner's files and the owner's conversations with other agents.
FOR_OWN_SCOPE = ("group:fs", "send_message_to_agent*", "delegate_task*")

Patterns = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=128)], ...], Meta(max_length=500)]


def _check_groups(patterns: Iterable[str]) -> None:
    # A misspelt group in a deny list would silently deny nothing.
    for pattern in patterns:
        if pattern.lower().startswith("group:") and pattern.lower() not in GROUPS:
            raise ValueError(f"{pattern!r}: {unknown('group', pattern, GROUPS)}")


class Rules(Value, frozen=True):
    profile: Literal["minimal", "messaging", "coding", "full"] | None = None
    allow: Patterns = ()
    deny: Patterns = ()

    def __post_init__(self) -> None:
        _check_groups((*self.allow, *self.deny))


class AudienceRules(Rules, frozen=True):
    grant: Patterns = ()  # tools of the agent that would otherwise be only the owner's

    def __post_init__(self) -> None:
        _check_groups((*self.allow, *self.deny, *self.grant))

    def grants(self, name: str) -> bool:
        """A wildcard in `allow` only narrows."""
        return is_listed(name, self.grant) or name.lower() in _expand(self.allow)


class ToolPolicy(Rules, frozen=True):
    add: Patterns = ()  # offered without being attached
    ask: Patterns = ()  # wait for approval
    by_provider: dict[str, Rules] = {}  # keyed by a provider or a whole handle
    users: AudienceRules = AudienceRules()  # for one person who is not the owner
    groups: AudienceRules = AudienceRules()  # in conversations that several people read
    subagents: Rules = Rules()

    def __post_init__(self) -> None:
        _check_groups((*self.allow, *self.deny, *self.add, *self.ask))
        if any("*" in name for name in self.add):
            raise ValueError("`add` takes names and groups, not patterns")

    def granted(self) -> frozenset[str]:
        """The tools that it names outright. A wildcard grants nothing."""
        if not (self.add or self.allow):
            return frozenset()
        meant = (name for group in self.add for name in _ADDED_WITH.get(group.lower(), ()))
        names = (*_expand((*self.add, *self.allow)), *self.add, *meant)
        return frozenset(name for name in names if "*" not in name and name.lower() not in GROUPS)


_NO_POLICY = ToolPolicy()


@dataclass(frozen=True, slots=True)
class Layer:
    origin: str
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


def layers_for(server: ToolPolicy, agent: ToolPolicy, models: Iterable[str], request: ContextRequest) -> list[Layer]:
    """Any model of the chain may answer, so the rules for each of their providers apply."""
    if server == agent == _NO_POLICY and request.entry != "subagent":
        return []
    providers = {key.lower() for model in models for key in (model, model.partition("/")[0])}
    layers = []
    if profile := agent.profile or server.profile:
        added = (*agent.add, *server.add) if PROFILES[profile] else ()
        layers.append(Layer(f"tool profile {profile!r}", _expand((*PROFILES[profile], *added))))
    for origin, policy in (("[tools]", server), ("the agent's tools", agent)):
        allowed = (*policy.allow, *policy.add) if policy.allow else ()
        layers.append(Layer(origin, _expand(allowed), _expand(policy.deny)))
        for key, rules in policy.by_provider.items():
            if key.lower() in providers:
                layers += _narrow(f"{origin} by_provider.{key}", rules)
        if not is_for_owner(request):
            key = _audience_key(request)
            layers += _narrow(f"{origin} {key}", getattr(policy, key))
        if request.entry == "subagent":
            layers += _narrow(f"{origin} subagents", policy.subagents)
    if request.entry == "subagent":
        layers.append(Layer("the rule for sub-agents", deny=_expand(_DENIED_TO_SUBAGENTS)))
    return [layer for layer in layers if layer.allow or layer.deny]


def refusal(layers: Iterable[Layer], name: str, original_name: str | None = None) -> str | None:
    """Why the tool is not offered, or None if it is."""
    for layer in layers:
        if _matches(name, layer.deny) or (original_name and _matches(original_name, layer.deny)):
            return f"denied by {layer.origin}"
        if layer.allow and not _matches(name, layer.allow):
            return f"not allowed by {layer.origin}"
    return None


def is_for_others(name: str, request: ContextRequest) -> bool:
    """Whether someone who is not the owner gets this built-in tool without a grant."""
    return is_listed(name, (*FOR_EVERYONE, *(FOR_OWN_SCOPE if request.audience else ())))


def owner_only_refusal(policies: Iterable[ToolPolicy], request: ContextRequest, name: str) -> str | None:
    """Why one of the owner's tools is not offered to someone else, or None if a policy grants it."""
    key = _audience_key(request)
    if any(getattr(policy, key).grants(name) for policy in policies):
        return None
    return f"only for the owner, unless tools.{key}.grant names it"


def _audience_key(request: ContextRequest) -> str:
    return "groups" if is_group(request.audience) else "users"


def is_listed(name: str, patterns: Iterable[str]) -> bool:
    return _matches(name, _expand(patterns))


def _narrow(origin: str, rules: Rules) -> Iterator[Layer]:
    yield Layer(origin, _expand(PROFILES[rules.profile or "full"]))
    yield Layer(origin, _expand(rules.allow), _expand(rules.deny))


def _expand(patterns: Iterable[str]) -> tuple[str, ...]:
    lowered = (pattern.strip().lower() for pattern in patterns)
    return tuple(name for pattern in lowered for name in GROUPS.get(pattern, (pattern,)))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    name = name.lower()
    return any(fnmatchcase(name, pattern) if "*" in pattern else name == pattern for pattern in patterns)
