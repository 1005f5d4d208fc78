"""The part of an agent's workspace that can be read outside its home scope."""

import os
from pathlib import Path

INSTRUCTIONS = ("AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md")
SKILL_FOLDERS = (".claude/skills", ".agents/skills", "skills")  # of a workspace; the later one wins


def is_shared_name(relative: Path) -> bool:
    return str(relative).lower() in map(str.lower, INSTRUCTIONS) or any(map(relative.is_relative_to, SKILL_FOLDERS))


def is_shared(workspace: Path, path: Path) -> bool:
    """A link counts as what it leads to, so none can share a private file."""
    root, found = Path(os.path.realpath(workspace)), Path(os.path.realpath(path))
    return found.is_relative_to(root) and is_shared_name(found.relative_to(root))


def shared_paths(workspace: Path) -> list[Path]:
    """The shared files and folders that exist, and are not reached through a link."""
    root = Path(os.path.realpath(workspace))
    paths = [*root.glob("*.[mM][dD]"), *(root / folder for folder in SKILL_FOLDERS)]
    named = (path for path in paths if is_shared_name(path.relative_to(root)))
    return [path for path in named if os.path.exists(path) and os.path.realpath(path) == str(path)]
