"""Tells whether a shell command only reads. Whatever it doesn't fully understand counts as one that may write."""

import glob
import re
import shlex
import sys
from pathlib import Path

from scrubjay.cli.terminal.local import git

HARMLESS_REDIRECT = re.compile(r"[ \t][12]?>(?:&[12]|[ \t]*/dev/null)(?=[ \t\n;]|\Z)")

# Nothing in such a word makes the shell substitute, redirect or group.
_WORD = r"""(?!~)(?:[\w@%+=:,./^*?-]|(?<![=:])~|'[^']*'|"(?:[^"$`\\]|\\[^"$`\\\n])*")++"""
_TOKEN = re.compile(rf"[ \t]*+(?:(&&|\|\|?|[;\n])|({_WORD}))")
_QUOTED = re.compile(r"""(['"]).*?\1""", re.DOTALL)

_ANY_ARGUMENTS = {"basename", "cat", "cmp", "cut", "dirname", "du", "echo", "head", "ls", "nl", "pwd", "stat", "tail"}
_ANY_ARGUMENTS |= {"tr", "true", "uname", "wc", "which"}
# Arguments that write, run another program or follow links.
_FORBIDDEN = {
    "find": r"-(exec|ok|delete|fprint|fls|files0|follow|L).*",
    "grep": r"-\w*R.*|--der.*",
    "rg": r"-\w*[zL].*|--(pre|hostname-bin|search-zip|follow).*",
}
# For these, all the arguments together must have this form.
_ONLY = {
    "sed": r"-n \d+(,(\d+|\$))?p( [^-\s]\S*)*",
    "sort": r"( ?(-[nrufhV]+|-k[\d,nr]+|(?<!\S)[^-\s]\S*+))*",
    "uniq": r"(-[cdui]+)?",
}
_GIT_READS = {"blame", "cat-file", "describe", "diff", "grep", "log", "ls-files", "ls-tree", "merge-base", "rev-list"}
_GIT_READS |= {"rev-parse", "shortlog", "show", "status"}
# Prefixes, because git accepts an abbreviated option.
_GIT_FORBIDDEN = re.compile(r"-\w*O.*|--(o$|ou(?!rs)|op|ext-|ext$|no-ind|help|textc|filters).*")
_GIT_LISTS = re.compile(
    r"branch( (-[arv]+|--(all|list|remotes|show-current)))*|tag( -l| --list)?|remote( -v)?|stash list|reflog"
)


def arguments_if_read_only(command: str, folder: Path) -> list[str] | None:
    """The arguments of all its parts, with wildcards expanded. None if it may change something."""
    if sys.platform == "win32" and re.search("['%^]", command):  # which cmd.exe reads otherwise
        return None
    parts = _parts(HARMLESS_REDIRECT.sub("", command).strip(), folder)
    if not parts or not all(_only_reads(program, arguments, folder) for program, *arguments in parts):
        return None
    return [argument for _, *arguments in parts for argument in arguments]


def _parts(command: str, folder: Path) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    position = 0
    while position < len(command):
        if not (token := _TOKEN.match(command, position)):
            return []
        position, word = token.end(), token[2]
        if not word:
            parts.append([])
        elif not re.search(r"[*?]", _QUOTED.sub("", word)):
            parts[-1] += shlex.split(word)
        elif parts[-1] in ([], ["git"]) or _QUOTED.search(word) or re.search(r"(^|/)\.[*?.]", word):
            return []  # the shell might expand it otherwise
        else:  # a file's name could be an option
            parts[-1] += sorted(glob.glob(word, root_dir=folder)) or [word]
    return [part for part in parts if part]


def _only_reads(program: str, arguments: list[str], folder: Path) -> bool:
    if program in _FORBIDDEN:
        return not any(re.fullmatch(_FORBIDDEN[program], argument, re.DOTALL) for argument in arguments)
    if program in _ONLY:
        whole_words = all(re.fullmatch(r"\S+", argument) for argument in arguments)
        return whole_words and re.fullmatch(_ONLY[program], " ".join(arguments)) is not None
    if program == "git":
        return _git_only_reads(arguments[1:] if arguments[:1] == ["--no-pager"] else arguments, folder)
    return program in _ANY_ARGUMENTS


def _git_only_reads(arguments: list[str], folder: Path) -> bool:
    reads = bool(arguments) and arguments[0] in _GIT_READS and not any(map(_GIT_FORBIDDEN.match, arguments))
    return (reads or _GIT_LISTS.fullmatch(" ".join(arguments)) is not None) and not git.names_programs(folder)
