"""`workspace_write` replaces no file that the agent has not seen."""

from tests.support.server import MODEL
from tests.support.terminal import call


def test_only_a_file_that_is_known_as_it_stands_is_replaced(start_server, tmp_path):
    server = start_server(config=f"[agents.a]\nmodel = '{MODEL}'\nworkspace = '{tmp_path}'")
    agent, notes = server.client.agents.list(name="a").items[0].id, tmp_path / "notes.txt"

    def replaces(path, *steps):
        script = "\n".join([*steps, call("workspace_write", path=path, content="new\nline")])
        said = server.client.agents.messages.create(agent, input=script).messages[-1].content
        assert ("Read it first" in said) == ((tmp_path / path).read_text() != "new\nline")
        return "Wrote" in said

    notes.write_text("one\r\n" + "x" * 39_998 + "\r\nlast\r\n")
    pages = [call("workspace_read", path="./notes.txt", start_line=line) for line in (1, 2, 3)]
    assert not replaces("notes.txt") and not replaces("notes.txt", pages[0])
    assert replaces("notes.txt", *pages[1:])
    if server.db != ":memory:":
        server.restart()
    assert replaces("notes.txt", call("workspace_edit", path="notes.txt", old_text="line", new_text="word"))
    notes.write_text("new")  # its owner has taken a line out
    assert not replaces("notes.txt") and replaces("notes.txt", pages[0])
    assert replaces("fresh.txt") and replaces("SOUL.md")  # which the system message shows
