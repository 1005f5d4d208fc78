"""Keeps secrets out of prompts, where they stand in a block, or in a message stored before they were known.

What has been searched is remembered, so that a step searches only what is new.
"""

from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from scrubjay.domain.masking import Named, SecretMask, without_settings
from scrubjay.domain.messages import Message
from scrubjay.memory.forgetting.removed_text import masked_part


class PromptMask:
    def __init__(self, secrets: Sequence[Named]) -> None:
        self._mask = SecretMask(without_settings(secrets))
        self._clean_system: int | None = None  # the hash of the last one that held no secret
        self._searched, self._last_id = 0, ""
        self._found: list[int] = []  # the positions of messages that hold one

    def system(self, text: str) -> str:
        if hash(text) == self._clean_system:
            return text
        if (masked := self._mask(text)) == text:
            self._clean_system = hash(text)
        return masked

    def message(self, message: Message) -> Message:
        """People's own words are left alone."""
        if message.role == "user":
            return message
        return replace(message, parts=tuple(filter(None, (masked_part(part, self._mask) for part in message.parts))))

    def window(self, messages: Sequence[Message]) -> list[Message]:
        # A window grows only at its end, so a message that has kept its position has the same ones before it.
        if not 0 < self._searched <= len(messages) or messages[self._searched - 1].id != self._last_id:
            self._searched, self._found = 0, []
        self._found += [at for at in range(self._searched, len(messages)) if self.message(messages[at]) != messages[at]]
        self._searched, self._last_id = len(messages), messages[-1].id if messages else ""
        shown = list(messages)
        for at in self._found:
            shown[at] = self.message(shown[at])
        return shown


@lru_cache(1024)
def prompt_mask(conversation_id: str, memory_hash: int, secrets: tuple[Named, ...]) -> PromptMask:
    """The same one at each step of the conversation, until its rendered memory or the secrets change."""
    return PromptMask(secrets)
