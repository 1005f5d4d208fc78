"""A run context as JSON for people to read: each value with its origin, and no secrets."""

import re

from msgspec.structs import asdict

from scrubjay.context.hooks import Hook
from scrubjay.context.run_context import RunContext
from scrubjay.context.skills.selection import Verdict
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.domain.records import Json, fields_of
from scrubjay.domain.text import clean_json

_URL = re.compile(r"(\w+://)(?:[^/]*@)?([^/?#]*)(.*)", re.DOTALL)


def describe(ctx: RunContext) -> Json:
    settings = asdict(ctx.model_settings) | {"endpoint": _without_secrets(ctx.model_settings.endpoint)}
    described = {
        "agent_id": ctx.agent.id,
        "agent_name": ctx.agent.name,
        "conversation_id": ctx.conversation and ctx.conversation.id,
        "audience": ctx.scope.audience or "owner",
        "session_key": ctx.request.session_key,
        "model": ctx.model or None,
        "fallbacks": list(ctx.fallbacks),
        "context_window": ctx.context_window or None,
        "model_settings": {key: value for key, value in settings.items() if value is not None},
        "workspace": ctx.workspace and str(ctx.workspace),
        "shared_workspace": ctx.shared_workspace and str(ctx.shared_workspace),
        "user_id": ctx.user_id,
        "bootstrap_files": [_describe_file(file) for file in ctx.bootstrap_files],
        "skills": [describe_skill(verdict) for verdict in ctx.skills.verdicts],
        "skills_version": ctx.skills.version or None,
        "tools": [tool.name for tool in ctx.tools],
        "removed_tools": dict(ctx.removed_tools),
        "hooks": {
            name: [hook.reference if isinstance(hook, Hook) else repr(hook) for hook in hooks]
            for name, hooks in ctx.hooks.callables.items()
        },
        "delivery": ctx.delivery and asdict(ctx.delivery) | {"to": _without_secrets(ctx.delivery.to)},
        "timeout": ctx.timeout,
        "recall": ctx.recall,
        "env": sorted(ctx.env),
        "origins": dict(ctx.origins),
        "warnings": [*ctx.warnings, *_file_warnings(ctx), *_missing_secrets(ctx)],
    }
    return dict(clean_json(described))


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
