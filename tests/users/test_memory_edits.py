"""What an editor of memory needs from the API: the right scope, no lost updates, and true figures."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support import facts as fake
from tests.support.remains import marker
from tests.users.test_api import ok, refused
from tests.users.test_operator import HUMAN, token_for


@pytest.mark.parametrize("named", [{}, {"user_id": "ada"}])
def test_a_specialists_blocks_are_reached_in_the_scope_of_the_agent_that_handed_over(http, new_agent, named):
    triage, specialist = new_agent(memory_blocks=[]).id, new_agent(memory_blocks=HUMAN).id
    listed, within = f"/v1/agents/{specialist}/core-memory/blocks", named | {"scope_agent_id": triage}
    [block] = ok(http.get(listed, params=within))
    address, query = f"/v1/blocks/{block['id']}", within | {"agent_id": specialist}
    ok(http.patch(address, params=query, json={"value": "Torn saddle.", "version": 0}))

    assert ok(http.get(address, params=query))["value"] == "Torn saddle."
    assert [each["value"] for each in ok(http.get("/v1/blocks/", params=within))] == ["Torn saddle."]
    assert [each["value"] for each in ok(http.get(listed, params=named))] == [""]
    refused(http.patch(address, params=query, json={"value": "Late.", "version": 0}), 409, "has changed")
    refused(http.get(listed, params={"scope_agent_id": "agent-none"}), 404, "not found")
    token = token_for(http, specialist, "read_agent")
    refused(http.get(listed, params={"scope_agent_id": triage}, headers=token), 403, "scope_agent_id")
    ok(http.patch(f"{listed}/detach/{block['source_id']}"))
    refused(http.patch(address, params=query, json={"value": "Late."}), 404, "not found")


def test_a_write_that_names_what_it_read_overwrites_nothing_newer(http, new_agent, model):
    model.answer = fake.answer
    agent = new_agent(memory_blocks=HUMAN, extra_body={"profile": {"facts": True}})
    own, block = f"/v1/agents/{agent.id}", f"/v1/blocks/{agent.blocks[0].id}"
    ok(http.patch(block, json={"value": "Two."}))
    refused(http.post(f"{block}/versions/1/restore?current_version=1"), 409, "has changed")
    assert ok(http.post(f"{block}/versions/1/restore?current_version=2"))["value"] == ""

    [passage] = ok(http.post(f"{own}/archival-memory?audience=owner", json={"text": "One."}))
    [public] = ok(http.post(f"{own}/archival-memory", json={"text": "For all."}))
    assert (passage["private"], public["private"]) == (True, False)
    ok(http.post(f"{own}/messages", json={"input": "My city is Lisbon."}))
    ok(http.post(f"{own}/facts/extract"))
    [fact] = ok(http.get(f"{own}/facts"))
    for kind, record in (("archival-memory", passage), ("facts", fact)):
        address = f"{own}/{kind}/{record['id']}"
        assert "Two." in str(ok(http.patch(address, json={"text": "Two.", "expected_text": record["text"]})))
        refused(http.patch(address, json={"text": "Late.", "expected_text": record["text"]}), 409, "has changed")

    ahead = datetime.now(UTC) + timedelta(minutes=2)  # a client's clock
    closed = ok(http.patch(address, json={"valid_to": ahead.isoformat()}))
    assert datetime.fromisoformat(closed["valid_to"]) <= datetime.now(UTC)


def test_users_are_found_by_id_or_name_and_name_their_agents(http, new_agent):
    word, agent = marker(), new_agent()
    new_agent()
    ok(http.post(f"/v1/agents/{agent.id}/messages", json={"input": "Hi", "user_id": f"{word}-1"}))
    other = ok(http.patch(f"/v1/users/{marker()}", json={"name": f"Éva {word}"}))["id"]

    def found(search, **page):
        return [user["id"] for user in ok(http.get("/v1/users/", params={"search": search, **page}))]

    assert found(word.upper()) == [other, f"{word}-1"]
    assert (found(f"éva {word}"), found(word, after=other), found(f"{word}%")) == ([other], [f"{word}-1"], [])
    assert ok(http.get(f"/v1/users/{word}-1"))["agents"] == [{"id": agent.id, "name": agent.name}]
    assert ok(http.get(f"/v1/users/{other}"))["agents"] == []


def test_block_edits_and_recall_are_not_counted_as_messages(http, new_agent, model):
    model.answer = fake.answer
    own = f"/v1/agents/{new_agent(memory_blocks=HUMAN, extra_body={'profile': {'facts': True}}).id}"

    def figures():
        context = ok(http.get(f"{own}/context"))
        return {name.removeprefix("num_tokens_"): n for name, n in context.items() if name.startswith("num_tokens_")}

    def growth(action):
        before = figures()
        ok(action())
        return {name: now - before[name] for name, now in figures().items() if now != before[name]}

    def say(text):
        return http.post(f"{own}/messages", json={"input": text})

    ok(say("My city is Lisbon."))
    by_hand = growth(lambda: http.patch(f"{own}/core-memory/blocks/human", json={"value": "bees " * 800}))
    assert by_hand.keys() == {"core_memory"} and by_hand["core_memory"] > 800
    assert growth(lambda: say("Hi."))["messages"] < 100  # the note is in the log now
    by_tool = growth(lambda: say('CALL memory_insert {"label": "human", "new_string": "Tea."}\nSAY Noted.'))
    assert by_tool["core_memory"] > 40 and by_tool["messages"] < 100
    ok(http.post(f"{own}/facts/extract"))
    ok(http.patch(f"{own}/reset-messages", json={}))
    ok(say("Where do I live?"))
    context = ok(http.get(f"{own}/context"))
    assert "Lisbon" in context["external_memory_summary"] and context["num_tokens_external_memory_summary"] > 10
