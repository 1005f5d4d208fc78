"""What a context takes from the disk, cached so that a warm turn touches no file."""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import Struct

from scrubjay.config.file import Config
from scrubjay.context.skills.files import Skill, find_skills
from scrubjay.context.skills.selection import BUNDLED, Host, SkillsSection, SkillsSnapshot, judge_skills, snapshot
from scrubjay.context.workspace.bootstrap import BootstrapFile, open_workspace, shared_among
from scrubjay.context.workspace.files import real
from scrubjay.domain.errors import Invalid
from scrubjay.domain.home import SCOPES_FOLDER
from scrubjay.tools.shared_files import SKILL_FOLDERS, is_shared

# After this long the next build looks at the files' stamps, and reads again only those that changed.
FRESH_SECONDS = 0.5
_MAX_CACHED = 2048


class DiskQuery(Struct, frozen=True):
    workspace: Path | None
    seed: bool
    skills: tuple[str, ...] | bool
    secret_names: tuple[str, ...] = ()  # the agent's own, which meet a skill's need for a variable
    shared_only: bool = False  # for every scope but the agent's home scope, so they all share one entry


@dataclass(frozen=True, slots=True)
class DiskContents:
    files: tuple[BootstrapFile, ...] = ()
    skills: SkillsSnapshot = field(default_factory=SkillsSnapshot)


_NOTHING = DiskContents()


class DiskCache:
    def __init__(self, config: Config, section: SkillsSection, home: Path, environ: Mapping[str, str]) -> None:
        self._section, self._home, self.clock = section, home, time.monotonic
        self._host = Host.current({**section.settings, **config.data}, environ)
        self._user_home = Path(environ.get("HOME") or os.path.expanduser("~"))
        self._cache: dict[DiskQuery, tuple[float, asyncio.Future[DiskContents]]] = {}

    async def read(self, query: DiskQuery) -> DiskContents:
        if query.workspace is None and query.skills is False:
            return _NOTHING
        started, scan = self._cache.pop(query, (0, None))
        if scan is None or self.clock() - started > FRESH_SECONDS:
            started, scan = self.clock(), asyncio.get_running_loop().run_in_executor(None, self._scan, query)
        self._cache[query] = started, scan
        if len(self._cache) > _MAX_CACHED:
            del self._cache[next(iter(self._cache))]
        return scan.result() if scan.done() else await asyncio.shield(scan)

    def invalidate(self, workspace: Path | None) -> None:
        """Makes the very next build see what a tool has written."""
        self._cache = {query: entry for query, entry in self._cache.items() if query.workspace != workspace}

    def clear(self) -> None:
        self._cache = {}

    def _scan(self, query: DiskQuery) -> DiskContents:
        files = self._files(query.workspace, query) if query.workspace else ()
        if query.skills is False:
            return DiskContents(files)
        host = replace(self._host, supplied=frozenset(query.secret_names))
        named = None if query.skills is True else query.skills
        skills = (skill for skill in self._skills(query) if self._is_readable(skill, query))
        verdicts = judge_skills(skills, host, self._section, named or ())
        return DiskContents(files, snapshot(verdicts, named))

    def _is_in_a_scope(self, path: Path) -> bool:
        """A workspace may hold the home folder, and a link to a scope's folder would then not lead outside it."""
        return real(path).is_relative_to(real(self._home / SCOPES_FOLDER))

    def _files(self, workspace: Path, query: DiskQuery) -> tuple[BootstrapFile, ...]:
        if self._is_in_a_scope(workspace):
            raise Invalid(f"Can't use {workspace} as a workspace: users' own folders are kept there.")
        found = tuple(f for f in open_workspace(workspace, query.seed) if not (f.path and self._is_in_a_scope(f.path)))
        return shared_among(workspace, found) if query.shared_only else found

    def _is_readable(self, skill: Skill, query: DiskQuery) -> bool:
        if skill.workspace is None:
            return True
        paths = (skill.path, skill.path.parent)
        if query.shared_only:
            return all(is_shared(skill.workspace, path) for path in paths)
        return not any(map(self._is_in_a_scope, paths))

    def _skills(self, query: DiskQuery) -> Iterator[Skill]:
        """Lowest precedence first."""
        for folder in self._section.extra_dirs:
            yield from find_skills(folder, "extra")
        yield from find_skills(BUNDLED, "bundled")
        if not query.shared_only:  # they were put there for another program, which serves only the owner
            yield from find_skills(self._user_home / ".claude" / "skills", "personal")
        yield from find_skills(self._home / "skills", "managed")
        yield from find_skills(self._user_home / ".agents" / "skills", "personal")
        if workspace := query.workspace:
            for name in SKILL_FOLDERS:
                yield from find_skills(workspace / name, "workspace" if name == "skills" else "project", workspace)
