"""Buttons, which Matrix lacks, as reactions. What each one means is kept in the message that offers them."""

import logging
import re
from collections.abc import Sequence
from functools import partial

from scrubjay.domain.deliveries import Button
from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import Press, SendError
from scrubjay.gateway.channels.adapters.matrix.client import Client, path, table_at, text_at

log = logging.getLogger(__name__)

VALUES = "scrubjay.buttons"
_BY_STYLE = {"primary": "\N{THUMBS UP SIGN}", "danger": "\N{THUMBS DOWN SIGN}"}
_VARIANTS = re.compile("[\ufe0f\U0001f3fb-\U0001f3ff]")  # clients add a presentation selector or a skin tone


def keyed(buttons: Sequence[Button]) -> dict[str, Button]:
    found: dict[str, Button] = {}
    for number, button in enumerate(buttons, 1):
        key = _BY_STYLE.get(button.style or "")
        found[key if key and key not in found else str(number)] = button
    return found


async def offer(client: Client, room_id: str, event_id: str, buttons: Sequence[Button]) -> None:
    """Puts each reaction under the message, so that one tap answers. People can also add it themselves."""
    for key in keyed(buttons):
        relation = {"rel_type": "m.annotation", "event_id": event_id, "key": key}
        try:
            await client.post(room_id, "m.reaction", {"m.relates_to": relation}, event_id + key)
        except SendError as error:
            if error.kind != "refused":
                raise


async def press_of(client: Client, room_id: str, reaction: Json) -> Press | None:
    key = _VARIANTS.sub("", text_at(reaction, "content", "m.relates_to", "key"))
    if key not in _BY_STYLE.values() and not key.isdigit():
        return None
    target = await client.event(room_id, text_at(reaction, "content", "m.relates_to", "event_id"))
    if target.get("sender") != await client.user_id() or not (value := text_at(latest_content(target), VALUES, key)):
        return None
    id = target["event_id"]
    return Press(value=value, message_id=id, remove_buttons=partial(_withdraw, client, room_id, id))


def latest_content(event: Json) -> Json:
    """The homeserver bundles an event's newest edit with it."""
    edit = table_at(event, "unsigned", "m.relations", "m.replace")
    own = edit.get("sender") == event.get("sender")
    return (table_at(edit, "content", "m.new_content") if own else {}) or table_at(event, "content")


async def _withdraw(client: Client, room_id: str, event_id: str) -> None:
    try:
        found = await client.call("GET", path("rooms", room_id, "relations", event_id, "m.annotation", version="v1"))
        for reaction in found["chunk"]:
            if reaction["sender"] == await client.user_id():
                await client.redact(room_id, reaction["event_id"])
    except SendError as error:
        log.debug("The reactions stay: %s", error)
