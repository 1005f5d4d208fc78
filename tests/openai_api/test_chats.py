"""A front end sends its whole history each time."""

import re
import uuid

import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support import facts
from tests.support.server import MODEL
from tests.support.waiting import wait_for

TOOLS = [{"type": "function", "function": {"name": "weather"}}]


def echoed(*texts):
    return [each for text in texts for each in (text, f"echo: {text}")]


class Chat:
    """Keeps a history as a front end does."""

    def __init__(self, ai, agent_id, with_id=False, **options):
        headers = {"X-OpenWebUI-Chat-Id": str(uuid.uuid4())} if with_id else {}
        self.ai, self.messages, self.options = ai, [], {"model": agent_id, "extra_headers": headers, **options}

    def ask(self):
        message = self.ai.chat.completions.create(messages=self.messages, **self.options).choices[0].message
        self.messages.append(message.to_dict())
        return message

    def say(self, *texts):
        for text in texts:
            self.messages.append({"role": "user", "content": text})
            message = self.ask()
        return message

    def edit(self, turn, text):
        del self.messages[2 * turn :]
        self.say(text)

    def regenerate(self):
        self.messages.pop()
        self.ask()

    def continue_reply(self):
        more = self.ask().content
        self.messages.pop()
        self.messages[-1]["content"] += more

    @property
    def texts(self):
        return [message["content"] for message in self.messages]


@pytest.fixture(params=["by id", "by history"])
def new_chat(request, ai, agent):
    return lambda **options: Chat(ai, agent.id, request.param == "by id", **options)


def test_two_chats_that_begin_alike_stay_apart(new_chat, agent, seen, stored):
    one, two = new_chat(), new_chat()
    for chat, text in [(one, "hi"), (two, "hi"), (one, "bees"), (two, "tea"), (one, "honey"), (two, "milk")]:
        chat.say(text)
        assert seen() == chat.texts[:-1]
    assert stored(agent.id) == [echoed("hi", "bees", "honey"), echoed("hi", "tea", "milk")]


def test_regenerating_and_editing_replace(new_chat, agent, seen, stored, api):
    def found(word):
        return [hit for hit in api("POST", "/messages/search", agent_id=agent.id, query=word) if word in str(hit)]

    chat = new_chat()
    chat.say("hi", "yes", "yes", "walrus")
    wait_for(lambda: found("walrus"))
    chat.regenerate()
    assert stored(agent.id) == [echoed("hi", "yes", "yes", "walrus")]
    chat.edit(3, "narwhal")
    assert seen() == [*echoed("hi", "yes", "yes"), "narwhal"]
    assert not found("walrus")
    assert stored(agent.id) == [echoed("hi", "yes", "yes", "narwhal")]


@pytest.mark.parametrize("turns", [["bees"], ["hi", "bees"]])
def test_a_reply_is_continued_and_is_regenerated_as_a_whole(new_chat, agent, seen, stored, turns):
    chat = new_chat()
    chat.say(*turns)
    chat.continue_reply()
    assert seen()[:-1] == echoed(*turns)
    assert "continue your last reply" in seen()[-1] and seen()[-1].endswith("echo: bees")
    so_far = seen()
    chat.continue_reply()
    assert seen()[:-1] == [*so_far, f"echo: {so_far[-1]}"]
    chat.regenerate()
    assert stored(agent.id) == [echoed(*turns)]
    chat.continue_reply()
    chat.say("next")
    assert seen() == [*so_far, f"echo: {so_far[-1]}", "next"]


def test_a_rewritten_reply_is_continued_in_place_of_the_agents(new_chat, agent, seen, stored):
    chat = new_chat()
    chat.say("hi", "count")
    chat.messages[-1]["content"] = "One, two,"
    chat.continue_reply()
    assert seen()[:-1] == [*echoed("hi"), "count", "One, two,"]
    so_far = seen()
    chat.say("thanks")
    assert seen() == [*so_far, f"echo: {so_far[-1]}", "thanks"] and len(stored(agent.id)) == 1


def test_an_empty_last_reply_is_a_placeholder(new_chat, seen):
    chat = new_chat()
    chat.messages += [{"role": "user", "content": "hi"}, {"role": "assistant", "content": ""}]
    assert chat.ask().content == "echo: hi" and seen() == ["hi"]


def test_an_earlier_edit_branches_and_the_old_branch_is_found_again(new_chat, agent, seen, stored):
    chat = new_chat()
    chat.say("hi", "two", "three")
    old = list(chat.messages)
    chat.edit(1, "second")
    assert seen() == [*echoed("hi"), "second"]
    chat.regenerate()
    chat.say("third")
    chat.messages, new = old, chat.messages
    chat.say("four")
    assert seen() == chat.texts[:-1]
    chat.messages = new
    chat.say("fourth")
    chat.edit(3, "last")
    assert stored(agent.id) == [echoed("hi", "second", "third", "last"), echoed("hi", "two", "three", "four")]


@pytest.mark.parametrize("turns", [["hi"], ["hi", "two"]])
@pytest.mark.parametrize(
    "aside",
    [
        [{"role": "user", "content": "Finde eine Überschrift."}],
        [{"role": "system", "content": "Finde eine Überschrift."}, {"role": "user", "content": "hi"}],
    ],
)
def test_an_unrecognised_side_request_takes_nothing_away(new_chat, ai, agent, seen, stored, turns, aside):
    chat = new_chat()
    chat.say(*turns)
    ai.chat.completions.create(messages=aside, **chat.options)
    assert echoed(*turns) in stored(agent.id)
    chat.say("more")
    assert seen() == chat.texts[:-1]
    assert stored(agent.id) == sorted([chat.texts, echoed(aside[-1]["content"])])


def test_a_call_is_answered_after_an_unrecognised_side_request(new_chat, ai):
    chat = new_chat(tools=TOOLS)
    (call,) = chat.say("CALL weather {}").tool_calls
    ai.chat.completions.create(messages=[{"role": "user", "content": "Überschrift?"}], **chat.options)
    chat.messages.append({"role": "tool", "tool_call_id": call.id, "content": "Snow."})
    assert chat.ask().content == "done: Snow."


def test_an_edit_that_may_be_of_either_chat_replaces_neither(ai, agent, stored):
    one, two = Chat(ai, agent.id), Chat(ai, agent.id)
    one.say("hi", "bees")
    two.say("hi", "tea")
    one.edit(1, "wasps")
    assert stored(agent.id) == [echoed("hi", word) for word in ("bees", "tea", "wasps")]


def test_the_first_message_is_not_doubled(new_chat, agent, stored):
    chat = new_chat()
    chat.say("hi")
    chat.regenerate()
    chat.say("more")
    assert stored(agent.id) == [echoed("hi", "more")]


def test_with_an_id_the_first_message_can_be_edited(ai, agent, stored):
    chat = Chat(ai, agent.id, with_id=True)
    chat.say("hi", "more")
    chat.edit(0, "hello")
    chat.say("again")
    assert stored(agent.id) == [echoed("hello", "again"), echoed("hi", "more")]


def test_what_another_model_answered_is_taken_in(new_chat, agent, seen, stored):
    chat = new_chat()
    chat.messages += [{"role": "user", "content": "one"}, {"role": "assistant", "content": "Uno."}]
    chat.say("two")
    chat.messages += [{"role": "user", "content": "three"}, {"role": "assistant", "content": "Tres."}]
    chat.say("four")
    chat.regenerate()
    assert seen() == chat.texts[:-1] and stored(agent.id) == [chat.texts]


def test_a_rewritten_reply_is_what_the_model_sees(new_chat, agent, stored):
    chat = new_chat()
    chat.say("hi", "two")
    chat.messages[-1]["content"] = "Another version."
    chat.say("three")
    assert stored(agent.id) == [chat.texts]


def test_a_client_may_leave_out_its_oldest_messages(new_chat, agent, stored):
    chat = new_chat()
    for text in ("one", "two", "three", "four"):
        del chat.messages[:-2]
        chat.say(text)
    chat.regenerate()
    assert stored(agent.id) == [echoed("one", "two", "three", "four")]


def test_requests_with_the_same_examples_replace_nothing(ai, agent, stored):
    examples = [{"role": "user", "content": "cat"}, {"role": "assistant", "content": "Katze"}]
    for word in ("dog", "bee"):
        ai.chat.completions.create(model=agent.id, messages=[*examples, {"role": "user", "content": word}])
    assert stored(agent.id) == [["cat", "Katze", *echoed(word)] for word in ("bee", "dog")]


def test_users_share_no_chat(ai, agent, seen):
    for user in ("ada", "bo"):
        chat = Chat(ai, agent.id, user=user, extra_headers={"X-Scrubjay-Chat": "1"})
        chat.say("hi", user)
        assert seen() == [*echoed("hi"), user]


def test_function_calls_answered_dropped_and_regenerated(new_chat, agent, seen, stored):
    chat = new_chat(tools=TOOLS)
    chat.say("hi")
    (call,) = chat.say("CALL weather {}").tool_calls
    chat.messages.append({"role": "tool", "tool_call_id": call.id, "content": "Snow."})
    assert chat.ask().content == "done: Snow."
    chat.say("CALL weather {} again")
    chat.regenerate()
    chat.say("Never mind.")
    chat.regenerate()
    assert "moved on" in seen()[-2] and seen().count("Never mind.") == 1
    assert stored(agent.id) == [
        [*echoed("hi"), "CALL weather {}", "done: Snow.", "CALL weather {} again", *echoed("Never mind.")]
    ]


def test_a_chat_goes_on_after_an_approval_elsewhere(ai, new_agent, http, seen):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    chat = Chat(ai, agent.id, with_id=True)
    notice = chat.say('CALL memory_insert {"label": "human", "new_string": "Oslo"}\nSAY Noted.').content
    with pytest.raises(openai.ConflictError) as refused:
        chat.say("Well?")
    assert refused.value.code == "pending_approval"
    answer = {
        "type": "approval",
        "approve": True,
        "approval_request_id": refused.value.response.json()["pending_request_id"],
    }
    assert http.post(notice.split()[-1][:-2], json={"messages": [answer], "streaming": False}).is_success
    chat.ask()
    assert seen()[-2:] == ["Noted.", "Well?"]


@pytest.mark.parametrize("later", [[], ["three"]])
def test_editing_before_a_summary_brings_the_earlier_messages_back(ai, agent, api, seen, later):
    chat = Chat(ai, agent.id, with_id=True)
    chat.say("one", "walrus", *later)
    (conversation,) = api("GET", f"/conversations/?agent_id={agent.id}")
    api("POST", f"/conversations/{conversation['id']}/compact", compaction_settings={"mode": "all"})
    chat.edit(1, "two")
    assert seen() == [*echoed("one"), "two"]


def test_a_refused_edit_takes_nothing_away(ai, agent, stored):
    chat = Chat(ai, agent.id, with_id=True)
    chat.say("one", "two")
    for turn in (1, 0):
        with pytest.raises(openai.BadRequestError):
            chat.edit(turn, [{"type": "file", "file": {"filename": "a.pdf", "file_data": "AAAA"}}])
    assert stored(agent.id) == [echoed("one", "two")]


def test_a_repeat_with_an_idempotency_key_is_one_turn(ai, agent, model):
    request = {"model": agent.id, "messages": [{"role": "user", "content": "hi"}]}
    first, again = (ai.chat.completions.create(**request, extra_headers={"Idempotency-Key": "k"}) for _ in range(2))
    assert first == again and len(model.requests) == 1


def test_the_system_prompt_is_for_its_turn(new_chat, model, seen):
    chat = new_chat()
    chat.messages.append({"role": "system", "content": "Speak like a pirate."})
    chat.say("hi", "more")
    assert str(model.requests[-1]).count("pirate") == 1
    chat.messages[0]["content"] = "Be brief."
    chat.say("again")
    assert "pirate" not in str(model.requests[-1]) and seen() == [*echoed("hi", "more"), "again"]


def test_retrieved_context_does_not_change_the_message(new_chat, agent, stored):
    chat = new_chat()
    chat.say("Cite these.\n<context>\nBees dance.\n</context>\n\nWhat do bees do?")
    chat.messages[0]["content"] = "What do bees do?"
    chat.say("Why?")
    assert [len(each) for each in stored(agent.id)] == [4]


@settings(max_examples=8, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(st.tuples(st.integers(0, 1), st.integers(0, 6), st.sampled_from(["hi", "yes"])), min_size=8, max_size=10)
)
def test_the_model_sees_the_clients_history_and_at_most_one_turn_goes(new_agent, ai, seen, stored, steps):
    agent_id = new_agent().id
    chats = [Chat(ai, agent_id, with_id=True), Chat(ai, agent_id)]
    for which, turn, text in steps:
        before = stored(agent_id)
        chats[which].edit(turn, text)
        assert seen() == chats[which].texts[:-1]
        after = stored(agent_id)
        cut = [old for old in before if not any(new[: len(old)] == old for new in after)]
        assert not cut or [old[:-2] for old in cut] == [chats[which].texts[:-2]]


def test_an_edit_takes_its_facts_back(ai, api, model):
    model.answer = facts.answer
    agent_id = api("POST", "/agents/", model=MODEL, profile={"facts": True})["id"]

    def known():
        api("POST", f"/agents/{agent_id}/facts/extract")
        return [(f["text"], f["valid_to"]) for f in api("GET", f"/agents/{agent_id}/facts?include_superseded=true")]

    chat = Chat(ai, agent_id)
    chat.say("My city is Oslo", "My city is Bergen")
    assert len(known()) == 2
    chat.edit(1, "Never mind")
    assert known() == [(facts.wording("city", "Oslo"), None)]


def test_an_edit_cancels_the_turn_that_it_replaces(new_chat, ai, agent, stored):
    chat = new_chat()
    chat.say("hi")
    held = [*chat.messages, {"role": "user", "content": "WAIT never"}]
    with ai.chat.completions.create(messages=held, stream=True, **chat.options) as stream:
        next(stream)
        chat.say("quick")
        assert list(stream)[-1].choices[0].finish_reason == "stop"
    assert stored(agent.id) == [echoed("hi", "quick")]


def test_an_edit_undoes_a_handoff(ai, agent, new_agent, api):
    clerk = new_agent()
    chat = Chat(ai, agent.id, with_id=True)
    chat.say("hi", "two")
    (conversation,) = api("GET", f"/conversations/?agent_id={agent.id}")
    path = f"/conversations/{conversation['id']}"
    api("POST", f"{path}/navigation", to=clerk.id)
    wait_for(lambda: api("GET", path)["active_agent_id"] == clerk.id)
    chat.edit(1, "second")
    assert api("GET", f"{path}/navigation")["active_agent_id"] == agent.id


def test_a_history_may_end_with_another_models_call(new_chat):
    chat = new_chat(tools=TOOLS)
    call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    chat.messages += [{"role": "user", "content": "Weather?"}, {"role": "assistant", "tool_calls": [call]}]
    chat.messages.append({"role": "tool", "tool_call_id": "call_1", "content": "Snow."})
    assert chat.ask().content == "done: Snow."


def test_a_sent_file_is_linked_once_and_the_chat_goes_on(ai, new_agent, http, stored):
    agent, asked = new_agent(tools=["send_file"]), 'CALL send_file {"name": "a[1].txt", "text": "Hi"}\nSAY Here.'
    chat = Chat(ai, agent.id)
    texts = [chat.say(asked).content]
    chat.say("Thanks.")
    assert stored(agent.id) == [[asked, "Here.", *echoed("Thanks.")]]
    stream = ai.chat.completions.create(model=agent.id, messages=chat.messages[:1], stream=True)
    texts.append("".join(chunk.choices[0].delta.content or "" for chunk in stream))
    response = list(ai.responses.create(model=agent.id, input=asked, stream=True))[-1].response
    for text in (*texts, response.output_text, ai.responses.retrieve(response.id).output_text):
        (url,) = re.findall(r"\[a\\\[1\\\]\.txt\]\((http.*?)\)", text)
        assert http.get(url).text == "Hi" and text.endswith("Here.")
