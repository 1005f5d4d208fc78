"""Removes forgotten text from the results of work that began before the forgetting and can't be repeated."""

from collections.abc import Collection
from dataclasses import replace

from scrubjay.domain import phrases
from scrubjay.domain.redaction import FORGOTTEN
from scrubjay.tools.runnable import ToolOutput

_NOT_SAVED = "Something was erased from your memory while this call ran, so the change that it made was not saved."


def without_forgotten(text: str, forgotten: Collection[int] | None) -> str:
    return phrases.mask(text, frozenset(forgotten).__contains__, FORGOTTEN) if forgotten else text


def outdated_outcome(outcome: ToolOutput, forgotten: Collection[int]) -> ToolOutput:
    """An effect can't be searched for the text, so it is dropped, and the model is told."""
    if outcome.effect or outcome.handoff:
        return ToolOutput(_NOT_SAVED, ok=False)
    stdout, stderr = (
        lines and tuple(without_forgotten(line, forgotten) for line in lines)
        for lines in (outcome.stdout, outcome.stderr)
    )
    return replace(outcome, text=without_forgotten(outcome.text, forgotten), stdout=stdout, stderr=stderr)
