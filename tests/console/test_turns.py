"""Turns that are stopped, fail or are sent as a user, and what other clients do meanwhile."""

from playwright.sync_api import expect

from tests.console.using import button, field, log, send, submit
from tests.support.scripted_model import Step


def test_stopped_and_failed_turns_keep_their_marks_and_can_be_retried(visit, scene, model, slow_link):
    steps = [Step(text="Once upon", stall=True), Step(fail=401), Step(fail=401), Step(text="At last.")]
    steps += [Step(text="Half", stall=True), Step(text="Whole.")]
    model.answer = lambda request: steps.pop(0)
    place = f"/agents/{scene.agent()}"
    page = visit(scene, place)
    replies, bubbles = page.locator(".markdown"), page.locator(".bubble")
    send(page, "A story")
    expect(replies).to_have_text(["Once upon"])
    send(page, "With otters")
    expect(log(page)).to_contain_text("Waits for the agent's next step")
    page.reload()
    expect(bubbles).to_have_text(["A story", "With otters"])
    slow_link(page, latency=50, bytes_per_second=-1)
    button(page, "Stop").click()
    expect(page.locator(".divider > span")).to_have_text(["Stopped", "Stopped"])
    expect(replies).to_have_text(["Once upon"])

    send(page, "First")
    expect(log(page).get_by_role("alert")).to_contain_text("Scripted failure 401")
    expect(page.get_by_role("link", name="Check the provider's key")).to_have_attribute(
        "href", "#/models?provider=openai"
    )
    send(page, "Second")
    expect(page.locator(".failure")).to_have_count(2)
    button(page, "Retry").click()
    expect(replies).to_have_text(["Once upon", "At last."])
    send(page, "Third")
    expect(replies.last).to_have_text("Half")
    button(page, "Stop").click()
    button(page, "Retry").click()
    expect(replies).to_have_text(["Once upon", "At last.", "Whole."])
    page.reload()
    expect(bubbles).to_have_text(["A story", "With otters", "First", "Second", "Third"])
    expect(replies).to_have_text(["Once upon", "At last.", "Whole."])
    expect(page.locator(".failure")).to_have_count(1)
    expect(page.locator(".divider > span")).to_have_text(["Stopped", "Stopped"])


def test_chatting_as_a_user_until_they_are_erased(visit, scene, model):
    agent = scene.agent()
    scene.say(agent, "The owner's words")
    page = visit(scene, f"/agents/{agent}")
    expect(field(page, "Message")).to_have_accessible_description("Speaking as the owner")
    field(page, "Message").fill("The owner's draft")
    button(page, "Change whom you speak as").click()
    submit(page, "Chat", **{"User id": "bo & co"})
    expect(field(page, "Message")).to_have_accessible_description("Speaking as the user bo & co")
    expect(field(page, "Message")).to_have_value("")
    send(page, "I sail.")
    expect(page.locator(".markdown")).to_have_text(["echo: I sail."])
    assert "owner's words" not in str(model.requests[-1])
    button(page, "New conversation").click()
    expect(log(page)).to_contain_text("Say hello")
    send(page, "About my dinghy")
    expect(page.locator(".markdown")).to_have_count(1)
    button(page, "Fork this conversation").click()
    titles = ["Main conversation", "Fork of About my dinghy", "About my dinghy"]
    expect(field(page, "Conversation").locator("option")).to_have_text(titles)
    assert {each["user_id"] for each in scene.get("/conversations/", agent_id=agent)} == {"bo & co"}

    scene.server.http.delete("/v1/users/bo%20%26%20co").raise_for_status()
    expect(page.get_by_text("This conversation isn't here")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("dinghy")


def test_other_clients_changes_appear_and_a_summary_is_no_message_of_the_users(visit, scene, model):
    imported = {"role": "user", "content": '{"type": "system_alert", "message": "They met."}'}
    agent = scene.agent(initial_message_sequence=[imported])
    page = visit(scene, f"/agents/{agent}")
    summaries = log(page).get_by_text("Earlier messages were summarised")
    expect(summaries).to_have_count(1)
    scene.say(agent, "My code is heron quartz", Step(text="Noted."))
    expect(page.locator(".bubble")).to_have_text(["My code is heron quartz"])
    scene.post(f"/agents/{agent}/messages/async", input="WAIT erased\nSAY Done.")
    expect(field(page, "Working")).to_be_visible()
    first = scene.get(f"/agents/{agent}/messages", include_return_message_types="user_message")[1]
    scene.post("/forget", id=first["id"])
    expect(log(page)).not_to_contain_text("heron")
    model.release("erased")
    expect(page.locator(".markdown")).to_have_text(["Noted.", "Done."])

    scene.patch(f"/agents/{agent}/reset-messages")
    expect(log(page).locator(".column > :last-child")).to_contain_text("have left the agent's context")
    scene.say(agent, "Afterwards")
    model.answer = lambda request: Step(text="They spoke.")
    scene.post(f"/agents/{agent}/summarize", compaction_settings={"mode": "all"})
    expect(summaries).to_have_count(2)
    expect(page.locator(".bubble")).to_have_count(2)
