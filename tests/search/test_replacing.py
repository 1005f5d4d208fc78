"""`duplicate_handling=replace` keeps the old file until the new one is ready."""

import signal
from pathlib import Path

import pytest

from tests.support.rows import all_rows
from tests.support.server import MODEL
from tests.support.waiting import wait_for

CRASHING = Path(__file__).parents[1] / "support" / "crashing.py"


class Shelf:
    """An agent with a folder that holds one file."""

    def __init__(self, server, name, folder):
        self.client, self.name = server.client, name
        self.folder = self.client.folders.create(name=folder).id
        self.agent = self.client.agents.create(model=MODEL, folder_ids=[self.folder]).id
        self.old = self.settled(self.replace(b"The heron nests in May.\n" * 1500))

    def replace(self, content):
        return self.client.folders.files.upload(self.folder, file=(self.name, content), duplicate_handling="replace")

    def settled(self, file):
        def ended():
            found = self.client.folders.files.retrieve(file.id, folder_id=self.folder)
            return found.processing_status in ("completed", "error") and found

        return wait_for(ended)

    def listed(self):
        return {file.id: file.file_name for file in self.client.folders.files.list(self.folder)}

    def prompt(self, model):
        self.client.agents.messages.create(self.agent, input="hello")
        return model.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", b""), ("b.txt", b"\0\1\2" * 99), ("c.txt", b"x" * 2_000_000)],
    ids=["empty", "binary", "large"],
)
def test_a_file_that_cannot_be_read_replaces_nothing(server, model, name, content):
    shelf = Shelf(server, name, f"unreadable-{name}")
    new = shelf.settled(shelf.replace(content))
    assert new.processing_status == "error" and new.error_message
    assert shelf.listed() == {shelf.old.id: name, new.id: name.replace(".", "_(1).")}
    assert "heron" in shelf.prompt(model)


def test_the_last_of_several_replacements_stays(server, model):
    shelf = Shelf(server, "a.txt", "several")
    sent = [shelf.replace(f"The {bird} nests in June.".encode()) for bird in ("crane", "stork", "egret")]
    assert {file.file_name for file in sent} == {"a.txt"}
    shelf.settled(sent[-1])
    assert shelf.listed() == {sent[-1].id: "a.txt"}
    prompt = shelf.prompt(model)
    assert "egret" in prompt and not any(bird in prompt for bird in ("heron", "crane", "stork"))


@pytest.mark.parametrize("point", ["file_partly_indexed", "file_partly_replaced"])
def test_the_old_file_outlives_a_crash_before_the_new_one_is_in_place(start_server, model, point):
    server = start_server()
    all_rows(server.db)  # skips a store in memory
    shelf = Shelf(server, "a.txt", "crash")
    server.stop()
    (server.home / "crash-at").write_text(f"{point} 1")
    server.start([CRASHING])
    new = shelf.replace(b"The egret nests in June.\n" * 3000)
    assert server.process.wait(60) == -signal.SIGKILL
    rows = all_rows(server.db)
    assert {row["id"] for row in rows["files"]} == {shelf.old.id, new.id}
    assert [row["file_id"] for row in rows["open_files"]] == [shelf.old.id]
    server.start()
    assert shelf.settled(new).processing_status == "completed"
    assert shelf.listed() == {new.id: "a.txt"}
    prompt = shelf.prompt(model)
    assert "egret" in prompt and "heron" not in prompt
