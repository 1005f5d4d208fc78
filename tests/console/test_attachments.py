import json

from playwright.sync_api import expect

from tests.attachments.files import call, picture
from tests.console.using import button, choose_file, field, log, send


def test_files_go_both_ways(visit, scene, model):
    page = visit(scene, f"/agents/{scene.agent(tools=['send_file'])}")
    for name, content in (("cat.png", picture((240, 160))), ("list.txt", b"Buy tea."), ("empty.txt", b"")):
        choose_file(page, "Attach files", name, content)
    send(page, script := call("send_file", attachment="cat.png") + call("send_file", name="a.html", text="<b>Hi"))
    expect(page.get_by_role("alert")).to_contain_text("empty.txt could not be read. It is empty.")
    expect(field(page, "Message")).to_have_value(script)
    button(page, "Remove empty.txt").click()
    button(page, "Send").click()
    with page.expect_download() as download:
        button(page, "Download a.html").click()
    assert (download.value.suggested_filename, download.value.path().read_text()) == ("a.html", "<b>Hi")
    assert "Buy tea." in (prompt := json.dumps(model.requests[0])) and "data:image/png" in prompt

    page.reload()
    expect(pictures := log(page).get_by_alt_text("cat.png")).to_have_count(2)
    expect(pictures.last).to_have_js_property("naturalWidth", 240)
    expect(button(page, "Download list.txt")).to_be_visible()
    expect(page.locator(".bubble")).not_to_contain_text("Buy tea.")
