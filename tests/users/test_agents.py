"""Sleep-time passes, child runs, handoffs and deletion keep each scope to itself."""

import json

import pytest

from scrubjay.domain.runs import ContextRequest, Sender
from tests.support.remains import marker, remains, tables_with
from tests.support.rows import all_rows
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

ASK, TASK, TELL = "send_message_to_agent_and_wait_for_reply", "delegate_task", "send_message_to_agent_async"
SEARCHES = ("conversation_search", "archival_memory_search")


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}"


def remember(text):
    return call("memory_insert", label="human", new_string=text)


def reach(tool, target, text):
    return call(tool, agent=target, task=text) if tool == TASK else call(tool, other_agent_id=target, message=text)


class Desk:
    def __init__(self, server, model):
        self.server, self.model = server, model

    def api(self, method, path, **body):
        response = self.server.http.request(method, f"/v1{path}", json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def agent(self, **fields):
        tools = [ASK, TASK, TELL, "archival_memory_insert", *SEARCHES]
        blocks = [{"label": "human", "value": ""}, {"label": "notes", "value": ""}]
        return self.api("POST", "/agents/", **{"model": MODEL, "tools": tools, "memory_blocks": blocks, **fields})["id"]

    def sleeper(self, every):
        agent = self.agent(enable_sleeptime=True)
        self.api("PATCH", f"/agents/{agent}/sleeptime", sleeptime_agent_frequency=every)
        return agent

    def customer_of(self, specialist, **fields):
        agent = self.agent(**fields)
        self.api("POST", f"/agents/{agent}/navigation", to=specialist, name="pass_on", emit_message="Hi {client_id}.")
        self.api("POST", f"/agents/{specialist}/navigation", kind="triage", name="give_back")
        return agent

    def conversation(self, agent, **fields):
        return self.api("POST", f"/conversations/?agent_id={agent}", **fields)["id"]

    def say(self, to, text="Hello", user=None):
        """Returns all that any model was sent, in the turn and in the runs that it started."""
        self.model.reset()
        path = f"/{'agents' if to.startswith('agent-') else 'conversations'}/{to}/messages"
        self.api("POST", path, input=text, streaming=False, **({"user_id": user} if user else {}))
        wait_for(lambda: not self.api("GET", "/runs/active"))
        return json.dumps([request["messages"] for request in self.model.requests])

    def memory(self, agent, user=None):
        """The system message of a new conversation."""
        self.say(self.conversation(agent, **({"user_id": user} if user else {})))
        return self.model.requests[0]["messages"][0]["content"]

    def found(self, to, tool, query, user=None):
        self.say(to, call(tool, query=query), user)
        return self.model.requests[-1]["messages"][-1]["content"]


@pytest.fixture(scope="module")
def own_server(tmp_path_factory, model_server):
    with Server(tmp_path_factory.mktemp("home"), model_server.url) as server:
        yield server


@pytest.fixture
def desk(own_server, model):
    return Desk(own_server, model)


def test_each_scope_counts_its_own_turns_and_gets_its_own_pass(desk):
    agent, people = desk.sleeper(every=2), {None: "bees", "ada": "sails", "bo": "chess"}
    for user, hobby in people.items():
        assert "<transcript>" not in desk.say(agent, f"I like {hobby}", user)
    for user, hobby in people.items():
        sent = desk.say(agent, f"Also:\n{remember(f'Likes {hobby}')}\nSAY ok", user)
        assert "<transcript>" in sent and [each for each in people.values() if each in sent] == [hobby]
    for user, hobby in people.items():
        memory = desk.memory(agent, user)
        assert [each for each in people.values() if f"Likes {each}" in memory] == [hobby]


@pytest.mark.parametrize("user", [{}, {"user_id": "ada"}])
def test_a_pass_over_an_isolated_conversation_writes_only_its_copies(desk, user):
    agent, text = desk.sleeper(every=1), marker()
    talk = desk.conversation(agent, isolated_block_labels=["human"], **user)
    desk.say(talk, f"Also:\n{remember(text)}\n{call('memory_insert', label='notes', new_string=text)}\nSAY ok")
    [copy] = desk.api("GET", f"/conversations/{talk}")["isolated_block_ids"]
    assert desk.api("GET", f"/blocks/{copy}")["value"] == text
    assert text not in desk.memory(agent, user.get("user_id")) + desk.say(agent, user=user.get("user_id"))

    fork = desk.api("POST", f"/conversations/{talk}/fork")["id"]
    desk.api("DELETE", f"/conversations/{talk}")
    assert text in desk.say(fork)
    desk.api("DELETE", f"/conversations/{fork}")
    assert not remains(desk.server, text)
    assert not [row for row in all_rows(desk.server.db)["scopes"] if row["isolation"] == talk]


@pytest.mark.parametrize("tool", [ASK, TASK, TELL])
def test_a_child_run_serves_its_parents_user(desk, tool):
    agent, expert, owners, adas = desk.agent(), desk.agent(), marker(), marker()
    desk.say(expert, remember(owners))
    assert owners not in desk.say(agent, reach(tool, expert, remember(adas)), "ada")
    assert adas in desk.memory(expert, "ada")
    assert ("writes the following" in desk.say(expert, user="ada")) == (tool != TASK)
    for other in (None, "bo"):
        assert adas not in desk.say(agent, reach(tool, expert, "Hello"), other)


@pytest.mark.parametrize("tool", [ASK, TASK, TELL])
@pytest.mark.parametrize("isolated", [False, True])
def test_the_child_of_a_specialist_or_an_isolated_conversation_stays_in_its_scope(desk, tool, isolated):
    specialist, clerk, owners, text = desk.agent(), desk.agent(), marker(), marker()
    desk.say(clerk, remember(owners))
    if isolated:
        first, second = (desk.conversation(specialist, isolated_block_labels=["human"]) for _ in range(2))
    else:
        first, second = desk.customer_of(specialist), desk.customer_of(specialist)
        for customer in (first, second):
            desk.say(customer, call("pass_on"))
    assert owners not in desk.say(first, reach(tool, clerk, remember(text)))
    assert text not in desk.say(second, reach(tool, clerk, "Hello")) + desk.say(clerk)
    desk.say(first, reach(tool, clerk, "\nSAY Again"))
    [clerks] = [each for each in desk.model.requests if "\nSAY Again" in each["messages"][-1]["content"]]
    assert text in json.dumps(clerks["messages"])

    desk.api("DELETE", f"/{'conversations' if isolated else 'agents'}/{first}")
    assert not remains(desk.server, text)


def test_a_shared_specialist_keeps_the_customers_of_separate_agents_apart(desk):
    specialist, number = desk.agent(profile={"recall": 3}), marker()
    first, second = desk.customer_of(specialist), desk.customer_of(specialist)
    for customer in (first, second):
        desk.say(customer, call("pass_on"))
    fact = f"My bank number is {number}"
    desk.say(first, f"{fact}\n{remember(fact)}\n{call('archival_memory_insert', content=fact)}")

    for other in (second, specialist):
        assert number not in desk.say(other, "What is my bank number?")
        for tool in SEARCHES:
            assert number not in desk.found(other, tool, "bank number")
    desk.api("PATCH", f"/agents/{first}/reset-messages", add_default_initial_messages=False)
    desk.say(first)
    assert number in desk.model.requests[0]["messages"][0]["content"]
    desk.say(first, call("give_back"))
    for tool in SEARCHES:
        assert number in desk.found(first, tool, "bank number")


def test_a_handoffs_client_id_is_the_users(desk):
    agent = desk.customer_of(desk.agent())
    assert "Hi ada." in json.dumps(desk.api("POST", f"/agents/{agent}/messages", input=call("pass_on"), user_id="ada"))


def test_deleting_an_agent_takes_its_scopes_and_their_folders(desk):
    specialist, text = desk.agent(), marker()
    agent = desk.customer_of(specialist, enable_sleeptime=True)
    for number in range(30):
        desk.conversation(agent, user_id=f"user-{number}")
    desk.say(agent, call("pass_on"), "ada")
    desk.say(agent, f"{remember(text)}\n{call('archival_memory_insert', content=text)}", "ada")
    scopes = [row["id"] for row in all_rows(desk.server.db)["scopes"] if row["agent_id"] == agent]
    folders = [desk.server.home / "scopes" / id for id in (agent, *scopes)]
    for folder in folders:
        (folder / "locked").mkdir(parents=True)
        (folder / "locked" / "link").symlink_to(desk.server.home)
        (folder / "locked").chmod(0)

    desk.api("DELETE", f"/agents/{agent}")
    assert len(scopes) == 31 and not any(folder.exists() for folder in folders)
    assert not remains(desk.server, text) and not any(tables_with(desk.server, id) for id in scopes[:3])
    assert desk.say(specialist)


@pytest.mark.parametrize("deleted", [False, True])
def test_a_block_that_is_detached_or_deleted_leaves_its_users_prompts(desk, deleted):
    agent, text = desk.agent(), f"Ada hides the key under stone {marker()}"
    block = desk.api("GET", f"/agents/{agent}/core-memory/blocks/human")["id"]
    desk.say(agent, f"{remember(text)}\nSAY Noted: {text}", "ada")
    desk.say(agent, f"SAY {text}", "bo")
    desk.memory(agent, "ada")

    if deleted:
        desk.api("DELETE", f"/blocks/{block}")
        assert tables_with(desk.server, text).isdisjoint({"blocks", "block_versions", "prompt_heads"})
    else:
        desk.api("PATCH", f"/agents/{agent}/core-memory/blocks/detach/{block}")
    for user, shown in (("ada", False), ("bo", True)):
        desk.say(agent, user=user)
        written = [message for message in desk.model.requests[0]["messages"] if message["role"] != "user"]
        assert (text in json.dumps(written)) == shown
    if not deleted:
        desk.api("PATCH", f"/agents/{agent}/core-memory/blocks/attach/{block}")
        assert text in desk.memory(agent, "ada")


def test_forks_and_compaction_keep_the_user(desk):
    agent, text = desk.agent(), marker()
    talk = desk.conversation(agent, user_id="ada")
    for line in (remember(text), "one", "two", "three"):
        desk.say(talk, line)
    desk.api("POST", f"/conversations/{talk}/compact", compaction_settings={"mode": "all"})
    fork = desk.api("POST", f"/conversations/{talk}/fork")
    assert fork["user_id"] == "ada" and text in desk.say(fork["id"])
    for other in (None, "bo"):
        assert text not in desk.found(agent, "conversation_search", "memory_insert human summary one", other)


@pytest.mark.parametrize("owner", [True, False])
async def test_a_child_run_keeps_the_senders_limits(start_runtime, model, owner):
    node = await start_runtime(
        f'[agents.jay]\nmodel = "{MODEL}"\ntools = {{ add = ["run_code", "{TASK}"], users = {{ grant = ["{TASK}"] }} }}'
    )
    request = ContextRequest("jay", entry="channel", sender=Sender("telegram", "42", "42", direct=True, owner=owner))
    await node.run_agent_turn(await node.contexts.build(node.store, request), call(TASK, task="Add it up"))
    _, child, _ = model.requests
    assert ("run_code" in {tool["function"]["name"] for tool in child["tools"]}) == owner
