"""A run context as JSON for people to read: each value with its origin, and no secrets."""

from typing import cast

import msgspec
from msgspec.structs import asdict

from scrubjay.context.description_types import (
    BootstrapFileJson,
    ContextFieldsJson,
    PastRunContextJson,
    RunContextJson,
    RunDeliveryJson,
    SkillJson,
)
from scrubjay.context.hooks import Hook
from scrubjay.context.run_context import RunContext
from scrubjay.context.skills.selection import Verdict
from scrubjay.context.workspace.bootstrap import BootstrapFile
from scrubjay.domain.masking import without_path
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Delivery, Run
from scrubjay.domain.text import clean_json


def describe(ctx: RunContext) -> RunContextJson:
    described: RunContextJson = {
        **_shared(ctx),
        "conversation_id": ctx.conversation.id if ctx.conversation else None,
        "audience": ctx.scope.audience or "owner",
        "session_key": ctx.request.session_key,
        "user_id": ctx.user_id,
        "skills": [describe_skill(verdict) for verdict in ctx.skills.verdicts],
    }
    return cast(RunContextJson, clean_json(described))


def stored_description(ctx: RunContext) -> bytes:
    """It names no conversation and no user, so that many turns share one copy."""
    described: PastRunContextJson = {
        **_shared(ctx),
        "skills": [
            {
                "name": verdict.skill.name,
                "source": verdict.skill.source,
                "eligible": verdict.eligible,
                "reason": verdict.reason,
            }
            for verdict in ctx.skills.verdicts
        ],
    }
    try:
        return msgspec.json.encode(described)
    except UnicodeEncodeError:  # a path that is not UTF-8. Cleaning at every step would slow each turn.
        return msgspec.json.encode(clean_json(described))


def of_run(stored: Json, run: Run) -> PastRunContextJson:
    """A stored description, with what the run's request set for itself."""
    shown, own = cast(PastRunContextJson, dict(stored)), []
    if (timeout := run.options.timeout) and timeout != shown["timeout"]:
        shown["timeout"] = timeout
        own.append("timeout")
    if (delivery := _describe_delivery(run.delivery)) and delivery != shown["delivery"]:
        shown["delivery"] = delivery
        own.append("delivery")
    return {**shown, "origins": shown["origins"] | dict.fromkeys(own, "the run's request")}


def _shared(ctx: RunContext) -> ContextFieldsJson:
    settings = asdict(ctx.model_settings) | {"endpoint": _without_secrets(ctx.model_settings.endpoint)}
    return {
        "agent_id": ctx.agent.id,
        "agent_name": ctx.agent.name,
        "model": ctx.model or None,
        "fallbacks": list(ctx.fallbacks),
        "context_window": ctx.context_window or None,
        "model_settings": {key: value for key, value in settings.items() if value is not None},
        "workspace": str(ctx.workspace) if ctx.workspace else None,
        "shared_workspace": str(ctx.shared_workspace) if ctx.shared_workspace else None,
        "bootstrap_files": [_describe_file(file) for file in ctx.bootstrap_files],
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


def _describe_delivery(delivery: Delivery | None) -> RunDeliveryJson | None:
    return (
        {
            "mode": delivery.mode,
            "to": _without_secrets(delivery.to),
            "channel": delivery.channel,
            "thread": delivery.thread,
            "best_effort": delivery.best_effort,
        }
        if delivery
        else None
    )


def describe_skill(verdict: Verdict) -> SkillJson:
    skill = verdict.skill
    described: SkillJson = {
        "name": skill.name,
        "description": skill.description,
        "source": skill.source,
        "user_invocable": skill.user_invocable,
        "model_invocable": skill.model_invocable,
        "eligible": verdict.eligible,
        "reason": verdict.reason,
        "missing": list(verdict.missing),
        "location": str(skill.path),
        "warnings": list(skill.warnings),
    }
    return cast(SkillJson, clean_json(described))


def _describe_file(file: BootstrapFile) -> BootstrapFileJson:
    path = str(file.path) if file.path else None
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
    return address and without_path(address, "…")
