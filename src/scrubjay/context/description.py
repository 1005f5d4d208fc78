"""A run context as JSON for people to read: each value with its origin, and no secrets."""

import re

import msgspec
from msgspec.structs import asdict

from scrubjay.context.hooks import Hook
from scrubjay.context.run_context import RunContext
from scrubjay.context.skills.selection import Verdict
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.text import clean_json

_URL = re.compile(r"(\w+://)(?:[^/]*@)?([^/?#]*)(.*)", re.DOTALL)


def describe(ctx: RunContext) -> Json:
    particular = {
        "conversation_id": ctx.conversation and ctx.conversation.id,
        "audience": ctx.scope.audience or "owner",
        "session_key": ctx.request.session_key,
        "user_id": ctx.user_id,
        "skills": [describe_skill(verdict) for verdict in ctx.skills.verdicts],
    }
    return dict(clean_json(_shared(ctx) | particular))


def stored_description(ctx: RunContext) -> bytes:
    """It names no conversation and no user, so that many turns share one copy."""
    try:
        return msgspec.json.encode(_shared(ctx))
    except UnicodeEncodeError:  # a path that is not UTF-8. Cleaning at every step would slow each turn.
        return msgspec.json.encode(clean_json(_shared(ctx)))


def of_run(stored: Json, run: Run) -> Json:
    """A stored description, with what the run's request set for itself."""
    own = {"timeout": run.options.timeout, "delivery": _describe_delivery(run.delivery)}
    own = {key: value for key, value in own.items() if value and value != stored[key]}
    return stored | own | {"origins": stored["origins"] | dict.fromkeys(own, "the run's request")}


def _shared(ctx: RunContext) -> Json:
    settings = asdict(ctx.model_settings) | {"endpoint": _without_secrets(ctx.model_settings.endpoint)}
    return {
        "agent_id": ctx.agent.id,
        "agent_name": ctx.agent.name,
        "model": ctx.model or None,
        "fallbacks": list(ctx.fallbacks),
        "context_window": ctx.context_window or None,
        "model_settings": {key: value for key, value in settings.items() if value is not None},
        "workspace": ctx.workspace and str(ctx.workspace),
        "shared_workspace": ctx.shared_workspace and str(ctx.shared_workspace),
        "bootstrap_files": [_describe_file(file) for file in ctx.bootstrap_files],
        "skills": [
            fields_of(verdict.skill, "name", "source") | fields_of(verdict, "eligible", "reason")
            for verdict in ctx.skills.verdicts
        ],
        "skills_version": ctx.skills.version or None,
        "tools": [tool.name for tool in ctx.tools],
        "removed_tools": dict(ctx.removed_tools),
        "hooks": {
            name: [hook.reference if isinstance(hook, Hook) else repr(hook) for hook in hooks]
            for name, hooks in ctx.hooks.callables.items()
        },
        "delivery": _describe_delivery(ctx.delivery),
        "timeout": ctx.timeout,
        "recall": ctx.recall,
        "env": sorted(ctx.env),
        "origins": dict(ctx.origins),
        "warnings": [*ctx.warnings, *_file_warnings(ctx), *_missing_secrets(ctx)],
    }


def _describe_delivery(delivery: Delivery | None) -> Json | None:
    return asdict(delivery) | {"to": _without_secrets(delivery.to)} if delivery else None


def describe_skill(verdict: Verdict) -> Json:
    skill = verdict.skill
    described = {
        **fields_of(skill, "name", "description", "source", "user_invocable", "model_invocable"),
        "eligible": verdict.eligible,
        "reason": verdict.reason,
        "missing": list(verdict.missing),
        "location": str(skill.path),
        "warnings": list(skill.warnings),
    }
    return dict(clean_json(described))


def _describe_file(file: BootstrapFile) -> Json:
    path = file.path and str(file.path)
    return {"name": file.name, "path": path, "status": file.status, "chars": len(file.text or "")}


def _file_warnings(ctx: RunContext) -> list[str]:
    too_long = "It is too long, so its middle is left out."
    return [f"{f.name}: {f.problem or too_long}" for f in ctx.bootstrap_files if f.problem or f.truncated]


def _missing_secrets(ctx: RunContext) -> list[str]:
    return [
        f"The skill {skill.name} needs {name}, which this agent's tools are not given. Add it to the agent's secrets."
        for skill in ctx.skills.usable
        for name in skill.requirements.env
        if name not in ctx.env
    ]


def _without_secrets(address: str | None) -> str | None:
    """Only a URL's scheme and host: a webhook's path is often its password."""
    if address is None or (url := _URL.fullmatch(address)) is None:
        return address
    return url[1] + url[2] + ("/…" if url[3].strip("/") else "")
