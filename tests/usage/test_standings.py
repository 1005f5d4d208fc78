"""The lists of budgets, each against what it has spent."""

import pytest


def test_agents_users_and_keys(api, http, new_agent):
    profile = {"budget": {"daily_usd": 2}, "user_budget": {"monthly_usd": 1}}
    limited, free = new_agent(extra_body={"profile": profile}), new_agent()
    key = api("POST", "/keys/", name="standings", budget={"monthly_usd": 5})

    def cost(user, **headers):
        reply = http.post(f"/v1/agents/{limited.id}/messages", json={"input": "Hi.", "user_id": user}, headers=headers)
        return reply.json()["usage"]["cost_usd"]

    ada, bob = cost("ada") + cost("ada"), cost("bob", authorization=f"Bearer {key['key']}")
    listed = {each["id"]: each for each in api("GET", "/usage/budgets/agents")}
    assert free.id not in listed
    own, users = listed[limited.id]["budget"], listed[limited.id]["user_budget"]
    assert (own["daily_usd"], own["spent_today_usd"]) == (2, pytest.approx(ada + bob))
    assert (users["monthly_usd"], users["spent_this_month_usd"]) == (1, pytest.approx(ada))
    assert [each["budget"]["daily_usd"] for each in api("GET", f"/usage/budgets/agents?agent={free.id}")] == [None]
    (paid,) = (each["budget"] for each in api("GET", "/usage/budgets/keys") if each["id"] == key["id"])
    assert (paid["monthly_usd"], paid["spent_this_month_usd"]) == (5, pytest.approx(bob))
