"""Text from users, models, tools and files stays text."""

from playwright.sync_api import expect

from tests.console.using import button, choose_file, field, log
from tests.support.scripted_model import Step, tool_call

MARKUP = "<img src=x onerror=alert(1)><u class=injected>&'"
INJECTED = ".injected, img[src=x], main script, main iframe"


def test_markup_in_every_field_is_shown_as_it_was_typed(visit, scene, model):
    def marked(name):
        return name + MARKUP

    folder = scene.post("/folders/", name="manuals", description=marked("folder"))["id"]
    source = f'def shout() -> str:\n    """{marked("tool")}"""\n    return "{marked("result")}"'
    tool = scene.post("/tools/", source_code=source)["id"]
    block = {"label": marked("label"), "value": marked("value"), "description": MARKUP}
    thought = [{"type": "reasoning", "reasoning": marked("reasoning")}, {"type": "text", "text": "Hm."}]
    agent = scene.agent(
        marked("name"),
        description=marked("description"),
        system=marked("system"),
        tags=[marked("tag")],
        memory_blocks=[block],
        tool_ids=[tool],
        folder_ids=[folder],
        tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}],
        initial_message_sequence=[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": thought}],
    )
    scene.post(
        f"/agents/{agent}/navigation", to=scene.triage, name="onwards", execute_message="", description=marked("edge")
    )
    scene.post(f"/agents/{agent}/archival-memory", text=marked("passage"), tags=[marked("topic")])
    scene.post(f"/conversations/?agent_id={agent}", summary=marked("title"))
    scene.post("/schedules", name=marked("job"), agent=agent, message=MARKUP, every="7d")
    scene.knock(marked("sender"), "42")
    run = scene.say(agent, marked("user"), Step(calls=[tool_call("shout", {})]), Step(text=marked("reply")))
    scene.say(
        agent, "Go on", Step(calls=[tool_call("memory_insert", {"label": "x", "new_string": marked("argument")})])
    )

    page = visit(scene)

    def shows(*names):
        for name in names:
            expect(page.locator("main")).to_contain_text(marked(name))
        expect(page.locator(INJECTED)).to_have_count(0)

    def at(place, *names):
        page.goto(f"{scene.url}/#{place}")
        shows(*names)

    shows("name", "description", "tag")
    at(f"/agents/{agent}", "name", "user", "reply", "argument", "label", "value", "title")
    log(page).get_by_text("Reasoning", exact=True).click()
    log(page).get_by_text("shout").click()
    shows("reasoning", "result")
    button(page, f"History of {marked('label')}").click()
    expect(page.locator("ins")).to_have_text(marked("value"))
    page.keyboard.press("Escape")
    button(page, "Archive").click()
    shows("passage", "topic")
    button(page, "Search").click()
    field(page, "Search history and archive").fill(marked("user"))
    expect(field(page, "Found in the history")).to_contain_text(marked("user"))
    button(page, "Files").click()
    choose_file(page, "Upload files", marked("file") + ".txt", MARKUP.encode())
    shows("file")
    at(f"/agents/{agent}/settings", "tool", "folder")
    expect(field(page, "Instructions")).to_have_value(marked("system"))
    at(f"/runs/{run}", "name", "user", "reply")
    button(page, "What the model was sent").first.click()
    shows("system", "value")
    at("/swarm", "name", "edge")
    at("/automation", "job", "name")
    at("/automation/channels", "sender")
    at(f"/agents/{agent}?conversation=conv-{marked('address').replace('&', '%26')}")
    expect(page.get_by_text("This conversation isn't here")).to_be_visible()
    shows()


def test_markdown_gives_no_script_and_fetches_nothing(visit, scene, model):
    reply = """
[safe](https://example.test/a?b=1&c=2) [script](javascript:alert(1)) [data](data:text/html,x) [own](/v1/agents/)

![chart](https://example.test/secret.png) <a href="https://example.test" class=injected>raw</a>

<script>alert(1)</script>

<iframe src="https://example.test"></iframe>

3. third
- [x] done

```html
<u class=injected>
```
"""
    agent = scene.agent()
    scene.say(agent, "Show me", Step(text=reply))
    scene.say(agent, "Deeper", Step(text=">" * 5000 + " the bottom"))
    page = visit(scene, f"/agents/{agent}")
    shown = page.locator(".markdown").first
    expect(shown).to_contain_text("<script>alert(1)</script>")
    links = shown.locator("a[href]").evaluate_all("links => links.map(link => [link.text, link.href, link.rel])")
    assert links[:2] == [
        ["safe", "https://example.test/a?b=1&c=2", "noopener noreferrer"],
        ["Image: chart", "https://example.test/secret.png", "noopener noreferrer"],
    ]
    assert all(address.startswith("https://example.test") for _, address, _ in links)
    expect(shown.locator("ol")).to_have_attribute("start", "3")
    expect(shown.locator("pre")).to_have_text("<u class=injected>")
    expect(page.locator(f"{INJECTED}, .markdown img, .markdown input")).to_have_count(0)
    expect(page.locator(".markdown").last).to_contain_text("the bottom")
