"""Scales and converts a prompt's images to what providers take. The stored images don't change."""

import asyncio
import io
from functools import lru_cache, partial
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from scrubjay.domain.attachments import data_url, decode_data_url, map_images
from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.messages import Image
from scrubjay.domain.omissions import SCALED_IMAGE_BYTES, images_in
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
_URL_HEAD = len("data:image/jpeg;base64,===")


def _data_url(kind: str, data: bytes) -> str:
    return data_url(f"image/{kind.lower()}", data)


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


def image_type(data: bytes, declared: str) -> str | None:
    """The media type of an image that can be shown to a model. None for what is no image, and isn't declared as one."""
    from PIL import Image as Pillow

    try:
        with Pillow.open(io.BytesIO(data), formats=_READ) as bitmap:
            bitmap.draft(None, (1, 1))
            if bitmap.width * bitmap.height > _MAX_PIXELS:
                raise Pillow.DecompressionBombError
            bitmap.load()
            return "image/jpeg" if bitmap.format == "MPO" else bitmap.get_format_mimetype()
    except Pillow.DecompressionBombError:
        raise Invalid(f"The image has over {_MAX_PIXELS // 1_000_000} million pixels.") from None
    except Exception:  # a damaged file can make a decoder raise nearly anything
        if not declared.startswith("image/") or declared == "image/svg+xml":
            return None
        raise Invalid("The image is damaged, or is not a JPEG, PNG, WebP, GIF, BMP, TIFF or AVIF.") from None


def fitted(data: bytes, media_type: str, limits: _Limits = _USUAL) -> str | None:
    """A data URL. None if the image goes as it is: it fits, or it can't be read here and the provider must judge it."""
    from PIL import Image as Pillow

    try:
        with Pillow.open(io.BytesIO(data), formats=_READ) as bitmap:
            small = max(bitmap.size) <= limits.edge and len(data) * 4 // 3 + _URL_HEAD <= limits.size
            if (kind := bitmap.format) in _SENT and small:
                # Claude refuses a media type that is not the data's.
                return None if media_type == f"image/{kind.lower()}" else _data_url(kind, data)
            shrink = max(1, max(bitmap.size) // limits.edge)
            bitmap.draft(None, (max(1, bitmap.width // shrink), max(1, bitmap.height // shrink)))
            return _reencoded(bitmap, limits) if bitmap.width * bitmap.height <= _MAX_PIXELS else None
    except Exception:  # as above
        return None


def _fitted_url(url: str, limits: _Limits) -> str | None:
    try:
        media_type, data = decode_data_url(url)
    except Malformed:
        return None
    return fitted(data, media_type, limits)


@lru_cache(maxsize=64)
def _cell(length: int, digest: int, limits: _Limits) -> list[str | None]:
    """Holds an image's result. It is keyed by a hash, so that the cache keeps no large original alive."""
    return []


def _is_unscaled(image: Image) -> bool:
    """One that still names its file was scaled when it was loaded."""
    return image.file is None and image.url.startswith("data:")


def _scaled(image: Image, model: ModelInfo) -> Image:
    if not _is_unscaled(image):
        return image
    limits = _ORIGINAL if image.detail == "original" and "claude" not in model.name else _USUAL
    if not (cell := _cell(len(image.url), hash(image.url), limits)):
        cell.append(_fitted_url(image.url, limits))
    return replace(image, url=cell[0]) if cell[0] else image


async def with_scaled_images(prompt: Prompt, model: ModelInfo) -> Prompt:
    if not any(map(_is_unscaled, images_in(prompt.messages))):
        return prompt
    scale = partial(_scaled, model=model)
    messages = await asyncio.to_thread(lambda: [map_images(message, scale) for message in prompt.messages])
    return replace(prompt, messages=messages)
