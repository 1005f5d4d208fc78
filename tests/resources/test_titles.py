"""Conversations' titles, and where a search says that a message is."""

from tests.support.histories import history
from tests.support.scripted_model import Step, tool_call


def say(http, conversation, text, **more):
    body = {"input": text, "streaming": False, **more}
    http.post(f"/v1/conversations/{conversation}/messages", json=body).raise_for_status()


def test_a_title_follows_the_first_message_that_is_left(http, new_agent):
    agent = new_agent().id

    def titles(**query):
        listed = http.get("/v1/conversations/", params={"agent_id": agent, "order": "asc", **query})
        return [each["title"] for each in listed.raise_for_status().json()]

    first = http.post(f"/v1/conversations/?agent_id={agent}").json()
    assert first["title"] is None
    attached = {"type": "text", "text": "git status", "attached": True}
    say(http, first["id"], [attached, {"type": "text", "text": " Plan the\n heron   survey "}])
    say(http, first["id"], "Ёж " * 50)
    forks = [http.post(f"/v1/conversations/{first['id']}/fork").json()["id"] for _ in range(2)]
    say(http, forks[1], "What about otters?")
    assert titles() == ["Plan the heron survey", "Fork of Plan the heron survey", "Fork: What about otters?"]
    assert titles(title_search="HERON") == titles()[:2]
    assert titles(title_search="fork", after=forks[0]) == titles()[2:]
    assert titles(user_id="ada") == []

    opening = next(each for each in history(http, agent) if each["message_type"] == "user_message")
    http.post("/v1/forget", json={"id": opening["id"]}).raise_for_status()
    shortened = "Ёж " * 19 + "Ёж…"
    assert titles()[:2] == [shortened, f"Fork of {shortened}"]
    for name, title in (("Birds", "Birds"), ("", shortened)):
        assert http.patch(f"/v1/conversations/{first['id']}", json={"summary": name}).json()["title"] == title


def search(http, **body):
    return http.post("/v1/messages/search", json={"search_mode": "fts", **body}).raise_for_status().json()


def test_a_hit_names_a_conversation_that_holds_it_and_the_words_that_matched(http, new_agent):
    agent = new_agent().id
    original = http.post(f"/v1/conversations/?agent_id={agent}").json()["id"]
    say(http, original, "The Hives swarmed.\nSAY Noted.")
    fork = http.post(f"/v1/conversations/{original}/fork").json()["id"]
    (hit,) = search(http, agent_id=agent, query="the hive swarming")
    assert (hit["conversation_id"], hit["matched_words"]) == (original, ["Hives", "swarmed"])
    http.delete(f"/v1/conversations/{original}").raise_for_status()
    assert [each["conversation_id"] for each in search(http, agent_id=agent, query="hive")] == [fork]


def test_an_agents_part_in_a_handed_over_conversation_is_found_for_its_audience_only(http, new_agent, model):
    desk, refunds = new_agent().id, new_agent().id
    link = {"to": refunds, "name": "to_refunds", "execute_message": ""}
    http.post(f"/v1/agents/{desk}/navigation", json=link).raise_for_status()
    replies = (({}, "The saddle is refunded."), ({"user_id": "ada"}, "Her saddle is not."))
    steps = [step for _, said in replies for step in (Step(calls=[tool_call("to_refunds", {})]), Step(text=said))]
    model.answer = lambda request: steps.pop(0)
    for named, _ in replies:
        say(http, desk, "My saddle is torn.", **named)
    assert search(http, agent_id=refunds, query="saddle") == []
    for named, said in replies:
        (hit,) = search(http, agent_id=refunds, query="saddle", include_handoffs=True, **named)
        assert (hit["content"], hit["agent_id"], hit["conversation_agent_id"]) == (said, refunds, desk)
        assert hit["conversation_is_default"]
