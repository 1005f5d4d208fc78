"""Chat channels and their pairings."""

from datetime import datetime
from typing import Literal, TypedDict

from scrubjay.api.responses import SuccessJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.deliveries import Pairing
from scrubjay.domain.records import DEFAULT_PROJECT, Value
from scrubjay.gateway.channels.owner import owner_ids
from scrubjay.gateway.channels.pairing import approve, revoke
from scrubjay.gateway.channels.routing import ids_left_behind
from scrubjay.store import channels, pairings
from scrubjay.store.paging import Page

router = Router("/v1")


class Code(Value, frozen=True):
    code: str
    owner: bool | None = None
    another_account: bool = False


class ChannelJson(TypedDict):
    name: str
    kind: str | None
    agent: str | None
    owner: list[str]
    ids_left_behind: list[str]
    dm_policy: str
    group_policy: str
    state: str
    detail: str | None


class PairingJson(TypedDict):
    id: str
    created_at: datetime
    updated_at: datetime | None
    channel: str
    sender_id: str
    sender_name: str
    chat_id: str
    code: str
    expires_at: datetime | None
    owner: bool
    status: Literal["pending", "approved"]


def _pairing_json(pairing: Pairing) -> PairingJson:
    return {
        "id": pairing.id,
        "created_at": pairing.created_at,
        "updated_at": pairing.updated_at,
        "channel": pairing.channel,
        "sender_id": pairing.sender_id,
        "sender_name": pairing.sender_name,
        "chat_id": pairing.chat_id,
        "code": pairing.code,
        "expires_at": pairing.expires_at,
        "owner": pairing.owner,
        "status": "pending" if pairing.expires_at else "approved",
    }


@router.get("/channels", admin=True)
async def list_channels(call: Call) -> list[ChannelJson]:
    """`state` is connecting, connected (`detail` is the bot's name), error (it is the cause) or stopped."""
    gateway = call.node.gateway
    states = await channels.states(call.node.store, gateway.clock())
    for name in gateway.settings.channels:
        problem = gateway.settings.missing_token(name)
        states.setdefault(name, ("error" if problem else "stopped", problem))
    return [
        {
            "name": name,
            "kind": channel.kind,
            "agent": channel.agent or call.node.directory.default_agent,
            "owner": await owner_ids(call.node.store, name, channel),
            "ids_left_behind": await ids_left_behind(call.node.store, gateway.settings, channel.kind),
            "dm_policy": channel.dm_policy,
            "group_policy": channel.group_policy,
            "state": states[name][0],
            "detail": states[name][1],
        }
        for name, channel in gateway.settings.channels.items()
    ]


@router.get("/pairings", admin=True)
async def list_pairings(call: Call, page: Page, channel: str | None = None) -> list[PairingJson]:
    """Requests that wait, and the people who have been approved."""
    found = await pairings.page_pairings(call.store.within(DEFAULT_PROJECT), page, channel, call.node.gateway.clock())
    return [_pairing_json(pairing) for pairing in found]


@router.post("/pairings/approve", admin=True)
async def approve_pairing(call: Call, body: Code) -> PairingJson:
    """`owner` gives or takes ownership, also if the sender is paired. A second owner needs `another_account`."""
    settings, engine, now = call.node.gateway.settings, call.node.engine, call.node.gateway.clock()
    pairing = await call.node.store.write(
        lambda tx: approve(tx, settings, engine, body.code, now, owner=body.owner, another=body.another_account)
    )
    return _pairing_json(pairing)


@router.delete("/pairings/{pairing_id}", admin=True)
async def delete_pairing(call: Call, pairing_id: str) -> SuccessJson:
    """Turns a request down, or takes an approval back."""
    gateway = call.node.gateway
    await call.node.store.write(lambda tx: revoke(tx, gateway.settings, call.node.engine, pairing_id, gateway.clock()))
    return {"success": True}
