"""What an access token may send: what a user can say, and answers to the calls that it has the right to answer."""

import re
from collections.abc import Sequence

from scrubjay.context.run_context import RunContext
from scrubjay.domain.errors import Forbidden
from scrubjay.domain.keys import AccessToken
from scrubjay.domain.messages import Message
from scrubjay.domain.runs import TurnOptions
from scrubjay.engine.runs.approvals import AnswerRights

# The model is sent later system messages, notes and summaries as user messages inside these tags.
_SERVER_TAG = re.compile(r"<[\s/]*(system_message|system_note|summary_of_earlier_messages)\b", re.IGNORECASE)


def check_send(token: AccessToken, ctx: RunContext, messages: Sequence[Message], options: TurnOptions) -> AnswerRights:
    """Returns the rights that the engine holds an answer to, in the commit that accepts it."""
    writes = token.allows(ctx.owner_id, "write_messages")
    if not writes and (options.client_tools or any(message.role != "approval" for message in messages)):
        raise Forbidden("This access token doesn't have write_messages for that agent. It can only answer approvals.")
    for message in messages:
        if message.role not in ("user", "approval"):
            raise Forbidden(f"An access token sends messages with the role user, not {message.role}.")
        if message.sender_id or message.group_id:
            raise Forbidden("An access token can't set sender_id or group_id.")
        if tag := _SERVER_TAG.search(message.text):
            raise Forbidden(f"An access token can't send the tag <{tag[1]}>, which marks the server's own messages.")
    if taken := sorted({spec.name for spec in options.client_tools} & {tool.name for tool in ctx.tools}):
        raise Forbidden(f"An access token's client tool can't take the name of the agent's own tool {taken[0]}.")
    return AnswerRights(server_tools=token.allows(ctx.owner_id, "approve"), client_tools=writes)
