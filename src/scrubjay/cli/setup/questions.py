"""Asks at the terminal. In a script, each question takes its default."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, printable
from scrubjay.cli.secret_input import prompt_secret
from scrubjay.domain.errors import ScrubjayError

T = TypeVar("T")


@dataclass(frozen=True)
class Questions:
    interactive: bool

    def text(self, question: str, default: str = "") -> str:
        if not self.interactive:
            return default
        print(printable(f"{question} [{default}]: " if default else f"{question}: "), end="", file=sys.stderr)
        sys.stderr.flush()
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt  # Ctrl-D leaves as Ctrl-C does
        return line.strip() or default

    def secret(self, question: str) -> str:
        return prompt_secret(question).strip() if self.interactive else ""

    def agree(self, question: str) -> bool:
        return self.text(f"{question} [y/N]").lower() in ("y", "yes")

    def choose(self, question: str, options: Mapping[str, str], default: str, others: bool = False) -> str:
        """`options` has a remark for each. The answer is a number or a name; with `others`, also an unlisted name."""
        names = list(options)
        for number, name in enumerate(names if self.interactive else (), 1):
            note(f"{number:>4}  {name:<12}  {options[name]}".rstrip())

        def pick() -> str:
            answer = self.text(question, default)
            known = {str(number): name for number, name in enumerate(names, 1)} | {name.lower(): name for name in names}
            if answer.lower() not in known and (not others or not answer or answer.isdecimal()):
                raise UsageError(f"Give a name from the list, or a number from 1 to {len(names)}.")
            return known.get(answer.lower(), answer)

        return self.until_right(pick)

    def until_right(self, attempt: Callable[[], T]) -> T:
        """A person is told what failed and may try again. A script ends."""
        while True:
            try:
                return attempt()
            except ScrubjayError as error:
                if not self.interactive:
                    raise
                note(str(error))
