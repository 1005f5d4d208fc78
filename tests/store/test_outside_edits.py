import apsw

from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for


def test_a_turn_follows_another_programs_edit_to_the_file(tmp_path, model):
    with Server(tmp_path, model.url, db=tmp_path / "store.db") as server:
        agent = server.client.agents.create(model=MODEL).id
        server.client.agents.messages.create(agent, input="The honey is in the cellar.")

        def prompt():
            server.client.agents.messages.create(agent, input="SAY yes")
            return str(model.requests[-1]["messages"])

        assert "cellar" in prompt()
        editor = apsw.Connection(server.db)
        editor.set_busy_timeout(30_000)
        editor.execute("UPDATE messages SET data = replace(data, 'cellar', 'attic')")
        editor.close()
        wait_for(lambda: "cellar" not in prompt())
        assert "attic" in prompt()
