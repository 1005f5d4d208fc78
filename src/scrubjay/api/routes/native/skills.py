"""Installs skills in the home folder, and removes them. All projects share them, so only the admin may."""

import asyncio
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import IO, TYPE_CHECKING, TypedDict, cast

from starlette.datastructures import UploadFile

from scrubjay.api.responses import Form
from scrubjay.api.routing import Call, Router, convert
from scrubjay.domain.errors import Conflict, Invalid, Malformed, ScrubjayError
from scrubjay.domain.records import Json, Value
from scrubjay.domain.text import clean, clean_json, parse_json

if TYPE_CHECKING:
    from scrubjay.context.skills.installer import PlannedSkill

router = Router("/v1/skills")

_MAX_BODY_BYTES = 101 << 20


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


@router.post("", admin=True, max_body=_MAX_BODY_BYTES, takes=Form(Installation, needs_file=False))
async def install_skills(call: Call) -> list[PlannedSkillJson]:
    """Takes a form with a `file` (an archive or a SKILL.md) or a `source` (a git URL, or a path on the server).

    `names` is a JSON list of the skills to take. `replace` overwrites installed ones, and `dry_run` only describes.
    """
    try:
        form = await call.request.form(max_files=1, max_fields=10)
    except (ValueError, LookupError) as error:
        raise Malformed(f"The form can't be read: {error}") from None
    try:
        fields: Json = {name: clean(value) for name, value in form.items() if isinstance(value, str) and value}
        wanted = convert(fields | {"names": parse_json(fields.get("names", "[]"))}, Installation, "form")
        upload, home = form.get("file"), call.node.home
        if isinstance(upload, UploadFile) == bool(wanted.source):
            raise Malformed("Send a form with either a `file` or a `source`.")
        if isinstance(upload, UploadFile):
            plans = await asyncio.to_thread(_install_upload, home, upload.filename or "", upload.file, wanted)
        else:
            plans = await asyncio.to_thread(_install, home, wanted.source, wanted)
    except OSError as error:
        raise Invalid(f"The skill's files can't be copied: {error.strerror}.") from error
    finally:
        await form.close()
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
