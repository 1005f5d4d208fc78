"""The tool with which an agent sets a user's name and time zone."""

from typing import Annotated

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain import timing
from scrubjay.domain.errors import Invalid
from scrubjay.store import scopes, user_details
from scrubjay.store.sql import Tx
from scrubjay.tools.builtins.define import about, builtin
from scrubjay.tools.runnable import Invocation, ToolOutput


class Details(Struct):
    name: Annotated[str, about("What they want to be called.", max_length=100)] = ""
    timezone: Annotated[str, about("An IANA name, such as Europe/Oslo.", max_length=64)] = ""


async def _set(call: Invocation, args: Details) -> ToolOutput:
    if (user_id := call.scope.user_id) is None:
        raise Invalid("This conversation is not with one user.")
    name, zone = " ".join(args.name.split()), args.timezone and timing.zone(args.timezone).key
    if not (name or zone):
        raise Invalid("Give a name, a timezone or both.")
    text = "Saved."
    if name and await user_details.identity_of(call.store, user_id):
        name, text = "", "The application sets this user's name, so that is unchanged."
        if not zone:
            raise Invalid(text)
        text += " The time zone is saved."

    async def save(tx: Tx) -> None:
        user = await scopes.lock_user(tx, user_id)
        await scopes.USERS.update(tx, replace(user, name=name or user.name, timezone=zone or user.timezone))

    return ToolOutput(text, effect=save)


_ABOUT = "Save the name or time zone of the user you are talking with, when they tell you."
SET_USER_DETAILS = builtin("set_user_details", _ABOUT, Details, _set)
