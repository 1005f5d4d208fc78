"""Messages as a model reads them when their images or reasoning are left out. The stored messages don't change."""

from collections import deque
from collections.abc import Callable, Sequence
from datetime import datetime

from msgspec.structs import replace

from scrubjay.domain.messages import Image, Message, Part, Reasoning, Text, ToolCall, ToolResult
from scrubjay.domain.records import Value

IMAGE_NOTICE = "[An image was left out here, so you can't see it.]"
SCALED_IMAGE_BYTES = 1 << 20  # of base64; larger images are scaled down to this when they are sent
MAX_IMAGES = 20  # in a prompt
MAX_IMAGE_BYTES = 6 * SCALED_IMAGE_BYTES


class Omissions(Value, frozen=True):
    """What is left out of a window, from its start up to and including the message with each id."""

    images_through: str | None = None
    reasoning_through: str | None = None


class LearnedLimits(Value, frozen=True):
    """What a model's refusals have shown about one conversation."""

    model: str
    omissions: Omissions = Omissions()
    refused_tokens: int | None = None  # our estimate of the smallest prompt that was too long for it
    refused_at: datetime | None = None


def images_in(messages: Sequence[Message]) -> list[Image]:
    """One loop for them all, as every step looks through its whole window."""
    images: list[Image] = []
    for message in messages:
        for part in message.parts:
            if type(part) is Image:
                images.append(part)
            elif type(part) is ToolResult:
                images += part.images
    return images


def images_of(message: Message) -> list[Image]:
    return images_in([message])


def without_images(message: Message, is_removed: Callable[[Image], bool] = lambda _: True) -> Message:
    def without(part: Part) -> Part:
        if isinstance(part, ToolResult) and any(map(is_removed, part.images)):
            kept = tuple(image for image in part.images if not is_removed(image))
            return replace(part, text=f"{IMAGE_NOTICE}\n{part.text}".rstrip(), images=kept)
        return Text(IMAGE_NOTICE) if isinstance(part, Image) and is_removed(part) else part

    return replace(message, parts=tuple(map(without, message.parts))) if images_of(message) else message


def _sent_size(image: Image) -> int:
    return min(image.file.size * 4 // 3 if image.file else len(image.url), SCALED_IMAGE_BYTES)


def has_reasoning(message: Message) -> bool:
    return any(type(part) is Reasoning or (type(part) is ToolCall and part.signature) for part in message.parts)


def without_reasoning(message: Message) -> Message:
    if not has_reasoning(message):
        return message
    kept = (part for part in message.parts if not isinstance(part, Reasoning))
    return replace(message, parts=tuple(replace(p, signature=None) if isinstance(p, ToolCall) else p for p in kept))


def apply_omissions(window: Sequence[Message], omissions: Omissions) -> Sequence[Message]:
    """Old messages leave a window first, so an id that is no longer in it covers nothing."""
    for last, change in ((omissions.images_through, without_images), (omissions.reasoning_through, without_reasoning)):
        if last and (end := next((at + 1 for at, message in enumerate(window) if message.id == last), 0)):
            window = [*map(change, window[:end]), *window[end:]]
    return window


def within_image_budget(messages: Sequence[Message]) -> Sequence[Message]:
    """When new images exceed the budget, the oldest go until half of it is free, so the prefix seldom changes.

    Images that arrived since the model last spoke are never dropped for each other.
    """
    if not images_in(messages):
        return messages
    kept: deque[tuple[int, int, int]] = deque()  # each message's position, and its images' count and size
    count = size = spoke_at = end = 0
    for at, message in enumerate(messages):
        if message.role == "assistant":
            spoke_at = at
        elif images := images_of(message):
            kept.append((at, len(images), sum(map(_sent_size, images))))
            count, size = count + kept[-1][1], size + kept[-1][2]
            if count > MAX_IMAGES or size > MAX_IMAGE_BYTES:
                while (2 * count > MAX_IMAGES or 2 * size > MAX_IMAGE_BYTES) and kept[0][0] < spoke_at:
                    position, fewer, smaller = kept.popleft()
                    count, size, end = count - fewer, size - smaller, position + 1
    return [*map(without_images, messages[:end]), *messages[end:]] if end else messages
