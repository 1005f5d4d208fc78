"""Puts stored images into a prompt. Each is scaled down once, when it is first sent."""

import asyncio

from msgspec.structs import replace

from scrubjay.domain.attachments import data_url, map_images
from scrubjay.domain.messages import Attachment, Image, Message
from scrubjay.domain.omissions import images_in, images_of, without_images
from scrubjay.models.images import fitted
from scrubjay.store import attachments
from scrubjay.store.sql import Store


async def _url(store: Store, file: Attachment, original: bool) -> str | None:
    """None if the image has been erased."""
    scaled = None if original else await attachments.load(store, file.id, "scaled")
    if scaled:
        return scaled.decode()
    if not (data := await attachments.load(store, file.id)):
        return None
    if scaled is None and not original:  # an empty one records that the image goes as it is
        url = await asyncio.to_thread(fitted, data, file.media_type) or ""
        await store.write(lambda tx: attachments.save_scaled(tx, file.id, url))
        if url:
            return url
    return data_url(file.media_type, data)


async def with_image_data(store: Store, messages: list[Message]) -> list[Message]:
    """Call it on what the budget for images has left. How large an `original` may be depends on the model."""
    if not (stored := {image: image.file for image in images_in(messages) if image.file}):
        return messages
    urls = {image: await _url(store, file, image.detail == "original") for image, file in stored.items()}

    def loaded(image: Image) -> Image:
        if not (url := urls.get(image)):
            return image
        return Image(url, image.detail) if image.detail == "original" else replace(image, url=url)

    shown = (map_images(message, loaded) if images_of(message) else message for message in messages)
    return [without_images(message, lambda image: not image.url) for message in shown]
