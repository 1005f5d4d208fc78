"""Rolling a template's version out to the agents that were made from it."""

import json

import pytest

from tests.support.server import MODEL
from tests.transfer.test_agent_files import tool_entry, unique


def block(label, value, **more):
    return {"label": label, "value": value, **more}


def document(*blocks, **agent):
    return {"agents": [{"id": "agent-0", "name": "desk", "model": MODEL, "memory_blocks": list(blocks), **agent}]}


POLICY, NOTES = block("policy", "Refunds for {{name}}: 30 days.", read_only=True), block("notes", "Nothing yet.")
NEW_POLICY = POLICY | {"value": "Refunds for {{name}}: 14 days."}


class Fleet:
    def __init__(self, api, file):
        self.api = api
        self.path = f"/templates/{api('POST', '/templates', type='agent_file', agent_file=file)['name']}"

    def make(self, *tags):
        return self.api("POST", f"{self.path}/agents", tags=tags, memory_variables={"name": "Bo"})["agent_ids"][0]

    def save(self, file, **options):
        self.api("PATCH", self.path, agent_file_json=file)
        return self.api("POST", f"{self.path}/save", migrate_agents=True, **options)["rollout"]

    def again(self, version="latest", **options):
        return self.api("POST", f"{self.path}:{version}/rollout", **{"dry_run": False} | options)

    def values(self, id):
        return {each["label"]: each["value"] for each in self.api("GET", f"/agents/{id}")["blocks"]}

    def edit(self, id, label, **fields):
        self.api("PATCH", f"/agents/{id}/core-memory/blocks/{label}", **fields)


def outcome(rollout, id):
    return next(each for each in rollout["agents"] if each["agent_id"] == id)


@pytest.fixture
def fleet(api):
    return Fleet(api, document(POLICY, NOTES))


def test_read_only_blocks_follow_and_what_was_learned_stays(fleet, api, model):
    id = fleet.make()
    learn = json.dumps({"label": "notes", "new_string": "Likes tea."})
    api("POST", f"/agents/{id}/messages", input=f"CALL memory_insert {learn}")
    done = outcome(fleet.save(document(NEW_POLICY, NOTES | {"value": "Empty."}, timezone="Europe/Oslo")), id)

    assert done["changes"] == ["block policy: value changed"]
    assert [text.partition(":")[0] for text in done["kept"]] == ["timezone", "block notes"]
    api("POST", f"/agents/{id}/messages", input="Hello.")
    prompt = str(model.requests[-1])
    assert "Bo: 14 days" in prompt and "30 days" not in prompt and "Likes tea." in prompt
    assert (fleet.again()["unchanged"], fleet.again(1)["updated"]) == (1, 1)
    assert fleet.values(id) == {"policy": "Refunds for Bo: 30 days.", "notes": "Nothing yet.\nLikes tea."}


def test_a_dry_run_reports_what_the_rollout_then_does(fleet, api):
    ids = [fleet.make() for _ in range(2)]
    file = document(NEW_POLICY, block("plan", ""), system="Two.", tool_ids=["tool-0"], source_ids=["source-0"])
    file |= {"tools": [tool_entry(tool := unique("t"))], "sources": [{"id": "source-0", "name": unique("f")}]}

    def state():
        agents = [api("GET", f"/agents/{id}") for id in ids]
        return agents, api("GET", "/folders/count"), api("GET", fleet.path)["latest_version"]

    before = state()
    tried = fleet.save(file, dry_run=True)
    assert state() == before and fleet.again("current", dry_run=True) == tried
    expected = {"system: changed", f"tool {tool}: attached", "tool open_files: attached", "block plan: added"}
    assert expected <= set(tried["agents"][0]["changes"])
    assert tried["agents"][0]["kept"] == ["block notes: the template no longer has it"]
    assert fleet.save(file) == tried | {"dry_run": False} and state() != before
    assert fleet.again()["unchanged"] == 2


def test_tags_choose_the_agents(fleet, http):
    canary, both, other = fleet.make("canary"), fleet.make("canary", "eu"), fleet.make()
    first = fleet.save(document(NEW_POLICY, NOTES), tags=["canary", "eu"], match_all_tags=True)
    assert ([each["agent_id"] for each in first["agents"]], first["not_selected"]) == ([both], 2)
    second = fleet.again(tags=["canary", "eu"])
    assert [outcome(second, id)["status"] for id in (canary, both)] == ["updated", "unchanged"]
    assert "30 days" in fleet.values(other)["policy"]
    for path, body in ((":2/rollout", {"dryrun": True}), (":current/rollout", {}), ("/save", {"dry_run": True})):
        assert http.post(f"/v1{fleet.path}{path}", json=body).is_client_error


def test_one_agents_failure_does_not_stop_the_others(api):
    pair = document(POLICY)
    pair["agents"].append(pair["agents"][0] | {"id": "agent-1"})
    fleet = Fleet(api, pair)
    ids = [fleet.make() for _ in range(12)]
    done = fleet.save(document(NEW_POLICY))
    assert (done["updated"], done["failed"], len(done["agents"])) == (12, 12, 24)
    assert all("agent 2 of the template" in each["error"] for each in done["agents"] if each["status"] == "failed")
    assert all("14 days" in fleet.values(id)["policy"] for id in ids)


def test_a_block_that_becomes_read_only_follows_unless_it_holds_something(api):
    fleet = Fleet(api, document(block("tips", "")))
    plain, edited, used = fleet.make(), fleet.make(), fleet.make()
    fleet.edit(edited, "tips", value="Learned.")
    fleet.edit(used, "tips", value="Ada's.", user_id="ada")
    fleet.save(document(block("tips", "Be brief.", read_only=True)))
    done = fleet.again()

    seen = [api("GET", f"/agents/{id}/core-memory/blocks/tips?user_id=ada")["value"] for id in (plain, used)]
    assert seen == ["Be brief.", "Ada's."] and fleet.values(edited) == {"tips": "Learned."}
    assert [bool(outcome(done, id)["kept"]) for id in (plain, edited, used)] == [False, True, True]


def test_a_marked_or_shared_block_stays_and_is_reported(fleet, api, new_agent):
    marked, sharing = fleet.make(), fleet.make()
    fleet.edit(marked, "policy", preserve_on_migration=True)
    new_agent(block_ids=[api("GET", f"/agents/{sharing}/core-memory/blocks/policy")["id"]])
    done = fleet.save(document(NEW_POLICY, NOTES))
    for id, reason in ((marked, "preserve_on_migration"), (sharing, "other agents")):
        assert reason in outcome(done, id)["kept"][0] and "30 days" in fleet.values(id)["policy"]


@pytest.mark.parametrize(("strategy", "left"), [(None, ["notes"]), ("preserve-deleted", ["policy", "notes"])])
def test_a_dropped_read_only_block_goes_unless_told_otherwise(fleet, strategy, left):
    id = fleet.make()
    assert len(outcome(fleet.save(document(), block_reconciliation_strategy=strategy), id)["kept"]) == len(left)
    assert list(fleet.values(id)) == left


def test_a_sleep_time_helper_sees_the_new_policy_too(api, client, new_agent):
    exported = json.loads(client.agents.export_file(new_agent(memory_blocks=[POLICY], enable_sleeptime=True).id))
    fleet = Fleet(api, exported)
    helper = api("GET", f"/agents/{fleet.make()}")["managed_group"]["agent_ids"][0]
    done = fleet.save(json.loads(json.dumps(exported).replace("30 days", "14 days")))
    assert (done["updated"], done["unchanged"]) == (1, 1) and "14 days" in fleet.values(helper)["policy"]
