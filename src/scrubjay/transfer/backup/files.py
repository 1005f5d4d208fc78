"""Which files belong in a backup, and where a restore may put them."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path

from scrubjay.config.file import FILE_NAME, Config, load_config
from scrubjay.config.stored_keys import FILE_NAME as KEYS_FILE
from scrubjay.context.skills.selection import SkillsSection
from scrubjay.context.snapshot import declared_workspaces
from scrubjay.domain.errors import ConfigError, Invalid, Unavailable
from scrubjay.domain.home import SCOPES_FOLDER
from scrubjay.store.backup.file_tables import files_in
from scrubjay.store.backup.replaced import named_workspaces
from scrubjay.transfer.backup import file_trees

_OWN = (FILE_NAME, "terminal.toml", "skills", "workspace", "workspace-*", SCOPES_FOLDER)
# Keys, caches, and what a server or a restore leaves in the home folder.
_NEVER = (
    *("*.key", f"{KEYS_FILE}*", "*.db", "*.db[-.]*", "server.*", "service.*", "models", "tool-*"),
    *("*replaced-[0-9]*", "restored-[0-9]*"),
)

Report = Callable[[str], object]


@dataclass(frozen=True, slots=True)
class Installation:
    home: Path
    store: Path
    config: Path | None  # None: the home folder's

    def roots(self, report: Report) -> list[Path]:
        """The home folder's own files and those that the config or an agent names, whether or not they exist."""
        names = sorted(os.listdir(self.home)) if self.home.is_dir() else []
        own = [self.home / name for name in names if _matches(name, _OWN) and not _matches(name, _NEVER)]
        config = Config(Path(os.path.abspath(self.config or self.home / FILE_NAME)))
        named = []
        try:
            config = load_config(self.config, self.home)
            skills = config.section("skills", SkillsSection, SkillsSection())
            named = [*declared_workspaces(config), *skills.extra_dirs, *_hook_files(config)]
        except ConfigError as error:
            report(f"The folders and hooks that the config names are unknown. {error}")
        found = [*own, config.path, *named, *map(config.resolve, named_workspaces(self.store))]
        # A root inside another is packed as part of that one. Alone, it could be a link that an agent made.
        outer = {root for root in found if not self.is_off_limits(_real(root))}
        return [root for root in dict.fromkeys(found) if outer.isdisjoint(root.parents)]

    def is_off_limits(self, real: Path) -> bool:
        home, store = _real(self.home), _real(self.store)
        if home.is_relative_to(real) or store.is_relative_to(real):
            return True
        if real.parent == store.parent and real.name.startswith((f"{store.name}-", f"{store.name}.")):
            return True
        return real.is_relative_to(home) and _matches(real.relative_to(home).parts[0], _NEVER)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _hook_files(config: Config) -> Iterator[Path]:
    for at in [(), ("defaults",), *(("agents", name) for name in config.agent_names)]:
        for given in config.section((*at, "hooks"), dict[str, str | tuple[str, ...]], {}).values():
            for reference in [given] if isinstance(given, str) else given:
                module = reference.rpartition(":")[0]
                yield config.resolve(module if module.endswith(".py") else module.replace(".", "/") + ".py")


def add_files(draft: Path, installation: Installation, report: Report) -> list[Path]:
    """Returns the files and folders that went in."""
    home, found = Path(os.path.abspath(installation.home)), dict[Path, Path]()
    for root in filter(os.path.exists, installation.roots(report)):
        if installation.is_off_limits(_real(root)):
            report(f"Left out {root}: it holds the home folder, the store, a key or a cache.")
        else:
            found.setdefault(_real(root), Path(os.path.abspath(root)))
    outermost = {real: root for real, root in found.items() if not found.keys() & real.parents}
    with files_in(draft) as files:
        files.create()
        for real, root in outermost.items():
            name = os.fsencode((root.relative_to(home) if root.is_relative_to(home) else root).as_posix())
            file_trees.pack(files, name, real, _real(draft), lambda path, why: report(f"Left out {path}: {why}."))
    return list(outermost.values())


class FileRestore:
    """Unpacks each root beside its place and renames it into it, so that a failure can be taken back.

    A backup doesn't choose where it writes. A root outside the home folder goes back only if the present config or
    store names it. Any other is unpacked into `restored-TIME` in the home folder, as is one whose place is taken
    unless `may_replace`.
    """

    def __init__(self, installation: Installation, may_replace: bool, report: Report) -> None:
        self._installation, self._may_replace, self._report = installation, may_replace, report
        self._home, self._stamp = _real(installation.home), f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
        self._staged: list[tuple[Path, Path, Path]] = []  # what was unpacked, where it goes, and where it was
        self._replaced: dict[Path, Path] = {}
        self._undo = ExitStack()

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        with self._undo:
            yield
            self._undo.pop_all()
        for _, target, origin in self._staged:
            if target.parent.name == f"restored-{self._stamp}":
                self._report(f"{origin} was left as it is. Its copy is {target}, for you to move.")
            elif target in self._replaced:
                self._report(f"Restored {origin}. What was there is now {self._put_away(target)}.")
            else:
                self._report(f"Restored {origin}.")

    def unpack(self, draft: Path) -> None:
        """Takes the files out of the draft, which is then a plain store."""
        named = set(map(_real, self._installation.roots(lambda _: None)))
        claimed: list[Path] = []
        with files_in(draft) as files:
            if not files.present:
                self._report("This backup holds no workspaces, skills or config, so those stay as they are.")
                return
            for number, (name, entries) in enumerate(files.roots().items()):
                if b"\0" in name:
                    raise Invalid("The backup's list of files is damaged.")
                origin = self._installation.home / os.fsdecode(name)
                target = _real(origin)
                belongs = (target in named or target.is_relative_to(self._home)) and self._is_free(target, claimed)
                if belongs:
                    claimed.append(target)
                    if file_trees.is_unchanged(target, entries):
                        continue
                with _writing(origin):
                    if not (belongs and self._can_replace(target)):
                        target = self._folder("restored") / f"{number}-{target.name}"
                    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                    staged = target.with_name(f".{self._stamp}.{number}.partial")
                    self._undo.callback(_remove, staged)
                    file_trees.unpack(files, entries, staged)
                self._staged.append((staged, target, origin))
            files.drop()

    def unpacked_folders_of(self, scope_id: str) -> list[Path]:
        scopes = self._installation.home / SCOPES_FOLDER
        return [staged / scope_id for staged, _, origin in self._staged if origin == scopes and not staged.is_symlink()]

    def put_in_place(self) -> None:
        for staged, target, origin in self._staged:
            with _writing(origin):
                if os.path.lexists(target):
                    self._replaced[target] = target.with_name(f"{target.name}.replaced-{self._stamp}")
                    self._rename(target, self._replaced[target])
                self._rename(staged, target)

    def _is_free(self, target: Path, claimed: Iterable[Path]) -> bool:
        """Roots that overlap could write through each other's links."""
        overlaps = any(target.is_relative_to(other) or other.is_relative_to(target) for other in claimed)
        return not overlaps and not self._installation.is_off_limits(target)

    def _can_replace(self, target: Path) -> bool:
        parent = next(folder for folder in target.parents if os.path.exists(folder))
        movable = os.access(parent, os.W_OK) and not os.path.ismount(target)
        return movable and (self._may_replace or not os.path.lexists(target))

    def _rename(self, source: Path, target: Path) -> None:
        source.rename(target)
        self._undo.callback(target.rename, source)

    def _folder(self, purpose: str) -> Path:
        folder = self._home / f"{purpose}-{self._stamp}"
        folder.mkdir(mode=0o700, exist_ok=True)
        return folder

    def _put_away(self, target: Path) -> Path:
        """Moves what was replaced into the home folder, which tool code can't read, or else leaves it in place."""
        beside = self._replaced[target]
        with suppress(OSError):
            kept = self._folder("replaced") / target.name
            if os.path.lexists(kept):
                kept = kept.with_name(f"{list(self._replaced).index(target)}-{target.name}")
            return Path(shutil.move(beside, kept))
        return beside


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"Can't restore {path}: {error.strerror}. Nothing was replaced.") from error


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
