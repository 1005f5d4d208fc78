import json
import subprocess

from tests.support.terminal import call


def test_rules_belong_to_the_turn_and_come_from_the_whole_repository(user, model, client, new_agent, tmp_path):
    agent, inner, other = new_agent(), user.folder / "api", tmp_path / "other"
    inner.mkdir()
    other.mkdir()
    subprocess.run(["git", "init", "-q", "-b", "trunk"], cwd=user.folder, check=True)
    (tmp_path / "AGENTS.md").write_text("Rule from above the repository.")
    (user.folder / "AGENTS.md").write_text("Indent with tabs.")
    (user.folder / "CLAUDE.md").write_text("Rule that AGENTS.md replaces.")
    (inner / "CLAUDE.md").write_text("Handlers are async.")
    (inner / "notes.txt").write_text("hive 7")

    lines = ["see @notes.txt", call("write", path="new.txt", content="x"), "third", "fourth"]
    user.run("-a", agent.id, "--permission-mode", "accept-edits", stdin="\n".join(lines), cwd=inner)
    (system,) = {request["messages"][0]["content"] for request in model.requests}
    assert system.index(str(inner)) < system.index("Indent with tabs.") < system.index("Handlers are async.")
    assert "Rule " not in system and "trunk" not in system
    assert json.dumps(model.requests[-1]).count("trunk") == 1

    user.run("-p", "hello", "-a", agent.id, cwd=other)
    sent = json.dumps(model.requests[-1])
    assert "hive 7" in sent and "Indent with tabs." not in sent and "Handlers" not in sent
    first = next(m for m in client.agents.messages.list(agent.id, order="asc") if m.message_type == "user_message")
    assert [(part.text[:5], getattr(part, "attached", False)) for part in first.content] == [
        ("see @", False),
        ("<file", True),
    ]


def test_looking_at_git_runs_no_program_that_the_repository_names(user, model):
    (user.folder / ".gitattributes").write_text("* filter=mark")
    (user.folder / "a.txt").write_text("a")
    for words in ("init -q -b trunk", "add ."):
        subprocess.run(["git", *words.split()], cwd=user.folder, check=True)
    subprocess.run(["git", "config", "filter.mark.clean", "touch ran; cat"], cwd=user.folder, check=True)
    (user.folder / "a.txt").write_text("b")
    user.ask("hello")
    assert "on trunk" in json.dumps(model.requests[-1]) and not (user.folder / "ran").exists()
