"""Finds and reads skills in the Agent Skills format. A file that can't be used still gives a Skill, which says why."""

import os
import re
import shlex
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from scrubjay.context.skills import frontmatter
from scrubjay.context.workspace import files
from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.text import clean

FILE_NAME = "SKILL.md"
MAX_FILE_BYTES = 256_000
MAX_PER_SOURCE = 200
MAX_DESCRIPTION = 1024
MAX_NESTING = 5

_MAX_FOLDERS = 5000
_ARGUMENTS = re.compile(r"\$ARGUMENTS\b(?:\[(\d{1,4})\])?")
_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
_REQUIREMENT_KEYS = ("scrubjay", "openclaw", "clawdbot")


@dataclass(frozen=True, slots=True)
class Requirements:
    """What a skill needs of the host."""

    always: bool = False
    os: tuple[str, ...] = ()
    bins: tuple[str, ...] = ()
    any_bins: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    config: tuple[str, ...] = ()
    primary_env: str | None = None
    skill_key: str | None = None


@dataclass(frozen=True, slots=True)
class Skill:
    name: str
    source: str
    path: Path  # of SKILL.md
    description: str | None = None
    body: str = ""
    requirements: Requirements = Requirements()
    user_invocable: bool = True
    model_invocable: bool = True
    problem: str | None = None  # why it couldn't be read
    warnings: tuple[str, ...] = ()
    workspace: Path | None = None  # set if it lies in one, where an agent could have written it


_skill_cache = files.FileCache[Skill]()


def find_skills(root: Path, source: str, within: Path | None = None) -> list[Skill]:
    """The skills under `root`, or `root` itself if it is one. None of them may link outside `within`."""
    found: list[Skill] = []
    for path in _skill_files(root):
        if len(found) >= MAX_PER_SOURCE:
            found.append(_unreadable(path, source, f"Its folder has more than {MAX_PER_SOURCE} skills."))
        else:
            found.append(read_skill(path, source, within))
    return found


def _skill_files(root: Path) -> Iterator[Path]:
    """The shallowest first. What lies inside a skill's folder belongs to that skill."""
    waiting, room = deque([(root, 0)]), _MAX_FOLDERS
    while waiting and (room := room - 1):
        folder, depth = waiting.popleft()
        names = files.names_in(folder)
        if name := files.named(names, FILE_NAME):
            yield folder / name
        elif depth < MAX_NESTING:
            inner = (folder / name for name in names if not name.startswith((".", "__", "node_modules")))
            waiting += ((path, depth + 1) for path in inner if os.path.isdir(path))


def with_arguments(body: str, arguments: str) -> str:
    """Fills in `$ARGUMENTS`, and `$ARGUMENTS[0]` and so on with its words."""
    try:
        words = shlex.split(arguments)
    except ValueError:  # an apostrophe
        words = arguments.split()
    return _ARGUMENTS.sub(lambda found: "".join(words[int(found[1]) :][:1]) if found[1] else arguments, body)


def read_skill(path: Path, source: str, within: Path | None = None) -> Skill:
    def read() -> Skill:
        try:
            return replace(_parse(files.read_text(path, MAX_FILE_BYTES, within), path, source), workspace=within)
        except ScrubjayError as error:
            return _unreadable(path, source, str(error))

    try:
        return _skill_cache.get(path, (source, within), read)
    except OSError as error:
        return _unreadable(path, source, f"{error.strerror}.")


def _unreadable(path: Path, source: str, problem: str) -> Skill:
    return Skill(clean(path.parent.name), source, path, problem=problem, warnings=(problem,))


def _parse(text: str, path: Path, source: str) -> Skill:
    header, body = frontmatter.split(text)
    fields = frontmatter.parse(header) if header else {}
    name = _text(fields.get("name")) or ""
    if not (0 < len(name) <= 128 and name.isprintable()):
        name = clean(path.parent.name)
    description = _text(fields.get("description"))
    warnings = [] if description else [_why_no_description(text, header)]
    if not _NAME.fullmatch(name):
        warnings.append("A name should be 1 to 64 lower-case letters, digits and single inner hyphens.")
    elif name != path.parent.name:
        warnings.append("The name should be the same as the folder's.")
    if description and len(description) > MAX_DESCRIPTION:
        warnings.append(f"The description is cut to {MAX_DESCRIPTION:,} characters.")
    return Skill(
        name=name,
        source=source,
        path=path,
        description=description and description[:MAX_DESCRIPTION],
        body=body.strip().replace("{baseDir}", clean(str(path.parent))),
        requirements=_requirements(fields.get("metadata")),
        user_invocable=_flag(fields.get("user-invocable"), True),
        model_invocable=not _flag(fields.get("disable-model-invocation"), False),
        warnings=tuple(warnings),
    )


def _why_no_description(text: str, header: str) -> str:
    if header:
        return "Its frontmatter has no description. Add a line `description: ...` that says when to use the skill."
    if text.lstrip().startswith("---") and text.count("---") == 1:
        return "Its frontmatter is not closed. End it with a line `---`."
    return "It has no frontmatter. Begin the file with the lines `---`, `description: ...` and `---`."


def _requirements(metadata: Any) -> Requirements:
    if isinstance(metadata, str) and any(key in metadata.lower() for key in _REQUIREMENT_KEYS):
        metadata = frontmatter.load_yaml(metadata)
        if not isinstance(metadata, dict):
            # Guessing that it has no requirements would offer a skill that can't work.
            raise Invalid("Its metadata is neither YAML nor JSON, so its requirements are unknown.")
    tables = _table(metadata)
    requirements = next((_table(tables[key]) for key in _REQUIREMENT_KEYS if key in tables), {})
    requires = _table(requirements.get("requires"))
    return Requirements(
        always=_flag(requirements.get("always"), False),
        os=tuple(name.lower() for name in _words(requirements.get("os"))),
        bins=_words(requires.get("bins")),
        any_bins=_words(requires.get("anybins")),
        env=_words(requires.get("env")),
        config=_words(requires.get("config")),
        primary_env=_text(requirements.get("primaryenv")),
        skill_key=_text(requirements.get("skillkey")),
    )


def _table(value: Any) -> dict[str, Any]:
    return {key.lower().replace("_", ""): item for key, item in value.items()} if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    return clean(value).strip() or None if isinstance(value, str) else None


def _words(value: Any) -> tuple[str, ...]:
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else []
    return tuple(word for item in items if (word := _text(item)))


def _flag(value: Any, default: bool) -> bool:
    word = (_text(value) or "").lower()
    return word in ("true", "yes", "on", "1") or (default and word not in ("false", "no", "off", "0"))
