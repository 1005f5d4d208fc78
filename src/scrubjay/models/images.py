"""Scales and converts a prompt's images to what providers take. The stored images don't change."""

import asyncio
import base64
import io
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from scrubjay.domain.messages import Image, Message, Part, ToolResult
from scrubjay.domain.omissions import SCALED_IMAGE_BYTES, images_of
from scrubjay.domain.prompts import ModelInfo, Prompt

if TYPE_CHECKING:
    from PIL.Image import Image as Bitmap


class _Limits(NamedTuple):
    edge: int  # pixels
    size: int  # of the data URL


_USUAL = _Limits(2000, SCALED_IMAGE_BYTES)  # Claude refuses a longer edge in a prompt with many images
_ORIGINAL = _Limits(6000, 10 << 20)  # for OpenAI's `detail: "original"`
_READ = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF")
_SENT = ("JPEG", "PNG")  # the formats that every provider reads
_MAX_PIXELS = 64_000_000  # to decode


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(data).decode()}"


def _saved(bitmap: "Bitmap", kind: str) -> str:
    bitmap.save(file := io.BytesIO(), kind, quality=85, compress_level=3)
    return _data_url(kind, file.getvalue())


def _reencoded(bitmap: "Bitmap", limits: _Limits) -> str:
    """Drawings and screenshots stay lossless if they fit so."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    lossless = bitmap.format not in ("JPEG", "MPO")
    if bitmap.mode.startswith("I;16"):  # converting would clip it to white
        bitmap = bitmap.convert("I").point(lambda level: level / 256)
    bitmap = bitmap.convert("RGBA" if bitmap.has_transparency_data else "RGB")
    bitmap.thumbnail((limits.edge, limits.edge))
    ImageOps.exif_transpose(bitmap, in_place=True)
    if lossless and len(url := _saved(bitmap, "PNG")) <= limits.size:
        return url
    if bitmap.mode == "RGBA":
        bitmap = Pillow.alpha_composite(Pillow.new("RGBA", bitmap.size, "white"), bitmap).convert("RGB")
    while len(url := _saved(bitmap, "JPEG")) > limits.size:
        bitmap.thumbnail((max(bitmap.size) * 3 // 4,) * 2)
    return url


def _fitted(url: str, limits: _Limits) -> str | None:
    """None if the image goes as it is: it fits, or it can't be read here and the provider must judge it."""
    from PIL import Image as Pillow

    try:
        data = base64.b64decode(url.partition(",")[2])
        with Pillow.open(io.BytesIO(data), formats=_READ) as bitmap:
            if (kind := bitmap.format) in _SENT and max(bitmap.size) <= limits.edge and len(url) <= limits.size:
                # Claude refuses a media type that is not the data's.
                return None if url.startswith(_data_url(kind, b"")) else _data_url(kind, data)
            shrink = max(1, max(bitmap.size) // limits.edge)
            bitmap.draft(None, (max(1, bitmap.width // shrink), max(1, bitmap.height // shrink)))
            return _reencoded(bitmap, limits) if bitmap.width * bitmap.height <= _MAX_PIXELS else None
    except Exception:  # a damaged file can make a decoder raise nearly anything
        return None


@lru_cache(maxsize=64)
def _cell(length: int, digest: int, limits: _Limits) -> list[str | None]:
    """Holds an image's result. It is keyed by a hash, so that the cache keeps no large original alive."""
    return []


def _scaled(image: Image, model: ModelInfo) -> Image:
    if not image.url.startswith("data:"):
        return image
    limits = _ORIGINAL if image.detail == "original" and "claude" not in model.name else _USUAL
    if not (cell := _cell(len(image.url), hash(image.url), limits)):
        cell.append(_fitted(image.url, limits))
    return replace(image, url=cell[0]) if cell[0] else image


def _scaled_message(message: Message, model: ModelInfo) -> Message:
    def scaled(part: Part) -> Part:
        if isinstance(part, ToolResult):
            return replace(part, images=tuple(_scaled(image, model) for image in part.images))
        return _scaled(part, model) if isinstance(part, Image) else part

    return replace(message, parts=tuple(map(scaled, message.parts))) if images_of(message) else message


async def with_scaled_images(prompt: Prompt, model: ModelInfo) -> Prompt:
    if not any(map(images_of, prompt.messages)):
        return prompt
    messages = await asyncio.to_thread(lambda: [_scaled_message(message, model) for message in prompt.messages])
    return replace(prompt, messages=messages)
