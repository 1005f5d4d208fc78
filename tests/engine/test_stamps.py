"""The time that the model reads above each message."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from scrubjay.memory.stamps import stamp


def said(request):
    return [each["content"] for each in request["messages"] if each["role"] == "user"]


def expected(message, zone):
    return f"The time is {message.date.astimezone(ZoneInfo(zone)):%A %Y-%m-%d %H:%M %Z}.\n\n{message.content}"


def typed(client, agent, **query):
    listed = client.agents.messages.list(agent.id, order="asc", extra_query=query).items
    return [each for each in listed if each.message_type == "user_message"]


def test_a_stamp_stays_as_it_was_when_the_zone_changes(client, model, new_agent, api):
    agent = new_agent(timezone="Pacific/Auckland", initial_message_sequence=[])
    client.agents.messages.create(agent.id, input="SAY one")
    client.agents.update(agent.id, timezone="America/Los_Angeles")
    reply = client.agents.messages.create(agent.id, input="SAY two")

    (first, second), (one, two) = model.stamped_requests, typed(client, agent)
    assert (one.content, two.content) == ("SAY one", "SAY two")
    assert said(second) == [expected(one, "Pacific/Auckland"), expected(two, "America/Los_Angeles")]
    assert second["messages"][:2] == first["messages"]
    trace = api("GET", f"/steps/{reply.messages[0].step_id}/trace")
    assert said(second)[1].partition("\n")[0] in str(trace)


def test_a_user_has_their_own_zone(client, model, new_agent, api):
    agent = new_agent(timezone="Europe/Oslo")
    client.agents.messages.create(agent.id, input="SAY hello", extra_body={"user_id": "stamped-kenji"})
    api("PATCH", "/users/stamped-kenji", timezone="Asia/Tokyo")
    client.agents.messages.create(agent.id, input="SAY again", extra_body={"user_id": "stamped-kenji"})

    last = typed(client, agent, user_id="stamped-kenji")[-1]
    assert said(model.stamped_requests[-1])[-1] == expected(last, "Asia/Tokyo")


def test_system_messages_and_summaries_have_dates(client, model, new_agent):
    agent = new_agent(timezone="Asia/Tokyo")
    client.agents.messages.create(agent.id, messages=[{"role": "system", "content": "The door opened."}])
    client.agents.messages.create(agent.id, input="SAY fine")
    client.agents.messages.compact(agent.id, compaction_settings={"mode": "all"})
    client.agents.messages.create(agent.id, input="SAY later")

    first, _, summing, last = model.stamped_requests
    assert re.fullmatch(
        r"<system_message>\nThe time is .* JST.\n\nThe door opened.\n</system_message>", said(first)[-1]
    )
    assert re.search(r'^\w+day \d{4}-\d\d-\d\d user: "SAY fine"$', said(summing)[0], re.MULTILINE)
    assert re.match(r"<summary_of_earlier_messages>\nThe time is .* JST.\n", said(last)[0])


@given(st.datetimes(timezones=st.sampled_from([None, UTC])), st.sampled_from(["Pacific/Kiritimati", "America/Adak"]))
def test_any_moment_has_a_stamp(moment, zone):
    assert re.fullmatch(r"The time is \w+day \d{4}-\d\d-\d\d \d\d:\d\d \S+\.", stamp(moment, zone))


def test_the_day_is_that_of_the_zone():
    assert stamp(datetime(2026, 12, 31, 23, 30, tzinfo=UTC), "Europe/Oslo") == (
        "The time is Friday 2027-01-01 00:30 CET."
    )
