"""What a user does on a page."""

from playwright.sync_api import expect


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def field(scope, label):
    return scope.get_by_label(label, exact=True)


def log(page):
    return page.get_by_role("log")


def send(page, text):
    field(page, "Message").fill(text)
    expect(button(page, "Send")).to_be_enabled()
    field(page, "Message").press("Enter")


def choose_file(page, name, file_name, content):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files({"name": file_name, "mimeType": "text/plain", "buffer": content})


def submit(page, action, **fields):
    """Fills in the open dialog, and waits for it to close."""
    dialog = page.get_by_role("dialog")
    for label, value in fields.items():
        field(dialog, label).fill(value)
    button(dialog, action).click()
    expect(dialog).to_have_count(0)
