"""Approvals, what a run's page tells, and usage."""

import json
import tomllib

from playwright.sync_api import expect

from tests.attachments.files import image, picture
from tests.console.using import button, field, submit
from tests.support.scripted_model import Step
from tests.support.waiting import wait_for

ASKING = [{"type": "requires_approval", "tool_name": "memory_insert"}]


def insert(text):
    return {"name": "memory_insert", "arguments": {"label": "human", "new_string": text}}


def ask(scene, agent, *calls, **options):
    sent = scene.post(f"/agents/{agent}/messages", input=f"PARALLEL {json.dumps(calls)}\nSAY Over.", **options)
    return sent["usage"]["run_ids"][0]


def test_the_inbox_answers_each_request_once_and_both_runs_show_the_result(visit, scene, model, slow_link):
    agent = scene.agent("clerk", tool_rules=ASKING)
    denied = ask(scene, agent, insert("Owes money."), user_id="grace")
    paused = ask(scene, agent, insert("Keeps bees."), insert("Keeps wasps."))
    page = visit(scene, f"/runs/{paused}")
    expect(page.locator("h1 + .badge")).to_have_text("Waiting for approval")
    inbox = field(page, "Main").get_by_role("link", name="Approvals")
    expect(inbox).to_have_accessible_name("Approvals, 2 waiting")
    expect(page.get_by_text("Open the chat")).to_have_attribute("href", f"#/agents/{agent}")
    page.get_by_role("main").get_by_role("link", name="Approvals").click()
    requests = field(page, "Requests").get_by_role("group")
    expect(requests).to_contain_text(["clerk asks, for grace", "clerk asks, for the owner"])
    expect(requests.first).to_contain_text('"new_string": "Owes money."')

    slow_link(page, latency=100, bytes_per_second=1_000_000)
    field(requests.first, "Reason for denying").fill("That is private.")
    requests.first.get_by_role("button", name="Deny").dblclick()
    expect(requests).to_have_count(1)
    wait_for(lambda: "That is private." in str(model.requests[-1]))
    assert [each["run_id"] for each in scene.get("/approvals")] == [paused]
    requests.get_by_role("checkbox").last.uncheck()
    page.get_by_text("Approve 1 of 2").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    expect(inbox).to_have_accessible_name("Approvals")

    page.goto(f"{scene.url}/#/runs/{paused}")
    expect(page.locator("h1 + .badge")).to_have_text("Asked for approval")
    for link in ("Answered in", "Asked for in"):
        calls, other = page.locator(".call"), page.locator("small", has_text=link).first.get_by_role("link")
        expect(other).to_be_visible()
        expect(calls).to_contain_text(["Keeps bees.", "Keeps wasps."])
        expect(calls.first.locator(".done")).to_be_visible()
        expect(calls.last.locator(".badge")).to_have_text("Denied")
        other.click()
    page.goto(f"{scene.url}/#/runs/{denied}")
    expect(page.locator(".call .badge")).to_have_text("Denied")
    page.goto(f"{scene.url}/#/runs/{ask(scene, agent, insert('Never.'))}")
    button(page, "Stop").click()
    expect(page.locator(".call .badge")).to_have_text("Stopped")


def test_a_run_shows_a_failed_steps_time_a_compaction_and_its_own_context(visit, scene, model):
    agent, failures = scene.agent("worn", context_window_limit=8000), [Step(0.1, fail=401), Step(0.1, fail=503)]
    model.answer = lambda request: failures.pop() if failures else Step(text="They talked.")
    scene.server.http.post(f"/v1/agents/{agent}/messages", json={"input": [image(picture((8, 8)))]})
    scene.patch(f"/agents/{agent}", model="openai/gpt-4o", context_window_limit=8000)
    page = visit(scene, "/runs")
    field(page, "Status").select_option("failed")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.locator("tbody a").first.click()
    expect(page.locator(".step")).to_contain_text("was tried again 1 time, after: server error (503)")
    expect(page.locator(".step .legend")).not_to_contain_text("<1 ms")
    button(page, "Run context").click()
    expect(page.get_by_role("row", name="Model").first).to_contain_text("openai/gpt-4o-mini")
    page.keyboard.press("Escape")
    button(page, "What the model was sent").click()
    page.get_by_role("dialog").locator("summary", has_text="User").last.click()
    expect(page.get_by_alt_text("Sent to the model")).to_have_js_property("naturalWidth", 8)
    page.go_back()
    expect(field(page, "Status")).to_have_value("failed")

    for _ in range(12):
        sent = scene.post(f"/agents/{agent}/messages", input="word " * 1000, include_compaction_messages=True)
        if len(sent["messages"]) > 1:
            break
    page.goto(f"{scene.url}/#/runs/{sent['usage']['run_ids'][0]}")
    items = field(page, "Timeline").locator("> li")
    expect(items).to_contain_text(["word word", "Compaction", "Step 1"])
    shown = (
        items.locator(".legend li", has_text="Tokens in").or_(items.locator(".legend li", has_text="Out")).locator("b")
    )
    assert sum(int(text.replace(",", "")) for text in shown.all_inner_texts()) == sent["usage"]["total_tokens"]
    expect(page.get_by_text("system_alert")).to_have_count(0)


def test_costs_are_charted_and_budgets_are_set_against_them(visit, scene, model):
    spender = scene.agent("spender")
    scene.post("/keys/", name="partner")
    page = visit(scene, "/usage?by=agent")
    expect(page.get_by_text("30 days")).to_be_visible()
    scene.say(spender, "Hello.", Step(text="Hi.", usage={"prompt_tokens": 0, "completion_tokens": 1_000_000}))
    expect(page.get_by_role("row", name="spender")).to_contain_text("$0.60")
    expect(field(page, "Cost").locator(".legend")).to_contain_text("spender")
    expect(field(page, "Cost").locator("strong")).to_have_text(f"${scene.get('/usage')[0]['cost_usd']:.2f}")

    page.get_by_role("link", name="Budgets").click()
    for agent in ("spender", "triage"):
        button(page, "Set a budget").click()
        submit(page, "Save", **{"Agent": agent, "A day ($)": "0.5", "A month for each user ($)": "2"})
    row = page.get_by_role("row", name="spender")
    expect(row).to_contain_text("$0.60 of $0.50 Spent")
    assert scene.server.http.post(f"/v1/agents/{spender}/messages", json={"input": "Hi."}).status_code == 402
    declared = tomllib.loads((scene.server.home / "scrubjay.toml").read_text())["agents"]["triage"]
    assert (declared["budget"], declared["user_budget"]) == ({"daily_usd": 0.5}, {"monthly_usd": 2})
    button(row, "Edit the budget of spender").click()
    submit(page, "Save", **{"A day ($)": ""})
    expect(row).not_to_contain_text("Spent")
    expect(row).to_contain_text("of $2.00 by the top user")
    button(page, "Edit the budget of partner").click()
    submit(page, "Save", **{"A month ($)": "50"})
    expect(page.get_by_role("row", name="partner")).to_contain_text("$0.00 of $50.00")
