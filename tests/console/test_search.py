from playwright.sync_api import expect

from tests.console.using import button, field, log
from tests.support.scripted_model import Step, tool_call

FILLER = "Nothing of note happened.\n\n" * 60


def hits_for(page, query):
    button(page, "Search").click()
    field(page, "Search history and archive").fill(query)
    return field(page, "Found in the history").get_by_role("link")


def test_a_hit_shows_its_match_opens_twice_and_outlives_its_conversation(visit, scene, model, slow_link):
    agent, http = scene.agent(), scene.server.http
    original = scene.post(f"/conversations/?agent_id={agent}")["id"]
    model.answer = lambda request: Step(text=f"{FILLER}Then the Hives swarmed.\n\n{FILLER}")
    scene.post(f"/conversations/{original}/messages", input="How was June?", streaming=False)
    fork = scene.post(f"/conversations/{original}/fork")["id"]
    http.delete(f"/v1/conversations/{original}").raise_for_status()
    page = visit(scene, f"/agents/{agent}")
    hits = hits_for(page, "hive")
    expect(hits.locator("mark")).to_have_text(["Hives"])
    slow_link(page, latency=100)
    hits.first.click()
    match = log(page).get_by_text("Then the Hives swarmed.")
    expect(match).to_be_in_viewport()
    assert fork in page.url
    assert page.evaluate("[...CSS.highlights.get('hit')].map(String)") == ["Hives"]

    log(page).evaluate("box => box.scrollTop = 0")
    expect(match).not_to_be_in_viewport()
    hits.first.click()
    expect(match).to_be_in_viewport()
    scene.say(agent, "One more hive", Step(text="Noted."))
    expect(hits.locator("mark")).to_have_count(2)


def test_what_was_said_and_saved_after_a_handoff_is_found_from_both_agents(visit, scene, model):
    desk, refunds = scene.agent("desk"), scene.agent("returns", tools=["archival_memory_insert"])
    scene.post(f"/agents/{desk}/navigation", to=refunds, name="to_returns", execute_message="")
    saving = tool_call("archival_memory_insert", {"content": "The saddle was torn."})
    steps = [Step(calls=[tool_call("to_returns", {})]), Step(calls=[saving]), Step(text="The saddle is refunded.")]
    scene.say(desk, "Money back, please.", *steps)
    page = visit(scene, f"/agents/{refunds}")
    hits_for(page, "saddle").filter(has_text="is refunded").click()
    expect(page.locator(".found")).to_contain_text("The saddle is refunded.")
    expect(page.get_by_role("heading", level=1)).to_have_text("desk")
    expect(hits_for(page, "saddle").locator("mark")).to_have_text(["saddle"])
    expect(field(page, "Found in the archive")).to_contain_text("The saddle was torn.")
