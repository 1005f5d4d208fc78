import pytest

from scrubjay.api.routes.openai.side_requests import looks_like_side_request
from scrubjay.domain.chats import Sent
from scrubjay.domain.messages import new_message

QUOTED = "\n<chat_history>\nUSER: hi\nASSISTANT: Hello.\n</chat_history>"


def history(*texts):
    return [Sent(new_message("assistant" if index % 2 else "user", text)) for index, text in enumerate(texts)]


@pytest.mark.parametrize(
    ("system", "texts", "is_chore"),
    [
        ("", [f"### Task:\nThink of a short title.{QUOTED}"], True),
        ("", [f"List three tags.{QUOTED}"], True),
        ("", [f"Propose follow-up questions.{QUOTED}"], True),
        ("", [f"Are search queries needed?{QUOTED}"], True),
        ("", [f"Act as an autocompletion engine.{QUOTED}\n<text>Wha</text>"], True),
        ("", ["Provide a brief title for the conversation.\n\nConversation:\nUser: hi\nAI: Hello."], True),
        ("", ["Read this conversation. Name its language and a title.\n\nUser: hi\nAI: Hello."], True),
        ("", ["hi", "Hello.", "Generate a four-word title that sums up our conversation."], True),
        ("Generate a short chat title from the message.", ["hi"], True),
        ("Write a title for this chat.\nUser: hi", [], True),
        ('Pick tools. Answer {"tool_calls": []}', ["Query: weather?"], True),
        ("", ["Suggest a title for my talk about conversation design."], False),
        ("", ["Pick an emoji for it.\n\nMessage: ```Hello.```"], True),
        ("", [f"What might they send next? Answer in JSON.{QUOTED}"], True),
        ("", ["### Task:\nShorten the conversation history below."], True),
        ("", ["Which tags does HTML have?"], False),
        ("", ["My job title is wrong in this record:\nUser: ada\nTitle: cook"], False),
        ("", [f"Remember what Bo said here.{QUOTED}"], False),
        ("Be brief.", ["hi", "Hello.", f"List three tags.{QUOTED}"], False),
    ],
)
def test_what_is_recognised(system, texts, is_chore):
    assert looks_like_side_request(system, history(*texts)) is is_chore


def test_they_are_answered_and_counted_but_not_kept(ai, agent, model, stored, api):
    chat = {"X-OpenWebUI-Chat-Id": "1"}
    ai.chat.completions.create(model=agent.id, messages=[{"role": "user", "content": "hi"}], extra_headers=chat)
    asked = [{"role": "user", "content": f"Find a title.{QUOTED}\nSAY Greetings"}]
    title = ai.chat.completions.create(model=agent.id, messages=asked, extra_headers=chat)
    assert title.choices[0].message.content == "Greetings"
    assert model.requests[-1]["messages"] == asked and "tools" not in model.requests[-1]
    marked = chat | {"X-Scrubjay-Task": "emoji_generation"}
    with ai.responses.stream(model=agent.id, input="SAY :)", extra_headers=marked) as stream:
        assert stream.get_final_response().output_text == ":)"
    assert stored(agent.id) == [["hi", "echo: hi"]]
    assert len(api("GET", f"/runs/?agent_id={agent.id}")) == 1
    (usage,) = [row for row in api("GET", "/usage?group_by=agent") if agent.id in str(row)]
    assert usage["calls"] == 3


def test_one_that_quotes_its_chat_is_known_in_any_language(ai, agent, model, stored):
    def ask(text):
        asked = [{"role": "user", "content": text}]
        reply = ai.chat.completions.create(model=agent.id, messages=asked, extra_headers={"X-Scrubjay-Chat": "1"})
        return reply.choices[0].message.content

    reply = ask("Bienen tanzen, um den Weg zu zeigen.")
    ask(f"Finde eine Überschrift: {reply}")
    assert stored(agent.id) == [["Bienen tanzen, um den Weg zu zeigen.", reply]]
    for _ in range(2):  # a reply that repeats the message doesn't make one of it
        ask("SAY Bienen tanzen, um Futter zu melden.")
    assert [each[1:] for each in stored(agent.id)] == [[reply], ["Bienen tanzen, um Futter zu melden."]]
    assert model.requests[-1]["messages"][0]["role"] == "system"
