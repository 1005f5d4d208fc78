import json
import re

from tests.terminal.conftest import user  # noqa: F401


def test_usage_and_key_budgets(user, client, new_agent):  # noqa: F811
    agent = new_agent()
    for user_id in ("ada", "bob"):
        client.agents.messages.create(agent.id, input="hello", extra_body={"user_id": user_id})
    table = user.run("usage", agent.id, "--by", "agent,user").stdout
    assert re.search(rf"(?s){agent.name} +ada +1 .*\$0\.000.*total +2 ", table), table
    assert "colour" in user.run("usage", "--by", "colour", status=1).stderr

    key = json.loads(user.run("keys", "create", "thrifty", "--daily-usd", "2", "--json").stdout)
    assert key["budget"] == {"daily_usd": 2}
    both = "may spend $2.00 a day, $30.50 a month."
    assert both in user.run("keys", "budget", "thrifty", "--monthly-usd", "30.5").stderr
    assert both in user.run("keys", "budget", "thrifty").stdout
    assert "may spend $30.50 a month." in user.run("keys", "budget", key["id"], "--daily-usd", "none").stderr
    assert "not a date such as" in user.run("usage", "--since", "yesterday", status=2).stderr
