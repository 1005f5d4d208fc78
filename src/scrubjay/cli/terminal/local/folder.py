"""What the working folder adds to a turn: its skills, and the files that a message mentions."""

import base64
import json
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.attachments import READ_BY_SERVER, file_part
from scrubjay.cli.terminal.local import files, git

if TYPE_CHECKING:
    from scrubjay.context.skills.selection import Verdict

_MAX_MENTION = 100_000
_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')
_IMAGES = {".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg", ".gif": "gif", ".webp": "webp"}


def skills(folder: Path) -> "list[Verdict]":
    """Those of each folder from the repository's top down. The nearest of a name wins."""
    places = git.folders_from_root(folder)
    if not any(os.path.isdir(place / name) for place in places for name in (".claude", ".agents", "skills")):
        return []
    from scrubjay.context.skills.files import find_skills
    from scrubjay.context.skills.selection import Host, judge_skills
    from scrubjay.tools.shared_files import SKILL_FOLDERS

    roots = [place / name for place in places for name in SKILL_FOLDERS]
    found = [skill for root in roots for skill in find_skills(root, "project", places[0])]
    return list(judge_skills(found, Host.current()))


def client_skills(folder: Path) -> list[Json]:
    offered = [verdict.skill for verdict in skills(folder) if verdict.eligible and verdict.skill.model_invocable]
    return [{"name": skill.name, "description": skill.description, "location": str(skill.path)} for skill in offered]


def with_mentions(text: str, folder: Path, *extra: Json) -> str | list[Json]:
    """The message's content, with each `@path` that names a file attached. Any other `@word` is just text."""
    names = dict.fromkeys(_mentioned(match, folder) for match in _MENTION.finditer(text))
    parts = [_attachment(name, _resolve(name, folder)) for name in names if name] + list(extra)
    return [{"type": "text", "text": text}, *parts] if parts else text


def _resolve(name: str, folder: Path) -> Path:
    return (Path(os.path.expanduser(name)) if name.startswith("~/") else folder / name).absolute()


def _mentioned(match: re.Match[str], folder: Path) -> str | None:
    word = match[1] or match[2]
    try:
        return next((name for name in (word, word.rstrip(".,;:!?)'\"")) if _resolve(name, folder).is_file()), None)
    except OSError:  # too long for a name
        return None


def _attachment(name: str, path: Path) -> Json:
    if kind := _IMAGES.get(path.suffix.lower()):
        data = base64.b64encode(files.read_bytes(path)).decode()
        return {"type": "image", "source": {"type": "base64", "media_type": f"image/{kind}", "data": data}}
    if path.suffix.lower() in READ_BY_SERVER:
        return file_part(path.name, files.read_bytes(path))
    return text_attachment(name, files.read_text(path))


def text_attachment(name: str, text: str) -> Json:
    text = files.shorten(text, _MAX_MENTION)
    return attached(f"<file path={json.dumps(name, ensure_ascii=False)}>\n{text}\n</file>")


def attached(text: str) -> Json:
    """A part that the model reads, and that the server doesn't take for the user's own words."""
    return {"type": "text", "text": text, "attached": True}
