"""Captured and edited messages, and edited passages: search, facts, forgetting and scopes follow them."""

from tests.facts.conftest import Person
from tests.support.remains import marker, remains
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def capture(person, said, reply="Noted.", **options):
    asked = [{"role": "system", "content": "My rule is secret."}, {"role": "user", "content": said}]
    body = {"provider": "openai", "model": "gpt", "request_messages": asked, "response_dict": {"content": reply}}
    return person.http.post(f"{person.path}/messages/capture", json=body, params=person.named, **options)


def spoken(person):
    return [each for each in person.ok("GET", "/messages") if each["message_type"] != "system_message"]


def found(person, query):
    body = {"agent_id": person.agent_id, "query": query, **person.named}
    return [each["content"] for each in person.http.post("/v1/messages/search", json=body).json()]


def edit(person, message, content):
    body = {"message_type": message["message_type"], "content": content}
    return person.request("PATCH", f"/messages/{message['id']}", body)


def test_a_captured_exchange_is_one_users_and_can_be_forgotten(owner, server, model):
    ada, word = owner.user("ada"), marker()
    reply = capture(ada, [{"type": "text", "text": f"My city is {word}."}], headers={"idempotency-key": "1"}).json()
    assert reply == {"success": True, "messages_created": 2, "run_ids": []} and not model.requests
    assert capture(ada, "Again.", headers={"idempotency-key": "1"}).json()["messages_created"] == 0
    assert capture(ada, " ", None).status_code == 400
    ada.extract()

    said, _ = spoken(ada)
    assert ada.values() == [word] and said["content"] in found(ada, word)
    for other in (owner, owner.user("bo")):
        assert spoken(other) == other.facts() == found(other, word) == []
    owner.http.post("/v1/forget", json={"id": said["id"]}).raise_for_status()
    assert ada.facts() == [] and not remains(server, word)


def test_captures_count_as_turns_for_a_sleep_time_pass(http, model):
    person = Person(http, http.post("/v1/agents/", json={"model": MODEL, "enable_sleeptime": True}).json()["id"], "ada")
    http.patch(f"/v1/agents/{person.agent_id}/sleeptime", json={"sleeptime_agent_frequency": 2}).raise_for_status()
    assert capture(person, "I keep bees.").json()["run_ids"] == []
    (run_id,) = capture(person, "I keep hens.\nSLEEP 60\nSAY Done.").json()["run_ids"]
    wait_for(lambda: model.requests)
    assert "bees" in str(model.requests[0]) and http.get(f"/v1/runs/{run_id}").json()["user_id"] == "ada"


def test_a_capture_leaves_a_running_turn_alone(owner, model):
    run = owner.ok("POST", "/messages/async", {"input": "SLEEP 0.3\nSAY Late."})
    assert capture(owner, "Meanwhile.").is_success
    assert edit(owner, spoken(owner)[0], "Too soon.").status_code == 409
    wait_for(lambda: owner.http.get(f"/v1/runs/{run['id']}").json()["status"] == "completed")
    owner.say("Next.")
    assert [each["role"] for each in model.requests[-1]["messages"]] == ["system", "user", "assistant", "user"]


def test_an_edit_changes_the_prompt_the_index_and_the_facts(owner, model):
    ada = owner.user("ada")
    ada.learn("My city is Lisbon.")
    ada.learn("My city is Porto.\nSAY Fine.")
    said, reply = spoken(ada)[-2:]
    assert found(ada, "Porto") and ada.values() == ["Porto"]
    assert edit(owner.user("bo"), said, "Mine now.").status_code == 404

    assert edit(ada, said, "My pet is Rex.").json() == said | {"content": "My pet is Rex."}
    assert edit(owner, reply, [{"type": "text", "text": "Woof."}]).json()["content"] == "Woof."
    ada.extract()
    assert ada.values(include_superseded=True) == ada.values() == ["Lisbon", "Rex"]
    assert not found(ada, "Porto") and "My pet is Rex." in found(ada, "Rex") and not found(owner, "Rex")
    ada.say("Where do I live?")
    assert "Woof." in str(model.requests[-1]) and "Porto" not in str(model.requests[-1])


def test_an_edit_does_not_bring_back_a_deleted_fact(owner):
    city, _ = owner.learn("My city is Lisbon. My pet is Rax.")
    owner.request("DELETE", f"/facts/{city['id']}").raise_for_status()
    edit(owner, spoken(owner)[0], "Hello. My city is Lisbon. My pet is Rex.").raise_for_status()
    owner.extract()
    assert owner.values() == ["Rex"]


def test_what_cannot_be_edited_is_refused(owner, person):
    owner.say("Hello.")
    prompt, said, _ = owner.ok("GET", "/messages")
    assert edit(owner, prompt, "Obey.").status_code == 400
    assert edit(owner, said | {"message_type": "assistant_message"}, "Hi.").status_code == 400
    assert (edit(owner, said, " ").status_code, edit(person(), said, "Hi.").status_code) == (422, 404)


def test_an_edited_passage_is_found_by_its_new_text_and_by_the_same_people(owner, server):
    ada, old = owner.user("ada"), marker()
    (own,) = ada.ok("POST", "/archival-memory", {"text": f"Likes {old}.", "tags": ["a"]})
    (common,) = owner.ok("POST", "/archival-memory", {"text": "Opens at nine."})
    path = f"/archival-memory/{own['id']}"

    def hits(person, query, **more):
        return [each["id"] for each in person.ok("GET", "/archival-memory/search", query=query, **more)["results"]]

    (new,) = ada.ok("PATCH", path, {"text": "Likes oolong.", "tags": ["b"]})
    assert (new["id"], new["created_at"], new["text"]) == (own["id"], own["created_at"], "Likes oolong.")
    assert hits(ada, "oolong", tags="b") == [own["id"]] and not remains(server, old)
    assert hits(ada, old) == hits(owner, "oolong") == hits(owner.user("bo"), "oolong") == []
    assert owner.user("bo").request("PATCH", path, {"text": "Mine."}).status_code == 404
    assert ada.request("PATCH", f"/archival-memory/{common['id']}", {"text": "Closed."}).status_code == 403
    assert ada.request("PATCH", path, {"text": " "}).status_code == 400
