"""What a user does on a page."""

from contextlib import contextmanager

from playwright.sync_api import expect

DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 375, "height": 720}, "has_touch": True, "is_mobile": True}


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


def agree(page):
    """Says yes to the next warning about unsaved work. Without this, the answer is no."""
    page.once("dialog", lambda dialog: dialog.accept())


@contextmanager
def held(page, pattern, method=None):
    """Keeps the matching requests from the server until the block ends. Gives the list of their routes so far."""
    routes = []

    def hold(route):
        if method in (None, route.request.method) and holding:
            routes.append(route)
        else:
            route.fallback()

    holding = True
    page.route(pattern, hold)
    yield routes
    holding = False
    for route in routes:
        route.fallback()


def open_memory(page):
    """On a narrow screen, the panel takes the chat's place."""
    if page.viewport_size["width"] <= 1080:
        button(page, "Memory").click()
