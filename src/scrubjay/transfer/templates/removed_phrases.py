"""What a rollout takes out of blocks. Finding that is most of its work, and is mostly the same for every agent."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from scrubjay.domain import phrases
from scrubjay.domain.blocks import Block
from scrubjay.domain.templates import filled

Edit = tuple[Block, Block, Mapping[str, str]]  # a block in two versions of a template, and an agent's variables


class RemovedPhrases:
    def __init__(self) -> None:
        self._known: dict[tuple[str, str], set[int]] = {}

    def expect(self, edits: Iterable[Edit]) -> None:
        """Computes these edits' phrases before the commits need them, and drops those of earlier edits."""
        texts = {(_text(old, variables), _text(new, variables)) for old, new, variables in edits}
        self._known = {(old, new): self.between(old, new) for old, new in texts if old != new}

    def between(self, old: str, new: str) -> set[int]:
        known = self._known.get((old, new))
        return phrases.removed(old, new) if known is None else known


def _text(block: Block, variables: Mapping[str, str]) -> str:
    return replace(block, value=filled(block.value, variables)).text
