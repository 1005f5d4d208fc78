"""What the shared parts promise to every page. Each test draws a few of them, in the real frame."""

import pytest
from playwright.sync_api import expect

from tests.console.using import PHONE, agree, button, field, held

# `view` is the source of a component. It sees the modules' exports, `done` to note its actions, and `state`.
MOUNT = """async () => {
  const base = document.querySelector("script[type=module]").src;
  const names = "lib/ui lib/api lib/observable lib/loading lib/route parts/button parts/dialog parts/form parts/table";
  const modules = await Promise.all(names.split(" ").map((name) => import(new URL(`${name}.js`, base))));
  const { html, render, post, upload, Observable, useObserved, useFilter, usePages, Button, DialogButton, Form, Field,
    Select, SearchBox, Table, PagedTable } = Object.assign({}, ...modules);
  Object.assign(window, { done: [], state: new Observable(%s) });
  const holder = Object.assign(document.createElement("div"), { className: "page" });
  document.querySelector("main").append(holder);
  render(html`<${%s} />`, holder);
}"""
PEOPLE = """() => html`<${Table} label="People" rows=${useObserved(state).map((id) => ({ id }))} columns=${{
  Name: ({ id }) => id,
  Actions: ({ id }) => html`<${Button} label="Deny ${id}" onClick=${() => {
    done.push(id);
    state.set(state.value.filter((each) => each !== id));
  }}>Deny<//>`,
}} />`"""
NOTE = """() => {
  const form = (close) => html`<${Form} onCancel=${close} onSubmit=${(fields) => post("folders/", fields)}>
    <${Field} label="Name" name="name" required />
  <//>`;
  return html`${form()}<${DialogButton} title="Note" content=${form}>Open<//>`;
}"""


@pytest.fixture
def draw(visit, scene):
    def mount(view, state="null", **options):
        page = visit(scene, "/nowhere", **options)
        expect(page.get_by_text("There is no such page")).to_be_visible()
        page.evaluate(MOUNT % (state, view))
        return page

    return mount


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def warns_on_reload(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', { cancelable: true }))")


def test_a_double_click_acts_once(draw):
    page = draw("""() => {
      const name = useObserved(state) ? "Stop" : "Send";
      return html`<div class="row">
        <${Button} key=${name} onClick=${() => state.set(done.push(name) === 1)}>${name}<//>
        <${Button} onClick=${() => done.push("quick")}>Quick<//>
        <${Button} onClick=${() => post("agents/search", {})}>Slow<//>
      </div>`;
    }""")
    button(page, "Send").dblclick(delay=30)  # another button has taken its place
    button(page, "Quick").dblclick(delay=30)  # it has ended between the clicks
    for _ in range(3):
        page.keyboard.down("Enter")  # a key that is held
    page.keyboard.up("Enter")
    button(page, "Stop").click()
    assert page.evaluate("done") == ["Send", "quick", "quick", "Stop"]
    with held(page, "**/agents/search") as requests:
        for _ in range(2):
            button(page, "Slow").click()
        assert warns_on_reload(page)
    expect(button(page, "Slow")).to_have_attribute("aria-busy", "false")
    assert len(requests) == 1 and not warns_on_reload(page)


def test_rows_stay_under_the_pointer(draw):
    page = draw(PEOPLE, '["Ann", "Bob", "Cy"]')
    names = page.locator("tbody td:first-child")
    place = middle(button(page, "Deny Bob"))
    page.mouse.move(*place)
    page.evaluate('state.set(["Stranger", "Bob", "Cy"])')
    expect(names).to_have_text(["No longer in this list", "Bob", "Cy", "Stranger"])
    assert middle(button(page, "Deny Bob")) == place
    page.mouse.dblclick(*place, delay=30)
    page.mouse.move(0, 0)
    expect(names).to_have_text(["Stranger", "Cy"])
    assert page.evaluate("done") == ["Bob"]

    # Something above the list pushes it down by a row.
    first, second = middle(button(page, "Deny Stranger")), middle(button(page, "Deny Cy"))
    page.mouse.move(*second)
    page.locator(".table").evaluate("(table, by) => { table.style.marginTop = `${by}px` }", second[1] - first[1])
    page.mouse.down()
    page.mouse.up()
    expect(page.locator(".toast")).to_contain_text("nothing was done")
    assert page.evaluate("done") == ["Bob"]


def test_a_finger_hits_neither_twice_nor_a_row_that_has_just_moved(draw):
    page = draw(PEOPLE, '["Ann", "Bob", "Cy"]', **PHONE)
    # The events' times are set, so that a busy machine doesn't make two taps slow.
    page.evaluate("""() => {
      window.time = performance.now = () => now;
      Object.defineProperty(Event.prototype, "timeStamp", { get: time });
    }""")
    place = middle(button(page, "Deny Ann"))
    for now, expected in [(1000, ["Ann"]), (1200, ["Ann"]), (1580, ["Ann"]), (3000, ["Ann", "Bob"])]:
        page.evaluate("now => { window.now = now }", now)
        page.touchscreen.tap(*place)
        assert page.evaluate("done") == expected, now


def test_edits_are_not_lost_without_a_word(draw, scene):
    page = draw(NOTE)
    asked = []
    page.on("dialog", lambda question: (asked.append(question.message), question.dismiss()))
    page.evaluate("location.hash = '/elsewhere'")
    name, dialog = field(page, "Name").first, page.get_by_role("dialog")
    name.fill("x")
    name.fill("")
    assert not warns_on_reload(page)
    name.fill("   ")
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_have_text("Name can't be only spaces.")
    assert warns_on_reload(page)
    for leave in (page.get_by_role("link", name="Runs").click, lambda: page.evaluate("history.back()")):
        with page.expect_event("dialog"):
            leave()
        expect(page).to_have_url(f"{scene.url}/#/elsewhere")
    expect(page.get_by_text("There is no such page")).to_be_visible()

    button(page, "Open").click()
    page.keyboard.press("Escape")  # the edits are not in it
    expect(dialog).to_have_count(0)
    button(page, "Open").click()
    field(dialog, "Name").fill("draft")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    button(dialog, "Close").click()
    expect(field(dialog, "Name")).to_have_value("draft")
    button(dialog, "Cancel").click()
    expect(dialog).to_have_count(0)
    assert len(asked) == 5

    name.fill("saved")
    with page.expect_response("**/v1/folders/"):
        button(page, "Save").click()
    expect(page.locator("form [aria-busy=true]")).to_have_count(0)
    page.evaluate("history.back()")
    expect(page).to_have_url(f"{scene.url}/#/nowhere")
    assert len(asked) == 5


def test_a_save_that_fails_after_its_form_has_gone_says_so(draw):
    page = draw(NOTE)
    button(page, "Open").click()
    field(page.get_by_role("dialog"), "Name").fill("x" * 501)
    with held(page, "**/v1/folders/"):
        page.keyboard.press("Enter")
        expect(page.locator("dialog [aria-busy=true]")).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.locator(".toast")).to_contain_text("Save failed.")
    field(page, "Name").fill("unwanted")
    agree(page)
    page.get_by_role("link", name="Runs").click()
    expect(page.get_by_role("heading", name="Runs", exact=True)).to_be_visible()


def test_arrow_keys_in_a_picker_choose_nothing(draw):
    view = """() => html`<${Select} label="Pick" value=${useObserved(state)} options=${[..."abc"].map((x) => [x, x])}
      onChange=${(value) => done.push(value) && state.set(value)} />`"""
    page = draw(view, '"a"')
    picker = field(page, "Pick")
    for last, shown in [("Tab", "a"), ("Escape", "a"), ("Enter", "c")]:
        for key in ("ArrowDown", "ArrowDown"):
            picker.press(key)
        expect(page.get_by_text("Press Enter to choose")).to_be_visible()
        picker.press(last)
        expect(picker).to_have_value(shown)
    picker.select_option("b")
    assert page.evaluate("done") == ["c", "b"]


def test_a_lists_filter_and_page_survive_back_and_an_emptied_page_steps_back(draw, scene):
    ids = [scene.agent(name) for name in ("tit-1", "tit-2", "tit-3", "other")]
    page = draw("""() => {
      const [search, setSearch] = useFilter("search");
      const pages = usePages("agents/", { query_text: search }, { size: 2, on: ["agents"] });
      return html`<${SearchBox} label="Search" value=${search} onChange=${setSearch} />
        <${PagedTable} label="Found" pages=${pages} columns=${{ Name: (each) => each.name }} empty="Nothing" />`;
    }""")
    rows = page.locator("tbody tr")
    field(page, "Search").fill("tit-")
    expect(rows).to_have_text(["tit-3", "tit-2"])
    button(page, "Next").click()
    page.mouse.move(0, 0)
    expect(rows).to_have_text(["tit-1"])
    page.evaluate("location.hash = '/elsewhere'")
    expect(field(page, "Search")).to_have_value("")
    page.go_back()
    expect(field(page, "Search")).to_have_value("tit-")
    expect(rows).to_have_text(["tit-1"])
    scene.server.http.delete(f"/v1/agents/{ids[0]}").raise_for_status()
    expect(rows).to_have_text(["tit-3", "tit-2"])
    expect(page).to_have_url(f"{scene.url}/#/nowhere?search=tit-")
