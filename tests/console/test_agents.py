import json

from playwright.sync_api import expect

from tests.console.auditing import faults_of
from tests.console.using import button, choose_file, field, log, submit
from tests.support.server import MODEL
from tests.support.waiting import wait_for


def test_a_first_visit_leads_from_the_key_to_a_reply(visit, start_server):
    server = start_server(config=f'[defaults]\nmodel = "{MODEL}"', env={"SCRUBJAY_API_KEY": "open sesame"})
    page = visit(server)
    field(page, "API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("doesn't know that key")
    assert not faults_of(page, "light-sign-in")
    field(page, "API key").fill("open sesame")
    page.keyboard.press("Enter")
    expect(field(page, "Name")).to_be_focused()
    assert not faults_of(page, "light-welcome")
    field(page, "Name").press("Enter")
    expect(log(page)).to_contain_text("Say hello to jay")
    expect(field(page, "Message")).to_be_focused()
    page.keyboard.type("hello")
    page.keyboard.press("Enter")
    expect(log(page)).to_contain_text("echo: hello")
    page.reload()
    expect(log(page)).to_contain_text("echo: hello")
    button(page, "Sign out").click()
    expect(field(page, "API key")).to_be_visible()
    assert page.evaluate("JSON.stringify([localStorage, sessionStorage])").count("sesame") == 0


def test_a_first_visit_with_no_model_says_what_to_do_and_downloads_one(visit, start_server):
    """The replies about models are stand-ins, since a test downloads nothing."""
    server, models, endings = start_server(), [], ["ready", "failed"]

    def pull(route):
        if route.request.method == "GET":
            return route.fulfill(json={"state": "missing", "total": 1_200_000_000})
        report = json.dumps({"state": endings.pop(), "message": "The disk is full."})
        return route.fulfill(body=f"data: {report}\n\n", content_type="text/event-stream")

    page = visit(server, "/runs")
    expect(page.get_by_text("No runs yet")).to_be_visible()
    page.route("**/v1/models/", lambda route: route.fulfill(json=models))
    page.route("**/v1/models/pull*", pull)
    page.get_by_role("link", name="Agents").click()
    expect(page.get_by_text("The server has no model yet")).to_be_visible()
    page.emulate_media(color_scheme="dark")
    assert not faults_of(page, "dark-no-model")
    models.append({"handle": MODEL, "max_context_window": 4096})
    button(page, "Check again").click()
    expect(page.get_by_text("downloaded first (1.2 GB)")).to_be_visible()
    button(page, "Download and create").click()
    expect(page.get_by_role("alert")).to_have_text("The disk is full.")
    button(page, "Download and create").click()
    expect(log(page)).to_contain_text("Say hello to jay")
    (agent,) = server.http.get("/v1/agents/").json()
    assert agent["profile"] == {"assistant": True}


def test_a_refused_key_is_shown_beside_the_offer_of_a_download(visit, start_server):
    """The replies about models are stand-ins, since a test downloads nothing."""
    page = visit(start_server(), "/runs")
    refused = {"name": "openai", "kind": "openai", "ok": False, "models": 0, "error": "HTTP 401: Incorrect API key."}
    page.route("**/v1/models/providers", lambda route: route.fulfill(json=[refused]))
    page.route("**/v1/models/pull*", lambda route: route.fulfill(json={"state": "missing", "total": 1}))
    page.get_by_role("link", name="Agents").click()
    expect(button(page, "Download and create")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Incorrect API key")
    assert not faults_of(page, "light-refused-key")
    page.get_by_role("link", name="Check openai").click()
    expect(page.get_by_role("region", name="Edit openai")).to_be_visible()


def test_the_first_load_is_small_and_the_theme_is_kept(visit, scene):
    page = visit(scene, f"/agents/{scene.agent()}")  # the largest page
    expect(field(page, "Block human")).to_be_visible()
    expect(page.locator(".loading")).to_have_count(0)
    sizes = page.evaluate("performance.getEntries().map(entry => entry.transferSize ?? 0)")
    print(f"first load: {sum(sizes):,} bytes")
    assert 50_000 < sum(sizes) < 200_000
    button(page, "Auto theme").click()
    button(page, "Light theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_an_agent_is_made_edited_exported_deleted_and_imported(visit, scene):
    folder = scene.post("/folders/", name="manuals")["id"]
    page = visit(scene)
    button(page, "New agent").click()
    submit(page, "Create agent", Name="Finch", Persona="I count birds.")
    page.get_by_role("link", name="Settings").click()
    field(page, "Description").fill("Counts birds")
    field(page, "Model").fill("nowhere/none")
    button(page, "Save changes").click()
    expect(page.get_by_role("alert")).to_contain_text("nowhere")
    field(page, "Model").fill("openai/gpt-4o")
    button(page, "Save changes").click()
    expect(page.locator(".agent-head")).to_contain_text("openai/gpt-4o")
    expect(skill := page.get_by_role("checkbox", name="tidy-memory")).to_be_checked()  # an assistant has every skill
    skill.uncheck()
    listed = scene.get("/skills", agent=scene.get("/agents/", name="Finch")[0]["id"])
    others = [each["name"] for each in listed if each["eligible"] and each["name"] != "tidy-memory"]
    wait_for(lambda: scene.get("/agents/", name="Finch")[0]["profile"].get("skills") == others)
    for name in ("Ask first for memory_insert", "manuals", "tidy-memory"):
        page.get_by_role("checkbox", name=name).check()
    button(page, "Add tools").click()
    field(page, "Search tools").fill("fetch_webpage")
    page.get_by_role("dialog").get_by_role("checkbox", name="fetch_webpage").check()
    page.keyboard.press("Escape")
    expect(button(page, "Add tools")).to_be_focused()
    expect(button(page, "Remove fetch_webpage")).to_be_visible()

    def saved():
        (agent,) = scene.get("/agents/", name="Finch")
        rules = [rule["tool_name"] for rule in agent["tool_rules"] if rule["type"] == "requires_approval"]
        return agent["description"], agent["model"], agent["profile"], rules, [each["id"] for each in agent["sources"]]

    profile = {"assistant": True, "skills": [*others, "tidy-memory"]}
    wait_for(lambda: saved() == ("Counts birds", "openai/gpt-4o", profile, ["memory_insert"], [folder]))
    with page.expect_download() as download:
        button(page, "Export").click()
    exported = download.value.path().read_bytes()
    button(page, "Delete agent").click()
    submit(page, "Delete")
    field(page, "Search agents").fill("finch")
    expect(page.get_by_text("No agent has such a name")).to_be_visible()
    button(page, "Import").click()
    choose_file(page, "Choose a file", "broken.af", b"{not an agent")
    expect(page.get_by_role("alert")).to_contain_text("JSON")
    choose_file(
        page,
        "Choose a file",
        "Finch.af",
        exported.replace(b"openai/", b"lab/").replace(scene.model.url.encode(), b"https://lab.invalid/v1"),
    )
    expect(field(page, "Finch.af brings")).to_contain_text("Memory blocks: human, persona")
    expect(field(page, "Before you import")).to_contain_text("A folder is already named manuals")
    expect(page.get_by_role("dialog")).not_to_contain_text("--")
    assert not scene.get("/agents/", name="Finch")
    field(page, "In place of lab/gpt-4o").select_option("openai/gpt-4.1")
    submit(page, "Import")
    expect(field(page, "Block persona")).to_contain_text("I count birds.")
    expect(page.locator(".agent-head")).to_contain_text("openai/gpt-4.1")
    page.go_back()
    expect(field(page, "Search agents")).to_have_value("finch")
    expect(page.locator("tbody tr")).to_have_count(1)


def test_a_thousand_agents_are_shown_a_page_at_a_time(visit, start_server):
    server = start_server()
    for number in range(1000):
        server.http.post("/v1/agents/", json={"name": f"bird-{number:03}", "model": MODEL, "include_base_tools": False})
    page = visit(server)
    rows = page.locator("tbody tr")
    expect(page.get_by_text("1,000 agents")).to_be_visible()
    expect(rows).to_have_count(50)
    assert page.evaluate("performance.getEntries().filter(entry => entry.name.includes('/v1/')).length") <= 6
    button(page, "Next").click()
    expect(rows.first).to_contain_text("bird-949")
    assert page.locator("*").count() < 1500
    field(page, "Search agents").fill("bird-007")
    expect(rows).to_have_count(1)


def test_a_change_of_settings_leaves_the_rest_as_it_was(visit, scene):
    kept = {"description": "One\r\nTwo", "system": "Be\r\nbrief.", "tags": ["a,b"]}
    agent = scene.agent(**kept, profile={"skills": ["not-installed-yet"]})
    page = visit(scene, f"/agents/{agent}/settings")
    field(page, "Name").fill("Dunnock")
    button(page, "Save changes").click()
    expect(page.locator(".agent-head")).to_contain_text("Dunnock")
    page.get_by_role("checkbox", name="tidy-memory").check()
    wait_for(lambda: scene.get(f"/agents/{agent}")["profile"] == {"skills": ["not-installed-yet", "tidy-memory"]})
    assert kept.items() <= scene.get(f"/agents/{agent}").items()


def test_a_field_that_was_saved_is_not_saved_again_over_a_newer_value(visit, scene):
    agent = scene.agent()
    page = visit(scene, f"/agents/{agent}/settings")
    field(page, "Instructions").fill("Be brief.")
    for name in ("Dunnock", "Linnet", "Siskin"):
        field(page, "Name").fill(name)
        button(page, "Save changes").click()
        expect(page.locator(".agent-head")).to_contain_text(name)
        if name == "Dunnock":
            scene.patch(f"/agents/{agent}", system="Be thorough.")
    assert scene.get(f"/agents/{agent}")["system"] == "Be thorough."


def test_a_long_name_leaves_room_for_the_chat_on_a_phone(visit, scene):
    page = visit(scene, f"/agents/{scene.agent('Nightingale' * 20)}", viewport={"width": 360, "height": 640})
    expect(log(page)).to_contain_text("Say hello")
    assert log(page).evaluate("log => log.scrollWidth <= log.clientWidth")
    assert field(page, "Message").bounding_box()["height"] < 80


def test_a_page_that_fails_to_draw_says_so(visit, scene):
    page = visit(scene, "/runs")
    page.evaluate("addEventListener('error', event => event.preventDefault())")  # it is meant, this once
    page.route("**/v1/swarm", lambda route: route.fulfill(json={}))
    page.get_by_role("link", name="Swarm").click()
    expect(page.get_by_role("alert")).to_be_visible()
    page.unroute("**/v1/swarm")
    button(page, "Try again").click()
    expect(field(page, "Handoff graph")).to_be_visible()
