"""The project's users: their names and time zones, export and erasure. In a path, percent-encode the id."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, TypedDict
from urllib.parse import unquote_to_bytes

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace
from starlette.responses import Response, StreamingResponse

from scrubjay.api.responses import JSON, Content
from scrubjay.api.routing import Call, Router
from scrubjay.domain import json_stream
from scrubjay.domain.errors import Malformed, NotFound
from scrubjay.domain.home import scope_folder
from scrubjay.domain.records import DEFAULT_PROJECT, now
from scrubjay.domain.scopes import User, user_audience
from scrubjay.domain.timing import zone
from scrubjay.store import scopes
from scrubjay.store.agents import AGENTS
from scrubjay.store.paging import Page
from scrubjay.store.sql import Tx
from scrubjay.transfer.users.export_types import UserExportJson

if TYPE_CHECKING:
    from scrubjay.store.erasure.users import Person

router = Router("/v1/users")


class UserUpdate(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=100, pattern=r"^[^\r\n]*\Z")] | UnsetType | None = UNSET
    timezone: str | UnsetType | None = UNSET


class UserJson(TypedDict):
    id: str
    created_at: datetime
    updated_at: datetime | None
    name: str | None
    timezone: str | None


class NamedAgentJson(TypedDict):
    id: str
    name: str


class UserDetailsJson(UserJson):
    agents: Sequence[NamedAgentJson]


class ErasedUserJson(TypedDict):
    id: str
    erased: bool


def _user_json(user: User) -> UserJson:
    return {
        "id": user.user_id,
        "created_at": user.created_at,
        "updated_at": user.updated_at,
        "name": user.name,
        "timezone": user.timezone,
    }


def _exact_id(call: Call) -> str:
    """The router replaces characters that can't be stored, which could turn one user's id into another's."""
    try:
        user_id = unquote_to_bytes([part for part in call.request.scope["raw_path"].split(b"/") if part][2]).decode()
    except UnicodeDecodeError:
        raise Malformed("The user_id in the path must be UTF-8.") from None
    user_audience(user_id)
    return user_id


def _people(call: Call) -> list["Person"]:
    """The user, and then each id that is linked to their name, as it may have been a user before the link."""
    from scrubjay.transfer.users.person import person_of  # on first use, which keeps start-up short

    if call.store.project != DEFAULT_PROJECT:  # the channels serve no other
        return [person_of(_exact_id(call), {}, {})]
    settings = call.node.gateway.settings
    kinds = {name: channel.kind for name, channel in settings.channels.items()}
    person = person_of(_exact_id(call), settings.sessions.identity_links, kinds)
    return [person, *(person_of(id, {}, kinds) for id in person.sender_ids[1:])]


def _unknown(user_id: str) -> NotFound:
    return NotFound(f"Nothing is held about the user {user_id!r}.")


@router.get("/")
async def list_users(call: Call, page: Page, search: str | None = None) -> list[UserJson]:
    """Those who have written, or about whom something is stored. The cursors are user ids."""
    after, before = (id and scopes.row_id(call.store, id) for id in (page.after, page.before))
    return list(map(_user_json, await scopes.page_users(call.store, replace(page, after=after, before=before), search)))


@router.get("/{user_id}")
async def retrieve_user(call: Call, user_id: str) -> UserDetailsJson:
    """With the agents that hold a memory of the user."""
    if (user := await scopes.find_user(call.store, _exact_id(call))) is None:
        raise _unknown(user_id)
    held = await scopes.of_audience(call.store, user_audience(user.user_id), None)
    agents = (await AGENTS.by_ids(call.store, {scope.agent_id for scope in held})).values()
    named: list[NamedAgentJson] = [
        {"id": agent.id, "name": agent.name} for agent in sorted(agents, key=lambda agent: agent.name)
    ]
    return {**_user_json(user), "agents": named}


@router.patch("/{user_id}")
async def update_user(call: Call, user_id: str, body: UserUpdate) -> UserJson:
    """Sets the name or the time zone, also of a user who has not written yet. Null removes one."""
    user_id, changes = _exact_id(call), {name: value for name, value in asdict(body).items() if value is not UNSET}
    if isinstance(body.timezone, str):
        changes["timezone"] = zone(body.timezone).key

    async def work(tx: Tx) -> User:
        user = replace(await scopes.lock_user(tx, user_id), **changes, updated_at=now())
        await scopes.USERS.update(tx, user)
        return user

    return _user_json(await call.store.write(work))


@router.get("/{user_id}/export")
async def export_user(call: Call, user_id: str) -> Annotated[Response, Content(JSON, UserExportJson)]:
    """All that the project's agents hold about the user, with the files of the user's folders."""
    from scrubjay.transfer.users import export

    own, *linked = [await export.export_user(call.store, call.node.home, person) for person in _people(call)]
    if not (own or any(linked)):
        raise _unknown(user_id)
    document = json_stream.Streamed(own or {"id": user_id}, linked_users=json_stream.one_by_one(filter(None, linked)))
    stored = await scopes.find_user(call.store, user_id)
    not_erased = partial(scopes.USERS.get, call.store, stored.id) if stored else None
    return StreamingResponse(json_stream.encode(document, check=not_erased), media_type="application/json")


@router.delete("/{user_id}")
async def erase_user(call: Call, user_id: str) -> ErasedUserJson:
    """Erases all that the export holds, and the id itself. Their running turns are cancelled. Usage totals stay."""
    from scrubjay.transfer.users.erase import UserErasure

    engine, home = call.node.engine, call.node.home

    async def erase() -> bool:
        how = engine.cancel_runs, lambda id: [scope_folder(home, id)], engine.wait_for
        held = [await UserErasure(call.store, person, *how).run() for person in _people(call)]
        return any(held)

    if not await asyncio.shield(erase()):  # a caller that leaves must not stop it halfway
        raise _unknown(user_id)
    return {"id": user_id, "erased": True}
