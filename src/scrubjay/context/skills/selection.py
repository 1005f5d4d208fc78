"""Which skills an agent gets, and why."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, Literal

from scrubjay.context.skills.files import Skill
from scrubjay.domain.records import Value
from scrubjay.domain.text import clean

BUNDLED = Path(__file__).parent / "bundled"
MAX_LISTED = 150
MAX_LISTING_CHARS = 30_000

Reason = Literal[
    "ok",
    "always",
    "unreadable",
    "no_description",
    "disabled",
    "not_allowed",
    "wrong_os",
    "missing_bin",
    "missing_env",
    "missing_config",
    "filtered",
]


class SkillEntry(Value, frozen=True):
    enabled: bool = True
    env: dict[str, str] = {}
    api_key: str | None = None
    api_key_env: str | None = None


class SkillsSection(Value, frozen=True):
    extra_dirs: tuple[Path, ...] = ()
    allow_bundled: tuple[str, ...] = ()
    entries: dict[str, SkillEntry] = {}
    settings: dict[str, Any] = {}  # free-form, for `requires.config`


@dataclass(frozen=True, slots=True)
class Host:
    """What a skill's requirements are checked against."""

    os: str
    has_bin: Callable[[str], bool]
    env: Mapping[str, str] = field(repr=False)
    config: Mapping[str, Any] = field(repr=False)
    supplied: frozenset[str] = frozenset()  # variables that the agent brings itself

    @classmethod
    def current(cls, config: Mapping[str, Any] | None = None, environ: Mapping[str, str] | None = None) -> "Host":
        env = os.environ if environ is None else environ
        return cls(sys.platform, lambda name: bool(shutil.which(name, path=env.get("PATH"))), env, config or {})

    def has_setting(self, dotted: str) -> bool:
        value: Any = self.config
        for key in dotted.split("."):
            value = value.get(key) if isinstance(value, Mapping) else None
        return bool(value.strip()) if isinstance(value, str) else value not in (None, False)


@dataclass(frozen=True, slots=True)
class Verdict:
    skill: Skill
    reason: Reason
    missing: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)  # what its tools are to be given

    @property
    def eligible(self) -> bool:
        return self.reason in ("ok", "always")


@dataclass(frozen=True, slots=True)
class SkillsSnapshot:
    verdicts: tuple[Verdict, ...] = ()
    usable: tuple[Skill, ...] = ()
    listing: str = ""  # the system message's section
    version: str = ""  # a hash of the content
    env: Mapping[str, str] = field(default_factory=dict, repr=False)


def judge_skills(
    skills: Iterable[Skill], host: Host, section: SkillsSection | None = None, named: Collection[str] = ()
) -> list[Verdict]:
    """The last skill of each name wins, even if it is not eligible and an earlier one would be.

    `named` are the skills that the agent's settings list by name.
    """
    winners = {skill.name.lower(): skill for skill in skills}
    section = section or SkillsSection()
    entries = {key.lower(): entry for key, entry in section.entries.items()}
    bundled = {name.lower() for name in section.allow_bundled}
    listed = {name.lower() for name in named}
    return [_judge(winners[name], host, entries, bundled, name in listed) for name in sorted(winners)]


def _judge(
    skill: Skill, host: Host, entries: Mapping[str, SkillEntry], allow_bundled: Collection[str], named: bool
) -> Verdict:
    requirements = skill.requirements
    by_name = entries.get(skill.name.lower(), SkillEntry())
    by_key = entries.get(requirements.skill_key.lower(), by_name) if requirements.skill_key else by_name
    if skill.problem or not skill.description:
        return Verdict(skill, "unreadable" if skill.problem else "no_description")
    if not (by_name.enabled and by_key.enabled):
        return Verdict(skill, "disabled")
    if skill.source == "bundled" and allow_bundled and skill.name not in allow_bundled:
        return Verdict(skill, "not_allowed")
    if requirements.os and host.os not in requirements.os:
        return Verdict(skill, "wrong_os", requirements.os)
    # An agent can write a skill into its workspace, and pick a name or `skillKey` that has another's secrets.
    env = _variables(skill, (by_name if named else SkillEntry()) if skill.workspace else by_key, host)
    if requirements.always:
        return Verdict(skill, "always", env=env)
    absent_bins = [name for name in requirements.bins if not host.has_bin(name)]
    if not any(map(host.has_bin, requirements.any_bins)):
        absent_bins += requirements.any_bins
    unmet: dict[Reason, list[str]] = {
        "missing_bin": absent_bins,
        "missing_env": [n for n in requirements.env if not (env.get(n) or host.env.get(n) or n in host.supplied)],
        "missing_config": [path for path in requirements.config if not host.has_setting(path)],
    }
    for reason, missing in unmet.items():
        if missing:
            return Verdict(skill, reason, tuple(missing))
    return Verdict(skill, "ok", env=env)


def _variables(skill: Skill, entry: SkillEntry, host: Host) -> dict[str, str]:
    env = dict(entry.env)
    key = entry.api_key or host.env.get(entry.api_key_env or "")
    if key and skill.requirements.primary_env:
        env.setdefault(skill.requirements.primary_env, key)
    # An agent can write a skill into its workspace, so such a skill can't ask for the server's own variables.
    asked = () if skill.workspace else skill.requirements.env
    return env | {name: host.env[name] for name in (*asked, *entry.env) if host.env.get(name)}


def snapshot(verdicts: Iterable[Verdict], wanted: Collection[str] | None) -> SkillsSnapshot:
    """Keeps the `wanted` names, or all if that is None."""
    names = None if wanted is None else {name.lower() for name in wanted}
    kept = tuple(
        replace(verdict, reason="filtered", env={})
        if verdict.eligible and names is not None and verdict.skill.name.lower() not in names
        else verdict
        for verdict in verdicts
    )
    content = repr([(v.skill.name, v.skill.description, v.skill.body, v.reason) for v in kept])
    return SkillsSnapshot(
        verdicts=kept,
        usable=tuple(verdict.skill for verdict in kept if verdict.eligible),
        listing=_listing([v.skill for v in kept if v.eligible and v.skill.model_invocable]),
        version=hashlib.sha256(content.encode()).hexdigest()[:16],
        env={name: value for verdict in kept for name, value in verdict.env.items()},
    )


def _listing(skills: list[Skill]) -> str:
    if not skills:
        return ""
    lines, room = [], MAX_LISTING_CHARS
    for skill in skills[:MAX_LISTED]:
        fields = {"name": skill.name, "description": skill.description or "", "location": clean(str(skill.path))}
        line = "".join(f"<{tag}>{escape(text, quote=False)}</{tag}>" for tag, text in fields.items())
        line = f"<skill>{line}</skill>"
        if len(line) < room:
            room -= len(line) + 1
            lines.append(line)
    if len(lines) < len(skills):
        lines.append(f"<notice>{len(skills) - len(lines)} more skills are not listed, for lack of room.</notice>")
    advice = "When a task fits one of these skills, call load_skill with its name first, and follow what it says."
    return "\n".join([advice, "<available_skills>", *lines, "</available_skills>"])
