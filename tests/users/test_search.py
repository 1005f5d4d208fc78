"""Search, recall, passages, files and forgetting stay within one scope."""

import json

import pytest

from tests.support.postgres import fresh_url
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

TOOLS = ["conversation_search", "archival_memory_insert", "archival_memory_search", "memory_insert", "memory"]
SECRET = "My locker code is zugzwang and nobody knows it"


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory, model_server):
    home = tmp_path_factory.mktemp("home")
    db = fresh_url() if request.param == "postgres" else home / "scrubjay.db"
    with Server(home, model_server.url, config="[search]\nlocal_embedder = false\n", db=db) as server:
        yield server


@pytest.fixture
def make(api):
    blocks = [{"label": "human", "value": ""}, {"label": "persona", "value": "I am Jay."}]
    return lambda **fields: api("POST", "/agents/", model=MODEL, tools=TOOLS, memory_blocks=blocks, **fields)["id"]


@pytest.fixture
def say(api, model):
    """Writes to an agent or a conversation, and returns the results of the turn's tools."""

    def say(to, user, text):
        model.reset()
        path = f"/conversations/{to}/messages" if to.startswith("conv-") else f"/agents/{to}/messages"
        reply = api("POST", path, input=text, streaming=False, **({"user_id": user} if user else {}))
        return " ".join(each.get("tool_return") or "" for each in reply["messages"])

    return say


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}\nSAY ok"


def save(text):
    return call("archival_memory_insert", content=text)


PAST, SAVED = call("conversation_search", query="locker", limit=20), call("archival_memory_search", query="locker")


def traces(api, agent):
    """What the model was sent in each of the agent's steps, oldest first."""
    steps = api("GET", f"/steps/?agent_id={agent}&order=asc")
    return [json.dumps(api("GET", f"/steps/{step['id']}/trace")) for step in steps]


@pytest.mark.parametrize("teller", [None, "ada"])
def test_only_the_teller_finds_a_message_or_a_saved_passage(api, make, say, model, teller):
    agent = make()
    api("POST", f"/agents/{agent}/archival-memory", text="A locker costs two coins.")
    say(agent, teller, SECRET)
    say(agent, teller, save("The locker is number xebec."))
    for user in (None, "ada", "bo"):
        assert ("zugzwang" in say(agent, user, PAST)) == (user == teller)
        found = say(agent, user, SAVED)
        assert "two coins" in found and ("xebec" in found) == (user == teller)
    name = api("GET", f"/agents/{agent}")["name"]
    assert len([each for each in api("GET", "/archives/") if name in each["name"]]) == 1


def test_recall_brings_back_only_the_scopes_own(api, make, say, model):
    agent = make(profile={"recall": 5})
    api("POST", f"/agents/{agent}/archival-memory", text="A locker costs two coins.")
    for user, word in ((None, "quince"), ("ada", "zugzwang"), ("bo", "xebec")):
        say(agent, user, f"My locker is {word}.")
        say(agent, user, save(f"The locker key is under the {word}pot."))
    say(api("POST", f"/conversations/?agent_id={agent}", user_id="ada")["id"], None, "Where is my locker?")
    sent = json.dumps(model.requests)
    assert "is zugzwang." in sent and "zugzwangpot" in sent and "two coins" in sent
    assert "quince" not in sent and "xebec" not in sent


def test_a_specialist_works_in_each_customers_scope(api, make, say):
    expert, first, second = make(), make(), make()
    api("POST", f"/agents/{expert}/archival-memory", text="A locker costs two coins.")
    say(expert, None, save("My own locker is quince."))
    for desk in (first, second):
        api("POST", f"/agents/{desk}/navigation", to=expert, name="pass_on", execute_message="SAY Here I am.")
        say(desk, None, call("pass_on"))
    say(first, None, SECRET)
    say(first, None, save("The locker is number xebec."))

    assert "zugzwang" not in say(second, None, PAST) + say(expert, None, PAST)
    found = say(second, None, SAVED)
    assert "two coins" in found and "xebec" not in found and "quince" not in found
    assert "xebec" not in say(expert, None, SAVED)
    own = api("POST", f"/conversations/?agent_id={first}", summary="With the first agent again")["id"]
    for conversation in (first, own):
        assert "zugzwang" in say(conversation, None, PAST) and "xebec" in say(conversation, None, SAVED)


def test_an_isolated_conversation_reads_its_base_and_keeps_its_own(api, make, say):
    agent = make()
    apart = api("POST", f"/conversations/?agent_id={agent}", isolated_block_labels=["human"])["id"]
    for to, word in ((agent, "quince"), (apart, "zugzwang")):
        say(to, None, f"My locker is {word}.")
        say(to, None, save(f"The locker is {word}."))
    for search in (PAST, SAVED):
        inside, outside = say(apart, None, search), say(agent, None, search)
        assert "quince" in inside and "zugzwang" in inside
        assert "quince" in outside and "zugzwang" not in outside
    matches = api("POST", "/forget/search", agent_id=agent, query="zugzwang")
    assert {"user", "passage"} <= {each["kind"] for each in matches}


def test_private_passages_never_merge_with_the_knowledge_base(api, http, make, say):
    agent = make()
    api("POST", f"/agents/{agent}/archival-memory", text="The locker is red.")
    say(agent, None, save("The locker is red."))
    passages = api("GET", f"/agents/{agent}/archival-memory")
    archive = f"/archives/{passages[0]['archive_id']}"
    assert api("GET", f"{archive}/duplicates") == api("GET", f"{archive}/duplicates?exact=true") == []
    refused = http.post(f"/v1{archive}/passages/merge", json={"passage_ids": [each["id"] for each in passages]})
    assert refused.status_code == 400 and "knowledge base" in refused.text

    say(agent, None, save("The locker is xebec."))
    say(agent, None, save("The locker is xebec."))
    [twins] = api("GET", f"{archive}/duplicates?exact=true")
    kept = api("POST", f"{archive}/passages/merge", passage_ids=[each["id"] for each in twins], text="Locker: xebec.")
    assert "xebec" not in say(agent, "ada", SAVED)
    api("POST", f"{archive}/passages/{kept['id']}/unmerge")
    assert "xebec" not in say(agent, "ada", SAVED) and "xebec" in say(agent, None, SAVED)


def test_vectors_keep_to_the_scope_and_follow_the_agents_model(api, make, say, model):
    agent = make()
    say(agent, None, save("The locker is quince."))
    say(agent, "ada", save("The locker is xebec."))
    api("POST", f"/agents/{agent}/archival-memory", text="A locker costs two coins.")
    say(agent, "ada", "I row on Sundays.")
    say(agent, "ada", PAST)
    api("PATCH", f"/agents/{agent}", embedding="openai/text-embedding-3-small")
    wait_for(lambda: "I row on Sundays." in str(list(model.embedding_requests)))
    unrelated = call("archival_memory_search", query="is the a cupboard")  # only the vectors heed its small words
    wait_for(lambda: all(word in say(agent, "ada", unrelated) for word in ("xebec", "two coins")))
    assert "quince" not in say(agent, "ada", unrelated) and "quince" in say(agent, None, unrelated)


def test_open_files_shows_nothing_to_other_scopes(api, http, make, say, model):
    agent, folder = make(), api("POST", "/folders/", name="manual")["id"]
    api("PATCH", f"/agents/{agent}/folders/attach/{folder}")
    for name in ("quince", "xebec"):
        http.post(f"/v1/folders/{folder}/upload", files={"file": (f"{name}.txt", f"All about {name}s.")})
    wait_for(lambda: {f["processing_status"] for f in api("GET", f"/folders/{folder}/files")} == {"completed"})
    say(agent, None, call("open_files", file_requests=[{"file_name": "quince.txt"}], close_all_others=True))

    assert "All about xebecs." in say(agent, "ada", call("open_files", file_requests=[{"file_name": "xebec.txt"}]))
    assert "All about" not in model.requests[-1]["messages"][0]["content"]
    say(agent, None, "Hello")
    assert "All about quinces." in json.dumps(model.requests) and "xebecs" not in json.dumps(model.requests)
    api("DELETE", f"/folders/{folder}")


@pytest.mark.parametrize(("forgetter", "other"), [("ada", "bo"), ("ada", None), (None, "ada")])
def test_forgetting_leaves_the_same_words_of_another_scope(api, make, say, model, forgetter, other):
    agent = make()
    script = [call("memory_insert", label="human", new_string=SECRET).removesuffix("SAY ok"), save(SECRET)]
    for user in (forgetter, other):
        say(agent, user, "".join(script))
        say(agent, user, SAVED)
    before = len(traces(api, agent))
    for user in (forgetter, other):  # a new conversation has the block's value in its system message
        say(api("POST", f"/conversations/?agent_id={agent}", user_id=user)["id"], None, "Hello")
    whose = f"&user_id={forgetter}" if forgetter else ""
    listed = api("GET", f"/conversations/default/messages?agent_id={agent}{whose}")
    [told] = [each for each in listed if each["message_type"] == "user_message" and SECRET in str(each["content"])]

    done = api("POST", "/forget", id=told["id"])
    assert len(done["redacted_block_ids"]) == len(done["erased_passage_ids"]) == 1
    assert done["passages"] == done["quoting_message_ids"] == []
    for search in (PAST, SAVED):
        say(agent, forgetter, search)
        assert "zugzwang" not in json.dumps(model.requests)
        assert "zugzwang" in say(agent, other, search)
        assert "[forgotten]" not in json.dumps(model.requests)
    assert (
        SECRET in api("GET", f"/agents/{agent}/core-memory/blocks/human{f'?user_id={other}' if other else ''}")["value"]
    )
    mine, theirs = traces(api, agent)[before : before + 2]
    assert "zugzwang" not in mine and SECRET in theirs


def test_forgetting_what_all_could_read_reaches_every_scope(api, make, say, model):
    agent = make()
    [passage] = api("POST", f"/agents/{agent}/archival-memory", text="Every locker opens with the word xebec.")
    say(agent, None, call("memory_insert", label="persona", new_string=SECRET))
    assert "xebec" in say(agent, "ada", SAVED) and "zugzwang" in json.dumps(model.requests)

    api("POST", "/forget", id=passage["id"])
    matches = api("POST", "/forget/search", agent_id=agent, query="zugzwang")
    api("POST", "/forget/matches", ids=[each["id"] for each in matches], query="zugzwang")
    say(agent, "ada", "Hello")
    left = json.dumps(model.requests) + str(traces(api, agent))
    assert "xebec" not in left and "zugzwang" not in left


def test_the_owners_deleted_value_masks_nothing_of_a_users(api, make, say, model):
    agent = make()
    block = api("PATCH", f"/agents/{agent}/core-memory/blocks/human", value=SECRET)
    for user in (None, "ada"):
        say(agent, user, f"SAY {SECRET}")
    api("DELETE", f"/blocks/{block['id']}")
    for user, reply in ((None, "[removed]"), ("ada", SECRET)):
        say(agent, user, "Hello")
        assert [each["content"] for each in model.requests[0]["messages"] if each["role"] == "assistant"] == [reply]


def test_a_search_hides_what_was_removed_from_a_specialists_block(api, make, say):
    expert, desk = make(), make()
    api("PATCH", f"/agents/{expert}/core-memory/blocks/persona", value=SECRET)
    api("POST", f"/agents/{desk}/navigation", to=expert, name="pass_on", execute_message=f"SAY {SECRET}")
    say(desk, "ada", call("pass_on"))
    own = api("POST", f"/conversations/?agent_id={desk}", user_id="ada")["id"]
    replies = call("conversation_search", roles=["assistant"])
    assert SECRET in say(own, None, replies)
    api("PATCH", f"/agents/{expert}/core-memory/blocks/persona", value="I am Jay.")
    assert "zugzwang" not in say(own, None, replies)


def test_deleting_a_users_block_leaves_the_traces_of_another_with_the_same(api, make, say):
    agent, users = make(), ("ada", "bo")
    for user in users:
        say(agent, user, call("memory", command="create", path="plans", description="Plans", file_text=SECRET))
    for user in users:
        say(api("POST", f"/conversations/?agent_id={agent}", user_id=user)["id"], None, "Hello")
    block = api("GET", f"/agents/{agent}/core-memory/blocks/plans?user_id=ada")
    api("DELETE", f"/blocks/{block['id']}")
    assert [SECRET in each for each in traces(api, agent)[-2:]] == [False, True]
