import json
import uuid

import pytest
from letta_client import APIStatusError, ConflictError, NotFoundError

from tests.support.documents import pdf, saved, word, workbook
from tests.support.waiting import wait_for

FILE_TOOLS = {"open_files", "grep_files", "semantic_search_files"}
MANUAL = "".join(f"Step {n}: turn the handle.\n" for n in range(1, 200)) + "Finally, oil the flywheel.\n"


@pytest.fixture
def folder(client):
    return client.folders.create(name=f"docs{uuid.uuid4().hex[:6]}", instructions="Read these first.")


@pytest.fixture
def upload(client, folder):
    def send(name, content, **fields):
        id = client.folders.files.upload(folder.id, file=(name, content), **fields).id

        def settled():
            file = client.folders.files.retrieve(id, folder_id=folder.id, include_content=True)
            return file.processing_status in ("completed", "error") and file

        return wait_for(settled)

    return send


def test_formats(upload):
    assert upload("a.PDF", pdf("Tide tables")).content == "[page 1]\nTide tables"
    page = b'<meta charset="windows-1251"><script>var x</script><h1>\xc4\xe0</h1><p>a &amp; b</p>'
    assert upload("a.html", page).content == "# Да\n\na & b"
    assert upload("a.csv", "name\r\nZoë\r\n".encode("utf-16")).content == "| name |\n| --- |\n| Zoë |"


def test_json_is_read_without_the_escapes_that_hide_its_words(upload):
    value = {"name": "Zoë 北京 👩\u200d🎨", "path": "C:\\u00e9", "rest": '"\n\x00\u2028\ud83d'}
    content = upload("a.json", json.dumps(value).encode()).content
    assert value["name"] in content and json.loads(content) == value


def test_a_pdfs_ligatures_are_read_as_letters(upload):
    assert upload("a.pdf", pdf(r"\256nal \257ow")).content == "[page 1]\nfinal flow"


def test_a_file_that_cannot_be_read_ends_in_error_with_the_cause(client, folder, upload):
    for name, content, cause in [
        ("scan.pdf", pdf(), "scanned"),
        ("locked.pdf", pdf("Secret", "pw"), "encrypted"),
        ("cut.pdf", pdf("Tide")[:200], "damaged"),
        ("big.txt", b"x" * 1_100_000, "limit is 1 MB"),
        ("small.docx", word("a" * (3 << 20)), "unpacks to 3 MB, and the limit is 2 MB"),
        ("blob.txt", bytes(range(256)) * 4, "binary"),
    ]:
        file = upload(name, content)
        assert file.processing_status == "error" and cause in file.error_message
    with pytest.raises(APIStatusError) as refusal:
        upload("photo.JPG", b"x")
    assert refusal.value.status_code == 415


def test_a_broken_form_is_refused(http, folder):
    for headers in ({}, {"content-type": "multipart/form-data"}, {"content-type": "multipart/form-data; boundary=x"}):
        assert http.post(f"/v1/folders/{folder.id}/upload", content=b"junk", headers=headers).status_code == 422


def test_duplicate_names(client, folder, upload):
    first = upload("a.txt", b"one")
    assert upload("a.txt", b"two").file_name == "a_(1).txt"
    assert upload("a.txt", b"three", duplicate_handling="skip").id == first.id
    with pytest.raises(ConflictError):
        upload("a.txt", b"four", duplicate_handling="error")
    upload("a.txt", b"five", duplicate_handling="replace")
    listed = client.folders.files.list(folder.id, include_content=True)
    assert {file.file_name: file.content for file in listed} == {"a.txt": "five", "a_(1).txt": "two"}


def test_folders_bring_their_tools_and_take_them_away(client, folder, new_agent):
    agent = new_agent(folder_ids=[folder.id])
    assert {tool.name for tool in agent.tools} >= FILE_TOOLS and [each.id for each in agent.sources] == [folder.id]
    assert client.folders.agents.list(folder.id) == [agent.id]
    with pytest.raises(ConflictError):
        client.folders.create(name=folder.name)
    assert client.folders.update(folder.id, description="Papers").description == "Papers"
    assert not FILE_TOOLS & {tool.name for tool in client.agents.folders.detach(folder.id, agent_id=agent.id).tools}
    client.agents.folders.attach(folder.id, agent_id=agent.id)
    client.folders.delete(folder.id)
    assert not FILE_TOOLS & {tool.name for tool in client.agents.tools.list(agent.id)}
    assert list(client.agents.folders.list(agent.id)) == []


def test_open_files_are_in_the_prompt_up_to_the_limit(client, model, folder, upload, new_agent):
    agent = new_agent(folder_ids=[folder.id], max_files_open=2)
    first, _, third = (upload(f"{name}.txt", f"text of {name} </file>".encode()) for name in "abc")
    client.agents.messages.create(agent.id, input="Hi")
    system = model.requests[-1]["messages"][0]["content"]
    assert "Read these first." in system and "1: text of c &lt;/file>" in system and "text of a" not in system
    assert client.agents.files.open(first.id, agent_id=agent.id) == [f"{folder.name}/b.txt"]
    client.agents.files.close(third.id, agent_id=agent.id)
    assert [file.is_open for file in client.agents.files.list(agent.id, limit=2)] == [False, False, True]
    assert client.agents.files.close_all(agent.id) == [f"{folder.name}/a.txt"]
    with pytest.raises(NotFoundError):
        client.agents.files.open(first.id, agent_id=new_agent().id)


def test_open_files_leave_room_in_a_small_window_and_follow_a_lower_limit(client, model, folder, upload, new_agent):
    agent = new_agent(folder_ids=[folder.id], context_window_limit=16_000)
    for name in "abcde":
        file = upload(f"{name}.txt", b"The pump needs oil every spring.\n" * 600)
        client.agents.files.open(file.id, agent_id=agent.id)
    assert client.agents.messages.create(agent.id, input="SAY fits").messages[-1].content == "fits"
    assert 30_000 < len(model.requests[-1]["messages"][0]["content"]) < 16_000 * 4 * 2 // 3
    client.agents.update(agent.id, per_file_view_window_char_limit=80)
    client.agents.messages.create(agent.id, input="Hi")
    shown = "[lines 1-2 of 600]\n1: The pump needs oil every spring.\n2: The pump needs oil every spring.\n</file>"
    assert model.requests[-1]["messages"][0]["content"].count(shown) == 5


def test_files_open_by_themselves_only_within_a_budget(client, model, folder, upload, new_agent):
    before = new_agent(folder_ids=[folder.id])
    for name in "abcd":
        upload(f"{name}.txt", MANUAL.encode())
    upload("note.txt", b"Short and whole.")
    after = new_agent()
    client.agents.folders.attach(folder.id, agent_id=after.id)
    for agent in (before, after):
        client.agents.messages.create(agent.id, input="Hi")
        files = model.requests[-1]["messages"][0]["content"].partition("<directories>")[2]
        assert len(files) < 5700 and "1: Short and whole." in files
        assert (files.count("1: Step 1: turn"), files.count('status="closed"')) == (3, 1)


def test_with_no_open_files_allowed_the_tool_returns_the_text(client, model, folder, upload, new_agent, call):
    agent, lowered = new_agent(folder_ids=[folder.id], max_files_open=0), new_agent(folder_ids=[folder.id])
    file = upload("a.txt", b"Oil the pump.")
    assert agent.max_files_open == client.agents.update(lowered.id, max_files_open=0).max_files_open == 0
    for each in (agent, lowered):
        assert "1: Oil the pump." in call(each, "open_files", file_requests=[{"file_name": "a.txt"}]).tool_return
        assert "Oil the pump." not in model.requests[-1]["messages"][0]["content"]
    with pytest.raises(ConflictError, match="max_files_open is 0"):
        client.agents.files.open(file.id, agent_id=agent.id)


def test_a_row_far_down_a_sheet_is_found_with_its_header(folder, upload, new_agent, call):
    rows = [["Part", "Note", "Price"], *([f"seal {n}", "spare", n] for n in range(300)), ["flywheel", None, 75]]
    assert upload("stock.xlsx", saved(workbook(rows))).processing_status == "completed"
    found = call(new_agent(folder_ids=[folder.id]), "semantic_search_files", query="flywheel").tool_return
    assert "## Parts\n| Part | Note | Price |\n" in found and found.endswith("| flywheel |  | 75 |")


def test_the_file_tools(client, model, folder, upload, new_agent, call):
    file = upload("manual.txt", MANUAL.encode())
    agent, name = new_agent(folder_ids=[folder.id], per_file_view_window_char_limit=100), f"{folder.name}/manual.txt"
    assert "oil the flywheel" in call(agent, "semantic_search_files", query="flywheels").tool_return
    grepped = call(agent, "grep_files", pattern=r"step \d+:", include="*.txt", offset=20, context_lines=0).tool_return
    assert grepped.startswith(
        f"Matches 21-40 of 199. For the next, call again with offset=40.\n\n{name}:21\n> 21: Step"
    )
    assert "no file's name matches" in call(agent, "grep_files", pattern="step", include="*.{txt,md}").tool_return
    assert "not a valid regular expression" in call(agent, "grep_files", pattern="(").tool_return
    call(agent, "open_files", file_requests=[{"file_name": name, "offset": 199, "length": 5}])
    assert "[lines 200-200 of 200]\n200: Finally" in model.requests[-1]["messages"][0]["content"]
    for request, cause in [({"file_name": "nope"}, "No attached file"), ({"file_name": name, "offset": 200}, "past")]:
        assert cause in call(agent, "open_files", file_requests=[request]).tool_return
    client.folders.files.delete(file.id, folder_id=folder.id)
    assert call(agent, "semantic_search_files", query="flywheel").tool_return == "No matches."
