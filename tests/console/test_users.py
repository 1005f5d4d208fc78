import json
from urllib.parse import quote

from playwright.sync_api import expect

from tests.console.remembering import learn, row
from tests.console.using import button, field, submit

BLOCKS = [{"label": "human", "value": "The owner."}, {"label": "policy", "value": "Refunds within 30 days."}]


def test_users_are_listed_in_pages_searched_and_chatted_as(visit, scene):
    agent = scene.agent("Listing")
    page = visit(scene, "/users")
    for number in range(27):
        scene.patch(f"/users/customer-{number:02}", name="Éva" if number == 3 else None)
    rows = page.get_by_role("table", name="Users").get_by_role("link")
    expect(rows.first).to_have_text("customer-26")
    button(page, "Next").click()
    expect(rows.first).to_have_text("customer-01")
    field(page, "Search users").fill("éva")
    expect(rows).to_have_text(["Évacustomer-03"])
    rows.click()
    expect(page.get_by_text("No agent has met this user yet")).to_be_visible()
    page.go_back()
    expect(field(page, "Search users")).to_have_value("éva")
    scene.server.http.delete("/v1/users/customer-03").raise_for_status()
    expect(page.get_by_text("No user has such a name or id")).to_be_visible()

    button(page, "Chat as a user").click()
    field(page, "Agent").select_option(agent)
    submit(page, "Open the chat", **{"User id": "new/one"})
    expect(page).to_have_url(f"{scene.url}/#/agents/{agent}?user=new%2Fone")


def test_what_an_agent_knows_of_a_user_is_corrected_exported_and_erased(visit, scene):
    agent, user = scene.agent("Desk", memory_blocks=BLOCKS, profile={"facts": True}), "a/b?c #<i>é"
    own, named = f"/agents/{agent}", {"user_id": user}
    learn(scene, agent, "My boat is Wren.", **named)
    learn(scene, agent, "My boat is Secret.")
    scene.post(f"{own}/archival-memory", text="Open on Sundays.")
    scene.post(f"/agents/{scene.agent('Shop')}/messages", input="Hello.", **named)
    page, dialog = (page := visit(scene, f"/users/{quote(user, safe='')}")), page.get_by_role("dialog")
    expect(page.get_by_role("heading", level=1)).to_have_text(user)

    expect(field(page, "Block policy")).to_contain_text("Shared")
    expect(button(page, "Edit policy")).to_have_count(0)
    button(page, "Edit human").click()
    field(page, "Value of human").fill("Sails.")
    button(page, "Save").click()
    expect(field(page, "Block human").locator(".value")).to_have_text("Sails.")
    values = [scene.get(f"{own}/core-memory/blocks/human", **query)["value"] for query in (named, {})]
    assert values == ["Sails.", "The owner."]
    button(page, "Facts").click()
    expect(field(page, "Facts").get_by_role("listitem")).to_have_count(1)
    button(page, "Correct The user's boat is Wren.").click()
    submit(page, "Save", Fact="The user's boat is Robin.")
    assert [each["text"] for each in scene.get(f"{own}/facts", **named)] == ["The user's boat is Robin."]
    button(page, "Archive").click()
    expect(row(page, "Sundays")).to_contain_text("Knowledge base")
    expect(row(page, "Sundays").get_by_role("button")).to_have_count(0)
    button(page, "New memory").click()
    submit(page, "Add memory", Text="Moors at Poole.")
    expect(row(page, "Poole")).to_be_visible()
    assert "Poole" not in str(scene.get(f"{own}/archival-memory"))
    button(page, "Forget…").click()
    field(dialog, "Words").fill("boat")
    button(dialog, "Find").click()
    expect(field(dialog, "Matches")).to_contain_text("Robin")
    expect(dialog).not_to_contain_text("Secret")
    page.keyboard.press("Escape")
    field(page, "Known to").select_option(label="Shop")
    expect(page.get_by_text("The archive is empty")).to_be_visible()

    page.get_by_role("link", name="Conversations").click()
    expect(page.get_by_role("table", name="Conversations").locator("tbody tr")).to_contain_text(["Shop", "Desk"])
    page.get_by_role("link", name="Settings").click()
    field(page, "Name").fill("Bo")
    scene.patch(f"/users/{quote(user, safe='')}", timezone="Asia/Tokyo")
    button(page, "Save").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Bo")
    with page.expect_download() as download:
        button(page, "Export").click()
    exported = download.value.path().read_text()
    assert json.loads(exported)["timezone"] == "Asia/Tokyo" and "Poole" in exported and "Secret" not in exported

    other = visit.tab(page, f"/users/{quote(user, safe='')}")
    expect(field(other, "Block human")).to_contain_text("Sails.")
    button(page, "Erase user").click()
    expect(dialog).to_contain_text(f"Erase Bo ({user})?")
    submit(page, "Erase for good")
    expect(field(page, "Search users")).to_be_visible()
    expect(other.get_by_text("Nothing is held about")).to_be_visible()
    assert scene.get(f"{own}/facts", **named) == [] and scene.get(f"{own}/facts")
