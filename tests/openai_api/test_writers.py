"""Event sequences that the scripted model doesn't produce, checked against the client's types."""

import pydantic
from openai.types.chat import ChatCompletion
from openai.types.responses import ResponseStreamEvent

from scrubjay.api.routes.openai.completion_input import CompletionBody
from scrubjay.api.routes.openai.completion_output import CompletionWriter
from scrubjay.api.routes.openai.response_output import ResponseWriter
from scrubjay.domain.events import DeltaEvent, Finished, MessageEvent
from scrubjay.domain.messages import Message, Reasoning, Text
from scrubjay.domain.prompts import Delta
from scrubjay.domain.runs import ContextRequest, Run, RunError

RUN = Run(
    id="run-1",
    agent_id="agent-1",
    conversation_id="conv-1",
    request=ContextRequest("agent-1"),
    status="failed",
    stop_reason="max_tokens_exceeded",
    error=RunError("reply", "Cut off."),
)
STREAMED = Message(id="message-1", role="assistant", parts=(Reasoning("Hm, so."), Text("One.")))
WHOLE = Message(id="message-2", role="assistant", parts=(Reasoning("Next."), Text("Two")))
DELTAS = [("reasoning", "Hm,"), ("text", "On"), ("reasoning", " so."), ("text", "e.")]
EVENTS = [
    *(DeltaEvent(0, STREAMED.id, "step-1", "agent-1", None, Delta(*delta)) for delta in DELTAS),
    *(MessageEvent(0, message, aspect) for message in (STREAMED, WHOLE) for aspect in ("reasoning", "text")),
    Finished(RUN),
]


def test_a_completion_has_each_word_of_text_and_reasoning_once():
    writer = CompletionWriter(RUN, CompletionBody(model="ada", messages=[]))
    for event in EVENTS:
        writer.add(event)
    (choice,) = ChatCompletion.model_validate(writer.whole()).choices
    assert (choice.message.content, choice.message.reasoning_content) == ("One.\n\nTwo", "Hm, so.\n\nNext.")
    assert choice.finish_reason == "length"


def test_a_response_has_them_in_items_with_ids_of_their_own():
    writer, adapter = ResponseWriter(RUN), pydantic.TypeAdapter(ResponseStreamEvent)
    *_, last = [adapter.validate_python(each) for event in EVENTS for each in writer.add(event)]
    assert (last.type, last.response.incomplete_details.reason) == ("response.incomplete", "max_output_tokens")
    output = last.response.output
    assert last.response.output_text == "One.Two" and len({item.id for item in output}) == len(output)
    assert [item.summary[0].text for item in output if item.type == "reasoning"] == ["Hm,", " so.", "Next."]
