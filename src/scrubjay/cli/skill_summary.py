"""One line about a skill, for `skills list` and the chat's /skills."""

from collections.abc import Mapping
from typing import Any


def skill_summary(skill: Mapping[str, Any]) -> str:
    """Its description, or why it is off."""
    if skill["eligible"]:
        return str(skill["description"])
    details = ", ".join(skill["missing"]) if skill["description"] else skill["warnings"][0]
    return f"off: {skill['reason'].replace('_', ' ')}" + (f": {details}" if details else "")
