"""The copy of its agent that a tool gets by declaring `agent_state`."""

from types import SimpleNamespace
from typing import Any


class Memory:
    def __init__(self, blocks: list[SimpleNamespace]) -> None:
        self.blocks = blocks

    def list_block_labels(self) -> list[str]:
        return [block.label for block in self.blocks]

    def get_blocks(self) -> list[SimpleNamespace]:
        return self.blocks

    def get_block(self, label: str) -> SimpleNamespace:
        for block in self.blocks:
            if block.label == label:
                return block
        raise KeyError(f"No block is labelled {label!r}. There are: {', '.join(self.list_block_labels())}.")

    def update_block_value(self, label: str, value: str) -> None:
        self.get_block(label).value = value


class AgentState(SimpleNamespace):
    def __init__(self, fields: dict[str, Any]) -> None:
        blocks = [SimpleNamespace(**block) for block in fields["blocks"]]
        super().__init__(**fields | {"blocks": blocks, "memory": Memory(blocks)})
        self._before = {block.label: block.value for block in blocks}

    def changed_blocks(self) -> dict[str, str]:
        changed = {b.label: b.value for b in self.memory.blocks if b.value != self._before.get(b.label)}
        for label, value in changed.items():
            if not isinstance(value, str):
                raise TypeError(f"The value of the block {label!r} must be a string.")
        return changed
