"""Lists, installs and removes skills. All projects share the home folder's, so only the admin may change them."""

import asyncio
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import IO, TYPE_CHECKING, TypedDict, cast

from scrubjay.api.forms import read_form
from scrubjay.api.responses import Form
from scrubjay.api.routing import Call, Router, convert
from scrubjay.context.description import describe_skill
from scrubjay.context.description_types import SkillJson
from scrubjay.context.skills.selection import Verdict
from scrubjay.domain.errors import Conflict, Invalid, Malformed, NotFound, ScrubjayError
from scrubjay.domain.records import Value
from scrubjay.domain.text import clean, clean_json, parse_json

if TYPE_CHECKING:
    from scrubjay.context.skills.installer import PlannedSkill

router = Router("/v1/skills")

_MAX_BODY_BYTES = 101 << 20


class SkillWithBodyJson(SkillJson):
    body: str


class Installation(Value, frozen=True):
    source: str = ""
    names: tuple[str, ...] = ()
    replace: bool = False
    dry_run: bool = False


class PlannedSkillJson(TypedDict):
    name: str
    description: str | None
    body: str
    files: Sequence[str]
    programs: Sequence[str]
    variables: Sequence[str]
    config_entry: str | None
    left_out: Sequence[str]
    replaces: bool


def _plan_json(plan: "PlannedSkill") -> PlannedSkillJson:
    skill, needs = plan.skill, plan.skill.requirements
    described: PlannedSkillJson = {
        "name": skill.name,
        "description": skill.description,
        "body": skill.body,
        "files": list(plan.files),
        "programs": [*needs.bins, *needs.any_bins],
        "variables": list(needs.env),
        "config_entry": needs.skill_key,
        "left_out": list(plan.left_out),
        "replaces": plan.replaces is not None,
    }
    return cast(PlannedSkillJson, clean_json(described))


def _install(home: Path, source: str, wanted: Installation) -> list[PlannedSkillJson]:
    from scrubjay.context.skills.installer import SkillInstaller

    installer = SkillInstaller(home)
    with installer.plan(source, wanted.names) as plans:
        if not wanted.dry_run:
            if not wanted.replace and (taken := [plan.skill.name for plan in plans if plan.replaces]):
                raise Conflict(f"Already installed: {', '.join(taken)}. Set `replace` to replace.")
            installer.install(plans)
        return [_plan_json(plan) for plan in plans]


def _install_upload(home: Path, name: str, content: IO[bytes], wanted: Installation) -> list[PlannedSkillJson]:
    with tempfile.TemporaryDirectory(prefix="scrubjay-upload-") as scratch:
        (folder := Path(scratch, "skill")).mkdir()  # a SKILL.md that gives no name takes its folder's
        name = PureWindowsPath(clean(name)).name.strip(".") or "skill.zip"
        path = folder / ("SKILL.md" if name.lower().endswith(".md") else name[-60:])
        with path.open("wb") as file:
            shutil.copyfileobj(content, file)
        try:
            return _install(home, str(path), wanted)
        except ScrubjayError as error:
            raise type(error)(str(error).replace(f"{folder}/", "")) from None


def _changed(call: Call) -> None:
    call.node.snapshot.disk.clear()
    call.node.db.changes.announce("skills")


@router.get("")
async def list_skills(call: Call, agent: str | None = None) -> list[SkillJson]:
    """An agent's skills, or all that lie outside workspaces, each with the reason that it is in or out."""
    return [describe_skill(verdict) for verdict in await _verdicts(call, agent)]


@router.get("/{name}")
async def retrieve_skill(call: Call, name: str, agent: str | None = None) -> SkillWithBodyJson:
    """A skill with its instructions."""
    for verdict in await _verdicts(call, agent):
        if verdict.skill.name.lower() == name.lower():
            return {**describe_skill(verdict), "body": verdict.skill.body}
    raise NotFound(f"Skill {name} not found.")


async def _verdicts(call: Call, agent: str | None) -> tuple[Verdict, ...]:
    node = call.node
    return (await node.workspaces.skills(await node.directory.find(call.store, agent) if agent else None)).verdicts


@router.post("", admin=True, max_body=_MAX_BODY_BYTES, takes=Form(Installation, needs_file=False))
async def install_skills(call: Call) -> list[PlannedSkillJson]:
    """Takes a form with a `file` (an archive or a SKILL.md) or a `source` (a git URL, or a path on the server).

    `names` is a JSON list of the skills to take. `replace` overwrites installed ones, and `dry_run` only describes.
    """
    async with read_form(call.request) as (upload, fields):
        wanted = convert({**fields, "names": parse_json(fields.get("names", "[]"))}, Installation, "form")
        if (upload is not None) == bool(wanted.source):
            raise Malformed("Send a form with either a `file` or a `source`.")
        home = call.node.home
        try:
            if upload:
                plans = await asyncio.to_thread(_install_upload, home, upload.filename or "", upload.file, wanted)
            else:
                plans = await asyncio.to_thread(_install, home, wanted.source, wanted)
        except OSError as error:
            raise Invalid(f"The skill's files can't be copied: {error.strerror}.") from error
    if not wanted.dry_run:
        _changed(call)
    return plans


@router.delete("/{name}", admin=True)
async def remove_skill(call: Call, name: str) -> None:
    """Deletes a skill from the home folder."""
    from scrubjay.context.skills.installer import SkillInstaller

    try:
        await asyncio.to_thread(SkillInstaller(call.node.home).remove, name)
    except OSError as error:
        raise Invalid(f"The skill's files can't be removed: {error.strerror}.") from error
    _changed(call)
