"""Finds a regular expression in files. Runs as a child process, because a pattern can take for ever."""

import re

from scrubjay.domain.errors import Invalid
from scrubjay.domain.files import split_lines
from scrubjay.memory.files.child_process import serve

PAGE = 20
MAX_MATCHES = 1000
_MAX_LINE_CHARS = 400


def _compile(pattern: str, what: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except (re.error, RecursionError, OverflowError) as error:
        raise Invalid(f"{what} is not a valid regular expression: {error}") from None


def _cut(line: str, around: int) -> str:
    start = max(min(around - _MAX_LINE_CHARS // 2, len(line) - _MAX_LINE_CHARS), 0)
    end = start + _MAX_LINE_CHARS
    return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")


def _show(name: str, lines: list[str], index: int, column: int, context: int) -> str:
    shown = range(max(index - context, 0), min(index + context + 1, len(lines)))
    body = [f"{'>' if i == index else ' '} {i + 1}: {_cut(lines[i], column if i == index else 0)}" for i in shown]
    return "\n".join([f"{name}:{index + 1}", *body])


def grep(files: list[tuple[str, str]], pattern: str, include: str | None, context: int, offset: int) -> str:
    # Models often write a glob, and one that starts with * is no regular expression.
    if include and include.startswith("*"):
        include = re.escape(include).replace(r"\*", ".*") + "$"
    wanted, names = _compile(pattern, "pattern"), _compile(include or "", "include")
    if include and not any(names.search(name) for name, _ in files):
        return "No matches: no file's name matches `include`, which is a regular expression."
    total, page = 0, []
    for name, text in files:
        lines = split_lines(text) if names.search(name) else []
        for index, line in enumerate(lines):
            if total < MAX_MATCHES and (found := wanted.search(line)):
                if offset <= total < offset + PAGE:
                    page.append(_show(name, lines, index, found.start(), context))
                total += 1
    if not page:
        return f"There are only {total} matches, so offset {offset} is past them." if total else "No matches."
    last = offset + len(page)
    head = f"Matches {offset + 1}-{last} of {total}{' or more' if total == MAX_MATCHES else ''}."
    return "\n\n".join([head + (f" For the next, call again with offset={last}." if last < total else ""), *page])


if __name__ == "__main__":
    serve(grep)
