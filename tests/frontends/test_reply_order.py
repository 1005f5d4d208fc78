"""Whatever a model streams, takes back or sends whole, a page ends up with what the history would give it."""

import asyncio
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.api.caller import Caller
from scrubjay.api.routes.ai_sdk.messages import ui_messages
from scrubjay.api.routes.ai_sdk.stream import UiReply
from scrubjay.api.routing import Call
from scrubjay.api.web_chat.chat import Chat
from scrubjay.domain.events import DeltaEvent, Finished, MessageEvent, aspects
from scrubjay.domain.messages import Reasoning, Text, ToolCall, new_message
from scrubjay.domain.prompts import Delta
from scrubjay.domain.runs import ContextRequest, Run

KINDS = ("reasoning", "text")
pieces = st.lists(st.tuples(st.sampled_from(KINDS), st.text("ab ", min_size=1, max_size=3)), max_size=4)
# The tries that were taken back, the one that stands, whether that was streamed, and what went to send_message.
steps = st.lists(
    st.tuples(st.lists(pieces, max_size=2), pieces, st.booleans(), st.sampled_from(["", "Hi"])), max_size=3
)


def turn(script):
    for number, (failed, kept, streamed, spoken) in enumerate(script):
        thought, said = ("".join(text for kind, text in kept if kind == wanted) for wanted in KINDS)
        arguments = json.dumps({"message": spoken} if spoken else {})
        call = ToolCall(f"c{number}", "send_message" if spoken else "look", arguments)
        message = new_message("assistant", [*[Reasoning(thought)] * bool(thought), *[Text(said)] * bool(said), call])
        tries = {f"{number}.{index}": each for index, each in enumerate(failed)} | {message.id: kept * streamed}
        yield from (DeltaEvent(0, id, "", "", None, Delta(*piece)) for id, each in tries.items() for piece in each)
        yield from (MessageEvent(0, message, aspect) for aspect in aspects(message))


async def streamed(reply, events):
    async def batches():
        yield [*events, Finished(Run(id="r", agent_id="a", conversation_id="c", request=ContextRequest("a")))]

    body = b"".join([chunk async for chunk in reply.chunks(batches())])
    return [json.loads(line[6:]) for line in body.splitlines() if line]


@settings(max_examples=60)
@given(steps)
def test_the_stream_agrees_with_the_history(script):
    events, reply = list(turn(script)), UiReply(Chat(Call(None, None, Caller("test"), None), "a", None), "m")
    live, open_kind = [], None
    for chunk in asyncio.run(streamed(reply, events)):
        kind, _, action = chunk["type"].partition("-")
        if action == "step" and kind != "finish":
            live[len(live) - (kind == "reset") :] = [dict.fromkeys(KINDS, "")]
        assert open_kind == (kind if action in ("delta", "end") else None), chunk
        open_kind = kind if action in ("start", "delta") else None
        if action == "delta":
            live[-1][kind] += chunk["delta"]

    stored, messages = [], {event.message.id: event.message for event in events if isinstance(event, MessageEvent)}
    for shown in ui_messages(list(messages.values()), reply.url_of, may_approve=True):
        for part in shown["parts"]:
            if part["type"] == "step-start":
                stored.append(dict.fromkeys(KINDS, ""))
            elif part["type"] in KINDS:
                stored[-1][part["type"]] = part["text"]
    assert live == stored
