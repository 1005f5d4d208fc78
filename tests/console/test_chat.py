import json
import signal

from playwright.sync_api import expect

from tests.console.using import button, field, log, send, submit
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL
from tests.support.waiting import wait_for

REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


def test_a_reload_in_mid_run_rejoins_it(visit, scene, model):
    page = visit(scene, f"/agents/{scene.agent()}")
    send(page, f"{REMEMBER}\nWAIT reply\nSAY All **noted**, in `memory`.")
    expect(field(page, "Block human")).to_contain_text("Keeps bees.")
    call = page.locator("details.call")
    expect(call.locator("pre")).to_have_count(0)
    call.locator("summary").click()
    expect(call.locator("pre").first).to_contain_text('"new_string": "Keeps bees."')
    page.reload()
    expect(field(page, "Working")).to_be_visible()
    model.release("reply")
    expect(button(page, "Send")).to_be_visible()
    expect(page.locator(".markdown strong")).to_have_text(["noted"])
    expect(page.locator(".entry")).to_have_count(3)


def test_a_turn_is_rejoined_after_the_server_crashes(visit, start_server, model):
    server = start_server()
    page = visit(server, f"/agents/{server.http.post('/v1/agents/', json={'model': MODEL}).json()['id']}")
    send(page, "WAIT restart\nSAY Still here.")
    wait_for(lambda: model.requests)
    server.restart(signal.SIGKILL)
    model.release("restart")
    expect(page.locator(".markdown")).to_have_text(["Still here."])
    expect(page.locator(".bubble")).to_have_count(1)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_reply_is_shown_while_its_run_goes_on(visit, scene, model):
    calls = [tool_call("conversation_search", {"query": query}) for query in ("bees", "hives")]
    steps = [Step(text="Let me **look that** up.", calls=calls), Step(text="Found it.", gate="end")]
    model.answer = lambda request: steps.pop(0)
    page = visit(scene, f"/agents/{scene.agent()}")
    send(page, "What do I keep?")
    expect(page.locator(".markdown strong")).to_have_text("look that")
    expect(page.locator("details.call code")).to_have_text(['{"query": "bees"}', '{"query": "hives"}'])
    expect(field(page, "Working")).to_be_visible()
    model.release("end")
    expect(page.locator(".markdown")).to_have_text(["Let me look that up.", "Found it."])


def test_stopping_failing_and_losing_the_connection(visit, scene, model):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    send(page, "WAIT never")
    expect(field(page, "Working")).to_be_visible()
    wait_for(lambda: model.requests)
    button(page, "Stop").click()
    expect(field(page, "Message")).to_be_focused()
    expect(log(page)).to_contain_text("Stopped")
    send(page, "FAIL 401")  # the provider's refusal must not be taken for the server's
    expect(log(page).get_by_role("alert")).to_contain_text("Scripted failure 401")
    page.context.set_offline(True)
    send(page, "Don't lose this")
    expect(page.locator(".composing").get_by_role("alert")).to_contain_text("doesn't answer")
    expect(field(page, "Message")).to_have_value("Don't lose this")
    page.context.set_offline(False)
    page.reload()
    expect(field(page, "Message")).to_have_value("Don't lose this")


def test_a_message_sent_during_a_turn_steers_it(visit, scene, model):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}")
    send(page, 'WAIT typed\nCALL memory_insert {"label": "human", "new_string": "Tea."}\nSAY Unsteered.')
    wait_for(lambda: model.requests)
    send(page, "WAIT reloaded\nSAY Steered.")
    expect(log(page)).to_contain_text("SAY Steered.")
    model.release("typed")
    wait_for(lambda: len(model.requests) == 2)
    page.reload()
    expect(field(page, "Working")).to_be_visible()
    model.release("reloaded")
    expect(page.locator(".markdown")).to_have_text(["Steered."])


def test_each_waiting_call_gets_its_own_answer(visit, scene, model):
    agent = scene.agent(
        tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}], include_base_tool_rules=False
    )
    calls = [{"name": "memory_insert", "arguments": {"label": "human", "new_string": text}} for text in ("Yes.", "No.")]
    page = visit(scene, f"/agents/{agent}")
    send(page, f"PARALLEL {json.dumps(calls)}")
    field(page, "Reason for denying").fill("That is private.")
    expect(button(page, "Approve")).to_have_count(2)
    button(page, "Approve").first.click()
    button(page, "Deny").last.click()
    expect(page.locator(".markdown")).to_contain_text("That is private.")
    expect(field(page, "Block human").locator(".value")).to_have_text("Name: Ada. Yes.")
    expect(field(page, "Message")).to_be_focused()


def test_conversations_and_forks(visit, scene, model):
    thought = [{"type": "reasoning", "reasoning": "Weighing it up."}, {"type": "text", "text": "First answer."}]
    agent = scene.agent(
        initial_message_sequence=[{"role": "user", "content": "First"}, {"role": "assistant", "content": thought}]
    )
    page = visit(scene, f"/agents/{agent}")
    expect(log(page)).to_contain_text("First answer.")
    expect(log(page)).not_to_contain_text("Weighing it up.")
    log(page).get_by_text("Reasoning").click()
    expect(log(page)).to_contain_text("Weighing it up.")
    scene.say(agent, "From another client")
    expect(log(page)).to_contain_text("echo: From another client")
    button(page, "Fork from here").first.click()
    button(page, "Rename this conversation").click()
    submit(page, "Save", Title="What if")
    expect(field(page, "Conversation")).to_contain_text("What if")
    expect(log(page)).to_contain_text("First answer.")
    expect(log(page)).not_to_contain_text("another client")
    button(page, "Rename this conversation").click()
    submit(page, "Save", Title="")
    expect(field(page, "Conversation")).not_to_contain_text("What if")
    button(page, "Delete this conversation").click()
    submit(page, "Delete")
    expect(log(page)).to_contain_text("another client")
    button(page, "New conversation").click()
    expect(log(page)).to_contain_text("Say hello")


def test_a_handoff_shows_in_the_chat_and_the_graph(visit, scene, model):
    page = visit(scene, f"/agents/{scene.triage}")
    send(page, "CALL navigate_to_refunds {}\nSAY Refunds here.")
    expect(log(page)).to_contain_text("triage handed over to refunds")
    expect(page.locator(".speaker strong").last).to_have_text("refunds")
    expect(field(page, "Block policy")).to_contain_text("30 days")
    page.get_by_role("link", name="refunds is speaking").click()
    expect(field(page, "refunds, in charge")).to_be_visible()
    expect(page.locator("path.arrow")).to_have_count(4)
    field(page, "In charge").select_option(label="repairs")
    expect(field(page, "repairs, in charge")).to_be_visible()


def test_ten_thousand_messages_are_shown_through_a_window(visit, start_server):
    history = [{"role": ("user", "assistant")[number % 2], "content": f"note{number}"} for number in range(10_000)]
    server = start_server()
    agent = server.http.post("/v1/agents/", json={"model": MODEL, "initial_message_sequence": history}).json()["id"]
    page = visit(server, f"/agents/{agent}")

    def shown():
        return [int(text[4:]) for text in page.locator(".bubble, .markdown").all_inner_texts()]

    expect(page.get_by_text("note9999")).to_be_in_viewport()
    assert shown() == list(range(9950, 10_000))
    for first in range(9950, 9700, -50):
        log(page).evaluate("box => box.scrollTop = 0")
        expect(page.get_by_text(f"note{first - 50}")).to_be_attached()
        expect(page.get_by_text(f"note{first}")).to_be_in_viewport()
    assert shown() == list(range(9700, 9900))
    assert page.locator("*").count() < 3000
    assert page.evaluate("performance.getEntries().filter(entry => entry.name.includes('/messages?')).length") == 6
    button(page, "Search").click()
    field(page, "Search history and archive").fill("note1234")
    field(page, "Found in the history").get_by_role("link").first.click()
    expect(page.locator(".found")).to_have_text("note1234")
    expect(page.locator(".found")).to_be_in_viewport()
    button(page, "Jump to latest").click()
    expect(page.get_by_text("note9999")).to_be_in_viewport()


def test_a_users_conversation_is_not_offered_and_can_only_be_read(visit, scene, model):
    agent, http = scene.agent(), scene.server.http
    made = {
        title: http.post(f"/v1/conversations/?agent_id={agent}", json={"summary": title, "user_id": user}).json()["id"]
        for title, user in (("Hers", "ada"), ("Mine", None))
    }
    page = visit(scene, f"/agents/{agent}")
    expect(field(page, "Conversation").locator("option")).to_have_text(["Main conversation", "Mine"])
    page = visit(scene, f"/agents/{agent}?conversation={made['Hers']}")
    expect(page.get_by_role("note")).to_contain_text("user:ada")
    expect(field(page, "Message")).to_have_count(0)
