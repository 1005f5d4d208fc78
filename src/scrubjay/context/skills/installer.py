"""Installs skills in the home folder, and removes them. It only copies files."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from scrubjay.config.validation import unknown
from scrubjay.context.skills import sources
from scrubjay.context.skills.files import FILE_NAME, MAX_NESTING, Skill, find_skills
from scrubjay.context.workspace.files import real
from scrubjay.domain.errors import Invalid, NotFound
from scrubjay.domain.home import make_private_folder
from scrubjay.tools.shared_files import SKILL_FOLDERS


@dataclass(frozen=True, slots=True)
class PlannedSkill:
    skill: Skill
    target: Path
    files: dict[str, int]  # each relative path, with its size
    left_out: tuple[str, ...]  # links that lead out of the source, and whatever else is not a plain file
    replaces: Path | None  # the folder of the installed skill with that name


class SkillInstaller:
    def __init__(self, home: Path) -> None:
        self.folder = home / "skills"

    @contextmanager
    def plan(self, source: str, names: Collection[str] = ()) -> Iterator[list[PlannedSkill]]:
        """What `source` would install, or only those of these names. Pass it to `install` inside the block."""
        with sources.opened(source) as root:
            places = [root, *(root / name for name in SKILL_FOLDERS)]
            found = {s.name.lower(): s for place in places for s in find_skills(place, "managed", root)}
            if not found:
                raise Invalid(f"It has no {FILE_NAME} in its top {MAX_NESTING} levels. Give the skill's own folder.")
            for name in names:
                if name.lower() not in found:
                    raise NotFound(f"{name}: {unknown('skill', name, found)}")
            chosen = [found[name] for name in dict.fromkeys(map(str.lower, names)) or found]
            if broken := next((skill for skill in chosen if not skill.description), None):
                others = " Or name the skills to install." if len(chosen) > 1 else ""
                advice = " Mend the file, and try again." if broken.problem else ""
                raise Invalid(f"{broken.path.relative_to(root)}: {broken.warnings[0]}{advice}{others}")
            installed = self._installed()
            plans = [self._plan(skill, root, installed) for skill in chosen]
            if len({plan.target for plan in plans}) < len(plans):
                raise Invalid("Two of its skills would share a folder. Rename one.")
            yield plans

    def install(self, plans: Sequence[PlannedSkill]) -> None:
        """Everything is copied before anything is replaced, and no turn sees half a skill."""
        with self._scratch() as scratch:
            for index, plan in enumerate(plans):
                for name in plan.files:
                    original, copy = plan.skill.path.parent / name, scratch / f"new-{index}" / name
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(original, copy)
                    copy.chmod(0o755 if original.stat().st_mode & 0o100 else 0o644)
            for index, plan in enumerate(plans):
                if plan.replaces:
                    plan.replaces.rename(scratch / f"old-{index}")
                (scratch / f"new-{index}").rename(plan.target)

    def remove(self, name: str) -> None:
        installed = self._installed()
        if (folder := installed.get(name.lower())) is None:
            raise NotFound(f"No skill {name!r} is installed in {self.folder}. See: scrubjay skills list")
        with self._scratch() as scratch:
            folder.rename(scratch / "old")  # if it is a link, only the link goes

    @contextmanager
    def _scratch(self) -> Iterator[Path]:
        make_private_folder(self.folder)
        with tempfile.TemporaryDirectory(prefix=".", dir=self.folder) as scratch:
            yield Path(scratch)

    def _installed(self) -> dict[str, Path]:
        """Without those in a linked collection, whose files are somebody's originals."""
        folders = {skill.name.lower(): skill.path.parent for skill in find_skills(self.folder, "managed")}
        return {name: path for name, path in folders.items() if real(path.parent).is_relative_to(real(self.folder))}

    def _plan(self, skill: Skill, root: Path, installed: dict[str, Path]) -> PlannedSkill:
        target = self.folder / (re.sub(r"[^\w-]+", "-", skill.name.lower()).strip("-_")[:64] or "skill")
        replaces = installed.get(skill.name.lower())
        if os.path.lexists(target) and target != replaces:
            raise Invalid(f"{target} holds something other than the skill {skill.name}. Move it away first.")
        files: dict[str, int] = {}
        left_out, size = [], 0
        for path in _contents(skill.path.parent):
            name, original = path.relative_to(skill.path.parent).as_posix(), real(path)
            if original.is_relative_to(root) and original.is_file():
                files[name] = original.stat().st_size
                size += files[name]
            else:
                left_out.append(name)
            if len(files) > sources.MAX_FILES or size > sources.MAX_BYTES:
                limits = f"{sources.MAX_FILES:,} files or {sources.MAX_BYTES >> 20} MiB"
                raise Invalid(f"{skill.name} has over {limits}. Put the skill in a folder of its own.")
        return PlannedSkill(skill, target, files, tuple(left_out), replaces)


def _contents(folder: Path) -> Iterator[Path]:
    """Hidden files, such as .git and .env, are not part of a skill."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__pycache__")))
        links = (name for name in folders if Path(parent, name).is_symlink())
        yield from (Path(parent, name) for name in sorted([*names, *links]) if not name.startswith("."))
