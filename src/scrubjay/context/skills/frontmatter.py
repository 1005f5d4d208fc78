"""YAML frontmatter, read leniently: much of what people write there is not quite YAML."""

import re
import textwrap
from typing import Any

from scrubjay.domain.errors import Invalid

MAX_CHARS = 20_000
MAX_DEPTH = 32

_FENCE = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_OPENING = re.compile(r"\s*+---[ \t]*\n")
_KEY = re.compile(r"^([A-Za-z][\w-]*+)[ \t]*+:", re.MULTILINE)


def split(text: str) -> tuple[str, str]:
    """The frontmatter, empty if there is none, and the body."""
    opening = _OPENING.match(text)
    closing = opening and _FENCE.search(text, opening.end())
    if not opening or not closing:
        return "", text
    return text[opening.end() : closing.start()], text[closing.end() :]


def parse(header: str) -> dict[str, Any]:
    """Keys are lower-cased, and every scalar is a string. If the YAML is broken, each top-level key is read alone."""
    if len(header) > MAX_CHARS:
        raise Invalid(f"Its frontmatter is longer than {MAX_CHARS:,} characters.")
    header = header.replace("\xa0", " ").expandtabs(2)
    fields = load_yaml(header)
    if not isinstance(fields, dict):
        _, *parts = _KEY.split(textwrap.dedent(header))
        fields = {key: _single_value(text) for key, text in zip(parts[::2], parts[1::2], strict=True)}
    return {key.lower().replace("_", "-"): value for key, value in fields.items()}


def load_yaml(text: str) -> Any:
    """None if it isn't YAML."""
    import yaml

    try:
        depth = 0
        # Events come one at a time, so this stops early where loading would take seconds.
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise Invalid(f"Its frontmatter is nested more than {MAX_DEPTH} levels deep.")
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError):
        return None


def _single_value(text: str) -> Any:
    parsed = load_yaml(f"value: {text}")
    if isinstance(parsed, dict) and len(parsed) == 1:
        return parsed["value"]
    return " ".join(text.split())
