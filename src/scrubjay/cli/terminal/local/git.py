"""The repository that the working folder lies in."""

import os
from pathlib import Path

_LISTED_CHANGES = 10


def folders_from_root(folder: Path) -> list[Path]:
    """From the repository's top folder down to `folder`. Outside a repository, only `folder`."""
    chain = [folder, *folder.parents]
    top = next((index for index, each in enumerate(chain) if os.path.exists(each / ".git")), 0)
    return chain[top::-1]


def output(folder: Path, *arguments: str) -> bytes | None:
    """None if git fails or is missing."""
    import subprocess

    # A repository's own config could name a program as its file monitor.
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=10, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def names_programs(folder: Path) -> bool:
    """Whether the repository's own config has git run a program when it only reads. An unpacked archive's might."""
    keys = r"^(filter|gpg)\.|\.(fsmonitor|external|command|textconv|promisor|partialclone)$"
    found = output(folder, "config", "--show-scope", "--name-only", "--get-regexp", keys) or b""
    return any(line.startswith((b"local", b"worktree")) for line in found.splitlines())


def state(folder: Path) -> str:
    """The branch and the uncommitted files, in a few lines. Empty outside a repository."""
    if not os.path.exists(folders_from_root(folder)[0] / ".git"):
        return ""
    if names_programs(folder):  # which `git status` would run
        branch = output(folder, "branch", "--show-current")
        return f"Git in {folder}: on {branch.decode(errors='replace').strip()}." if branch else ""
    status = output(folder, "-c", "color.status=false", "status", "--short", "--branch", "--ignore-submodules=dirty")
    if not status:
        return ""
    branch_line, *changes = status.decode(errors="replace").splitlines()
    heading = f"Git in {folder}: {branch_line.removeprefix('## ')}. {'Uncommitted:' if changes else 'No changes.'}"
    more = [f"and {len(changes) - _LISTED_CHANGES} more"] if len(changes) > _LISTED_CHANGES else []
    return "\n".join([heading, *changes[:_LISTED_CHANGES], *more])
