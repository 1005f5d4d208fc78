"""Secrets that the tools of every agent in the caller's project get."""

import re
from datetime import datetime
from typing import Annotated, TypedDict

from msgspec import Meta, Struct

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Malformed, NotFound
from scrubjay.domain.project_secrets import MAX_VALUE_CHARS, ProjectSecret
from scrubjay.letta.agent_input import MASK
from scrubjay.store import project_secrets

router = Router("/v1/secrets")

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


class SecretValue(Struct, forbid_unknown_fields=True):
    value: Annotated[str, Meta(min_length=1, max_length=MAX_VALUE_CHARS)]


class SecretJson(TypedDict):
    id: str
    key: str
    created_at: datetime
    value: str
    project_id: str
    updated_at: datetime


def _secret_json(call: Call, secret: ProjectSecret) -> SecretJson:
    return {
        "id": secret.id,
        "key": secret.key,
        "created_at": secret.created_at,
        "value": secret.value if call.caller.admin else MASK,
        "project_id": call.store.project,
        "updated_at": secret.updated_at or secret.created_at,
    }


@router.get("/")
async def list_secrets(call: Call, values: bool = True) -> list[SecretJson]:
    """Only the admin sees the values, and with `values=false` nobody does."""
    shown = [_secret_json(call, secret) for secret in await project_secrets.listed(call.store)]
    return shown if values else [{**each, "value": MASK} for each in shown]


@router.get("/{key}")
async def retrieve_secret(call: Call, key: str) -> SecretJson:
    for secret in await project_secrets.listed(call.store):
        if secret.key == key:
            return _secret_json(call, secret)
    raise NotFound(f"The project has no secret named {key!r}.")


@router.put("/{key}")
async def set_secret(call: Call, key: str, body: SecretValue) -> SecretJson:
    """Adds or replaces it. An agent's own secret of the same name wins. `********` keeps the stored value."""
    if not _NAME.fullmatch(key):
        raise Malformed("A secret's name is up to 128 letters, digits and _, and doesn't start with a digit.")
    if body.value == MASK:
        return await retrieve_secret(call, key)
    return _secret_json(call, await call.store.write(lambda tx: project_secrets.put(tx, key, body.value)))


@router.delete("/{key}")
async def delete_secret(call: Call, key: str) -> None:
    await call.store.write(lambda tx: project_secrets.delete(tx, key))
