"""Facts over HTTP: what is extracted, and how it is listed, corrected, deleted, forgotten and carried."""

import json

import pytest

from tests.facts.conftest import Person
from tests.support import facts as fake
from tests.support.remains import marker, remains
from tests.support.scripted_model import Step
from tests.support.server import MODEL


def test_a_fact_has_its_source_and_a_repeat_adds_nothing(owner, model):
    [fact] = owner.learn("Hello. My city is Lisbon.", "My city is Lisbon.")
    [source] = owner.http.get(f"/v1/messages/{fact['message_id']}").json()

    assert (fact["text"], fact["topic"], fact["quote"]) == ("The user's city is Lisbon.", "home", "My city is Lisbon")
    assert source["content"] == "Hello. My city is Lisbon."
    assert (fact["valid_from"][:19], fact["valid_to"]) == (source["date"][:19], None)
    assert owner.learn("My city is Lisbon.") == [fact]
    model.bodies.clear()
    assert owner.extract()["messages"] == 0 and not model.requests


def test_a_new_fact_closes_only_what_it_makes_untrue(owner):
    owner.learn("My city is Lisbon.", "My allergy is nuts.")
    owner.learn("My city is Porto.", "My allergy is pollen.")
    lisbon, _, porto, _ = owner.facts(include_superseded=True)

    assert owner.values() == ["nuts", "Porto", "pollen"]
    assert (lisbon["valid_to"], lisbon["replaced_by"]) == (porto["valid_from"], porto["id"])
    owner.learn("My city is Faro.", "My city is Porto.")
    assert owner.values() == ["nuts", "pollen", "Porto"]


def test_only_what_a_person_typed_is_read(owner, model):
    attached = [{"type": "text", "text": "My pet is Rex."}, {"type": "text", "text": "My a is b.", "attached": True}]
    messages = [{"role": "system", "content": "My c is d."}, {"role": "user", "content": attached}]
    owner.ok("POST", "/messages", {"messages": messages})
    job = {"name": marker(), "agent": owner.agent_id, "message": "My e is f.", "every": "7d", "session": "main"}
    job = owner.http.post("/v1/schedules", json=job).raise_for_status().json()
    owner.http.post(f"/v1/schedules/{job['id']}/run").raise_for_status()
    owner.say("Look:\n> My g is h.")
    owner.extract(history=True)

    assert "My e is f." in str(model.requests)
    assert owner.values() == ["Rex"]


def test_facts_are_off_for_an_agent_of_lettas_api(http, new_agent, model):
    plain = Person(http, new_agent().id)
    assert plain.learn("My city is Lisbon.") == [] and not fake.fact_calls(model)
    refused = plain.request("POST", "/facts/extract", {"history": True})
    assert refused.status_code == 400 and "Facts are off" in refused.text

    plain.ok("PATCH", "", {"profile": {"facts": True}})
    assert plain.extract(history=True)["facts"] == 1


def test_another_model_can_extract_and_sees_no_secret(person, model):
    owner = person(facts_model="openai/gpt-4.1")
    owner.ok("PATCH", "", {"secrets": {"API_TOKEN": (secret := marker())}})
    owner.learn(f"My city is Lisbon. The token: {secret}")
    calls = list(filter(fake.is_about_facts, model.requests))

    assert {call["model"] for call in calls} == {"gpt-4.1"} and secret not in str(calls)
    assert owner.request("PATCH", "", {"profile": {"facts_model": "/"}}).status_code == 422


def test_each_user_and_isolated_conversation_has_its_own(owner, http):
    ada, bob = owner.user("ada"), owner.user("bob")
    ada.say("My city is Lisbon.")
    bob.say("My city is Porto.")
    assert ada.extract()["messages"] == 1 and bob.facts() == []
    assert owner.extract()["messages"] == 1
    assert (owner.values(), ada.values(), bob.values()) == ([], ["Lisbon"], ["Porto"])

    block = http.post("/v1/blocks/", json={"label": "human", "value": ""}).json()
    owner.ok("PATCH", f"/core-memory/blocks/attach/{block['id']}")
    body = {"isolated_block_labels": ["human"], "user_id": "ada"}
    apart = http.post("/v1/conversations/", params={"agent_id": owner.agent_id}, json=body).json()
    http.post(f"/v1/conversations/{apart['id']}/messages", json={"input": "My city is Faro."}).raise_for_status()
    ada.extract()
    assert ada.values() == ["Lisbon", "Faro"]  # the one didn't close the other


def test_a_users_token_reaches_only_their_facts(owner, http):
    [own], [other] = owner.user("ada").learn("My city is Lisbon."), owner.user("bob").learn("My city is Porto.")

    def holder(*access):
        policy = [{"id": owner.agent_id, "type": "agent", "access": access}]
        body = {"hostname": "https://a.test", "policy": policy, "user_id": "ada"}
        headers = {"authorization": f"Bearer {http.post('/v1/client-side-access-tokens', json=body).json()['token']}"}
        return lambda method, path, body=None: http.request(
            method, f"{owner.path}/facts{path}", json=body, headers=headers
        )

    reader, writer = holder("read_agent"), holder("write_agent")
    assert reader("GET", "").json() == [own]
    assert reader("DELETE", f"/{own['id']}").status_code == writer("POST", "/extract").status_code == 403
    assert reader("GET", f"/{other['id']}").status_code == writer("DELETE", f"/{other['id']}").status_code == 404
    assert (
        writer("PATCH", f"/{own['id']}", {"text": "Lives in Faro.", "core": False}).json()["text"] == "Lives in Faro."
    )
    assert writer("DELETE", f"/{own['id']}").is_success


def test_a_deleted_fact_comes_back_only_if_it_is_said_again(owner, server):
    [fact] = owner.learn(f"My city is {(city := marker())}.")
    owner.say(f"My city is {city}.")
    owner.import_chat(("2020-01-01", f"My city is {city}."))
    owner.ok("DELETE", f"/facts/{fact['id']}")
    owner.extract(history=True)

    assert owner.facts(include_superseded=True) == [] and not remains(server, fact["text"])
    assert owner.request("GET", f"/facts/{fact['id']}").status_code == 404
    assert len(owner.learn(f"My city is {city}.")) == 1


def test_a_correction_outlasts_earlier_messages(owner):
    [fact] = owner.learn("My city is Lisbon.")
    owner.say("My city is Lisbon.", "My city is Faro.")
    corrected = owner.ok("PATCH", f"/facts/{fact['id']}", {"text": fake.wording("city", "Porto")})
    owner.extract()

    assert corrected["corrected_at"] and owner.facts() == [corrected]
    owner.learn("My city is Braga.")
    assert owner.values() == ["Braga"]
    owner.ok("PATCH", f"/facts/{fact['id']}", {"valid_to": None})
    assert owner.values() == ["Porto", "Braga"]


def test_a_bad_correction_is_refused(owner, person):
    [fact] = owner.learn("My city is Lisbon.")
    times = [{"valid_to": f"{year}-01-01T00:00:00Z"} for year in ("0001", "1999", "9999")]
    for body in ({}, {"text": " "}, {"text": "x" * 1001}, {"text": None}, {"topic": ""}, *times):
        assert owner.request("PATCH", f"/facts/{fact['id']}", body).status_code in (400, 422), body
    assert person().request("DELETE", f"/facts/{fact['id']}").status_code == 404
    assert owner.facts() == [fact]


@pytest.mark.parametrize("what", ["message", "search", "conversation", "user", "agent"])
def test_facts_go_with_what_they_came_from(owner, http, server, what):
    ada = owner.user(user_id := marker())
    made = http.post("/v1/conversations/", params={"agent_id": owner.agent_id}, json=ada.named).json()
    said = f"My city is {(city := marker())}.\nSAY Noted."
    http.post(f"/v1/conversations/{made['id']}/messages", json={"input": said}).raise_for_status()
    [fact] = ada.learn()
    assert http.get(f"/v1/users/{user_id}/export").json()["facts"] == [fact | {"agent_id": owner.agent_id}]

    if what == "message":
        assert http.post("/v1/forget", json={"id": fact["message_id"]}).json()["erased_fact_ids"] == [fact["id"]]
    elif what == "search":
        found = http.post("/v1/forget/search", json={"agent_id": owner.agent_id, "query": city, **ada.named}).json()
        assert [match["kind"] for match in found] == ["user", "fact"]
        http.post("/v1/forget/matches", json={"ids": [m["id"] for m in found], "query": city}).raise_for_status()
    else:
        id = {"conversation": made["id"], "user": user_id, "agent": owner.agent_id}[what]
        http.delete(f"/v1/{what}s/{id}").raise_for_status()
    assert not remains(server, city)


def test_forgetting_a_fact_erases_its_copies_and_names_its_message(owner, http, server, model):
    [fact] = owner.learn(f"My city is {marker()}.")
    model.answer = lambda request: Step(text=f"I know this: {fact['text']}")
    owner.say("Where do I live?")
    done = http.post("/v1/forget", json={"id": fact["id"]}).json()

    assert done["quoting_message_ids"] == [fact["message_id"]]
    assert owner.facts() == [] and not remains(server, fact["text"])


def test_a_message_forgotten_while_it_is_read_yields_nothing(owner, http, model, server):
    owner.say(f"My city is {(city := marker())}.\nSAY Noted.", "My pet is Rex.")
    first = next(m["id"] for m in owner.ok("GET", "/messages", order="asc") if city in str(m.get("content")))

    def forget_first(request):
        model.answer = fake.answer
        http.post("/v1/forget", json={"id": first}).raise_for_status()
        return fake.answer(request)

    model.answer = forget_first
    owner.extract()
    assert owner.values() == ["Rex"] and not remains(server, city)


def test_a_history_is_read_on_request_and_closes_nothing_newer(owner, model):
    owner.learn("My city is Porto.")
    owner.import_chat(("2019-05-01", "My city is Lisbon."), *(("2019-06-01", f"Note {n}.") for n in range(11)))
    assert owner.extract()["messages"] == owner.ok("GET", "/facts/estimate")["messages"] == 0

    model.bodies.clear()
    estimate = owner.ok("GET", "/facts/estimate", history=True)
    assert (estimate["messages"], estimate["calls"], estimate["model"], model.requests) == (12, 4, MODEL, [])
    assert owner.extract(history=True)["messages"] == 12 and len(model.requests) <= estimate["calls"]
    lisbon, porto = owner.facts(include_superseded=True)
    assert (lisbon["valid_from"][:10], lisbon["valid_to"], porto["valid_to"]) == (
        "2019-05-01",
        porto["valid_from"],
        None,
    )
    assert owner.ok("GET", "/facts/estimate", history=True)["messages"] == 0


def test_extraction_is_priced_and_counted_in_usage(person, http):
    owner = person(facts_model="openai/gpt-4.1")
    owner.say("My city is Lisbon.")
    estimate, done = owner.ok("GET", "/facts/estimate"), owner.extract()
    usage = http.get("/v1/usage", params={"group_by": "model", "agent_id": owner.agent_id}).json()
    [row] = [row for row in usage if row["model"] == "openai/gpt-4.1"]

    assert row["calls"] == 1 and row["cost_usd"] == pytest.approx(done["usage"]["cost_usd"])
    assert 0 < row["cost_usd"] < estimate["cost_usd"] < 0.1


def test_a_long_message_is_read_in_pieces(owner, model):
    filler = "It rained all day. " * 500
    owner.learn(f"My city is Lisbon. {filler} My pet is Rex.\n\nBegin forwarded message:\n{filler} My car is red.")
    assert owner.values() == ["Lisbon", "Rex"] and max(map(len, fake.fact_calls(model))) < 8200


def test_a_message_that_the_model_fails_on_holds_up_no_other(owner, model):
    def choke(request):
        poisoned = fake.is_about_facts(request) and "poison" in request["messages"][-1]["content"]
        return Step(text="No.") if poisoned else fake.answer(request)

    model.answer = choke
    owner.say("My city is Lisbon.", "My drink is poison.", "My pet is Rex.", "My car is red.")
    done = owner.extract()
    assert (done["messages"], done["failed"], owner.values()) == (3, 1, ["Lisbon", "Rex", "red"])
    assert "not JSON" in done["error"]

    model.answer = fake.answer
    assert owner.extract()["facts"] == 1


def test_turns_go_on_while_the_model_for_facts_is_down(owner, model):
    model.answer = lambda request: Step(fail=401) if fake.is_about_facts(request) else None
    owner.say("My city is Lisbon.")
    assert "Scripted failure" in owner.request("POST", "/facts/extract").text
    model.answer = fake.answer
    owner.learn("My pet is Rex.")
    assert owner.values() == ["Lisbon", "Rex"]


@pytest.mark.parametrize("scrubbed", [False, True])
def test_an_agent_file_carries_facts(owner, http, scrubbed):
    *_, pet = owner.learn("My city is Lisbon.", "My city is Porto.", "My pet is Rex.")
    owner.user("ada").learn("My city is Faro.")
    owner.say("My pet is Rex.", "My car is red.")
    owner.ok("DELETE", f"/facts/{pet['id']}")
    file = owner.request("GET", "/export", scrub_messages=scrubbed).content
    [id] = http.post("/v1/agents/import", files={"file": ("a.af", file)}).raise_for_status().json()["agent_ids"]
    copy = Person(http, id)
    lisbon, porto = copy.facts(include_superseded=True)

    assert (copy.values(), copy.user("ada").values(), lisbon["replaced_by"]) == (["Porto"], ["Faro"], porto["id"])
    if scrubbed:
        assert b"My city" not in file and porto["message_id"] is None
    else:
        assert porto["quote"] in json.dumps(http.get(f"/v1/messages/{porto['message_id']}").json())
        assert copy.extract(history=True)["messages"] == 2 and copy.values() == ["Porto", "red"]


def test_the_commands(owner, server):
    def run(*args):
        done = server.run("facts", args[0], owner.agent_id, *args[1:], "--user", "ada", input="")
        return done.stdout + done.stderr

    (ada := owner.user("ada")).import_chat(("2020-01-01", "My city is Lisbon."), ("2021-01-01", "My city is Porto."))
    asked = run("extract", "--history")
    assert f"up to 2 calls of {MODEL}" in asked and "--yes" in asked and ada.facts() == []
    assert "New facts: 2" in run("extract", "--history", "--yes")
    lisbon, porto = ada.facts(include_superseded=True)
    run("correct", porto["id"], "Lives in Faro.")
    assert {"Lisbon.", "Faro."} <= {*run("list", "--all").split()}
    run("delete", lisbon["id"])
    assert [fact["text"] for fact in ada.facts(include_superseded=True)] == ["Lives in Faro."]
