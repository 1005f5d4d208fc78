"""One-time codes with which `scrubjay console` signs a browser in, and signing it out again.

A code is an empty file in the home folder, named by the code's hash, so that any worker can redeem it, and only once.
"""

import secrets
import time
from contextlib import suppress
from typing import TypedDict

from scrubjay.api.auth.credentials import presented_key
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Unauthorized, Unavailable
from scrubjay.domain.keys import digest_of
from scrubjay.domain.records import Value

router = Router()

_FOLDER = "sign-in-codes"
_SECONDS = 120


class SignIn(Value, frozen=True):
    code: str


class SignInCodeJson(TypedDict):
    code: str


class SignedInJson(TypedDict):
    key: str


class SignedOutJson(TypedDict):
    ended: bool


@router.post("/v1/sign-in-codes", admin=True)
async def create_sign_in_code(call: Call) -> SignInCodeJson:
    """The code works once, within two minutes."""
    code, folder = secrets.token_hex(24), call.node.home / _FOLDER
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        for old in folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - old.stat().st_mtime > _SECONDS:
                    old.unlink()
        (folder / digest_of(code)).touch(0o600)
    except OSError as error:
        raise Unavailable(f"The code can't be written in the home folder: {error.strerror}.") from None
    return {"code": code}


@router.post("/console/sign-in", public=True, max_body=1000)
async def sign_in(call: Call, body: SignIn) -> SignedInJson:
    """Trades a code for an admin key that works until it is signed out or the server ends."""
    path = call.node.home / _FOLDER / digest_of(body.code)
    with suppress(OSError):
        age = time.time() - path.stat().st_mtime
        path.unlink()
        if age <= _SECONDS:
            return {"key": call.request.app.gate.sign_ins.start()}
    raise Unauthorized("This sign-in code has expired or was used. Run `scrubjay console` again.")


@router.post("/console/sign-out", public=True)
async def sign_out(call: Call) -> SignedOutJson:
    """Ends the key that is sent with it, if that came from a sign-in code."""
    if ended := call.request.app.gate.sign_ins.end(presented_key(call.request)):
        call.node.db.changes.announce("keys")  # its open streams look at their key again
    return {"ended": ended}
