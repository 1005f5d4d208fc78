"""Moves the images that messages hold as data URLs to the attachments' tables. One that can't be decoded stays."""

import base64
import hashlib
import json
import re
import uuid
from typing import Any

from scrubjay.store.sql import Tx

_HEAD = re.compile(r"data:(image/([a-z0-9][a-z0-9.+-]*));base64,")
_NEXT = (
    "SELECT seq, id, project, agent_id, scope_id, coalesce(run_id, id), data FROM messages"
    """ WHERE seq > ? AND data LIKE '%"data:image/%' ORDER BY seq LIMIT 1"""
)


async def upgrade(tx: Tx) -> None:
    seq = 0
    while rows := await tx.rows(_NEXT, seq):
        seq, message_id, project, agent_id, scope_id, turn, data = rows[0]
        if not scope_id:
            query = "SELECT id, project, id, '' FROM agents WHERE id = ? ON CONFLICT DO NOTHING"
            await tx.rows(f"INSERT INTO scopes (id, project, agent_id, audience) {query}", agent_id)
        if not await tx.rows("SELECT 1 FROM scopes WHERE id = ?", scope_id or agent_id):
            continue
        message = json.loads(data)
        for part in message["parts"]:
            for image in [part] if part["type"] == "image" else part.get("images", ()):
                await _move(tx, image, turn, (project, scope_id or agent_id, message_id))
        compact = json.dumps(message, ensure_ascii=False, separators=(",", ":"))
        await tx.rows("UPDATE messages SET data = ? WHERE seq = ?", compact, seq)


async def _move(tx: Tx, image: dict[str, Any], turn: str, owners: tuple[str, str, str]) -> None:
    if not (head := _HEAD.match(image["url"])):
        return
    try:
        data = base64.b64decode(image["url"][head.end() :], validate=True)
    except ValueError:
        return
    # A turn's copies of an image, such as in a repeat, share the first one's file.
    digest = hashlib.sha256(f"{owners[1]} {turn} ".encode() + data).digest()
    id, name = f"attachment-{uuid.UUID(bytes=digest[:16], version=4)}", f"image.{head[2].partition('+')[0]}"
    if await tx.change(
        "INSERT INTO attachments (id, project, scope_id, message_id, name, media_type, size)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(id, *owners, name, head[1], len(data)),
    ):
        await tx.rows("INSERT INTO attachment_contents (attachment_id, form, data) VALUES (?, 'original', ?)", id, data)
    image.update(url="", file={"id": id, "name": name, "media_type": head[1], "size": len(data)})
