"""The chat, in a real pseudo-terminal."""

import os
import re

from scrubjay.cli.terminal.state import State
from tests.support.scripted_model import Step, text_of
from tests.support.terminal import IDLE, User, call
from tests.support.waiting import wait_for

ENTER, ESC, UP, DOWN, CTRL_C, CTRL_D, SHIFT_TAB = "\r", "\x1b", "\x1b[A", "\x1b[B", "\x03", "\x04", "\x1b[Z"


def last_said(model):
    return text_of(model.requests[-1]["messages"][-1])


def test_a_chat_shows_markdown_and_memory_edits_and_is_resumed(user, model):
    chat = user.chat()
    edit = call("memory_replace", label="persona", old_string="direct and brief", new_string="thorough")
    chat.say(edit + "\nSAY Done.", "● memory persona", "- direct and brief", "+ thorough", "● Done.")

    lines = [f"line {number}" for number in range(60)]
    markdown = "# Plan\n\nUse **bold** and List<T>.\n\n```\n" + "\n".join(lines) + "\n```\n\n1. one\n2. two"
    model.answer = lambda request: Step(text=markdown)
    screen = chat.say("plan", "● Plan", "Use bold and List<T>.", "2 two")
    assert re.findall(r"line \d+", screen) == lines  # taller than the screen, yet each line is there once
    chat.press(CTRL_D)
    assert chat.exit_status() == 0

    user.chat(columns=120).wait("+ thorough", "❯ plan", "● Plan", IDLE)


def test_a_line_typed_before_the_first_prompt_is_sent(user, server):
    with State(user.home, server.url, user.folder).lock:  # holds the start up, as a download does
        chat = user.chat()
        wait_for(lambda: not chat.process.getecho())
        chat.press(f"one\ntwo{ENTER}")
    chat.wait("● echo: one", "two", IDLE)
    chat.press(CTRL_D)
    assert chat.exit_status() == 0 and chat.process.getecho()


def test_the_editor_has_lines_history_and_completion(user, model):
    (user.folder / "src").mkdir()
    (user.folder / "src/hives.txt").write_text("hive 7 is weak")
    chat = user.chat()
    chat.wait(IDLE)
    chat.press(f"one\ntwo\\{ENTER}three{ESC}{ENTER}see @hiv")
    chat.wait("src/hives.txt")
    chat.press(f"\t{ENTER}{ENTER}")
    chat.wait("● echo: one", IDLE)
    assert last_said(model).startswith("one\ntwo\nthree\nsee @src/hives.txt") and "hive 7" in last_said(model)

    chat.say("short", "echo: short")
    chat.press(UP)
    chat.wait("echo: short", "❯ short")
    chat.press(f"{CTRL_C}/comp")
    chat.wait("/compact", "Summarise older")
    chat.press(CTRL_C * 3)
    assert chat.exit_status() == 0


def test_esc_and_ctrl_c_cancel_the_run_and_keep_the_chat(user, model, client, new_agent):
    agent = new_agent()
    chat = user.chat("-a", agent.id)
    for count, key in enumerate((ESC, CTRL_C), 1):
        chat.say(f"WAIT never\nSAY late {count}")
        wait_for(lambda: chat.text and len(model.requests) == count)  # noqa: B023
        chat.press(key)
        chat.wait(f"late {count}", "Cancelled.", IDLE)
    chat.say("still here", "echo: still here")
    assert [run.status for run in client.runs.list(agent_id=agent.id).items] == ["completed", "cancelled", "cancelled"]


def test_changes_ask_first_and_show_what_they_would_do(user, model):
    target = user.folder / "calc.py"
    target.write_text("x = 1\n")
    chat = user.chat()
    chat.say(call("edit", path="calc.py", old_string="1", new_string="2"))
    chat.wait("- x = 1", "+ x = 2", "Allow this?")
    assert target.read_text() == "x = 1\n"
    chat.press("y")
    chat.wait("Changed calc.py.", IDLE)
    assert target.read_text() == "x = 2\n"

    chat.say(call("shell", command="rm calc.py"))
    chat.wait("● shell rm calc.py", "Allow this?")
    chat.press("t")
    chat.wait("Why not?")
    chat.press(f"I need it{ENTER}")
    chat.wait("● done:", "● done:", IDLE)
    assert target.exists() and "I need it" in last_said(model)

    chat.say(call("shell", command="echo a >> log") + "\nSAY first")
    chat.wait("Allow this?")
    chat.press("a")
    chat.wait("● first", IDLE)
    user.ask(call("shell", command="echo a >> log"))
    assert (user.folder / "log").read_text() == "a\na\n"

    chat.press(SHIFT_TAB)
    chat.wait("accept-edits")
    chat.say(call("write", path="new.txt", content="hi\n"), "● write new.txt", "+ hi")


def test_typing_ahead_never_answers_a_question(user, model):
    chat = user.chat()
    chat.say("WAIT typed\n" + call("shell", command="touch x"))
    chat.wait("Thinking")
    chat.press("yay")
    chat.wait("❯ yay")
    model.release("typed")
    chat.wait("Allow this?")
    chat.press(ESC)
    chat.wait("Cancelled.", "❯ yay")
    chat.press(ENTER)
    chat.wait("echo: yay")
    assert os.listdir(user.folder) == []


def test_a_cancel_stops_a_command_and_the_agent_learns_what_it_did(user, model):
    chat = user.chat("--permission-mode", "unrestricted")
    chat.say(call("shell", command="echo half$((1+1))way; touch begun; sleep 100") + "\nWAIT never\nSAY late")
    wait_for(lambda: chat.text and (user.folder / "begun").exists())
    chat.press(ESC)
    chat.wait("The user stopped the command.", "Cancelled.", IDLE)
    chat.say("next", "echo: next")
    assert "half2way" in str(model.requests[-1]["messages"])


def test_a_pending_approval_and_a_running_turn_are_taken_up_on_resume(user, model):
    first = user.chat()
    first.say(call("shell", command="touch x") + "\nWAIT later\nSAY All done.")
    first.wait("Allow this?")
    first.kill()

    second = user.chat("--permission-mode", "unrestricted")
    second.wait("still waiting", "● shell touch x", "Allow this?")
    second.press("y")
    wait_for(lambda: second.text and len(model.requests) == 2)
    second.kill()

    third = user.chat()
    third.wait("Rejoining")
    model.release("later")
    assert third.wait("● All done.", IDLE).count("● All done.") == 1
    assert os.listdir(user.folder) == ["x"]


def test_a_second_terminal_leaves_the_first_ones_question_alone(user):
    first = user.chat()
    first.say(call("shell", command="echo once >> log") + "\nSAY First done.")
    first.wait("Allow this?")
    second = user.chat()
    second.wait("Another terminal has a turn")
    second.say("hello")
    second.wait("Waiting for another turn")
    first.press("y")
    first.wait("● First done.")
    second.wait("echo: hello")
    assert (user.folder / "log").read_text() == "once\n"


def test_a_dropped_connection_rejoins_the_run(tmp_path, start_server, model):
    server = start_server(db=tmp_path / "store.db")
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        chat = user.chat()
        chat.say("WAIT back\nSAY Made it.")
        wait_for(lambda: chat.text and model.requests)
        server.kill()
        chat.wait("Lost the connection")
        server.start()
        model.release("back")
        assert chat.wait("● Made it.", IDLE).count("● Made it.") == 1
    assert len(server.client.runs.list().items) == 1


def test_a_handoff_is_shown_and_the_chat_follows_it(tmp_path, start_server):
    config = '[agents.triage]\n[[agents.triage.navigation]]\nto = "refunds"\nexecute_message = "SAY Paid."\n'
    config += '[agents.refunds]\nmodel = "openai/gpt-4o"\nmemory = { policy = "Thirty days." }\n'
    with User(tmp_path, SCRUBJAY_URL=start_server(config=config).url) as user:
        chat = user.chat("-a", "triage")
        chat.say(call("navigate_to_refunds"), "triage handed over to refunds", "Paid.")
        chat.wait("refunds · openai/gpt-4o")
        chat.say("/memory policy", "Thirty days.")
        chat.kill()
        chat = user.chat()
        shown = chat.wait("◆ refunds", "triage handed over to refunds", "⇢ SAY Paid.", "● Paid.", IDLE)
        assert shown.count("⇢") == 2
        chat.say("/agents triage", "triage has the conversation again")
        chat.say("/memory policy", "has no block")
        chat.say("/research bees", "Use the skill research. bees", "Open a source")


def test_no_control_character_reaches_the_terminal_and_no_color_is_obeyed(user, model):
    user.env["NO_COLOR"] = "1"
    chat = user.chat("--permission-mode", "unrestricted")
    chat.say(call("shell", command=r"printf '\033]0;owned\007\033[2J'"), "␛]0;owned", "● done:")
    model.answer = lambda request: Step(text="\x1b]0;owned\x07 &#27;]0;owned&#7; &#x202e; [link](http://example.com)")
    chat.say("go", "link (http://example.com)")
    assert b"\x1b]" not in chat.raw and "\u202e".encode() not in chat.raw and not chat.screen.title
    assert not re.search(rb"\x1b\[(?:[\d;]*;)?[349][0-8][;m]", chat.raw)


def test_commands_about_the_agent(user, server, client, new_agent):
    agent, other = new_agent(), new_agent(name="picked-by-filter")
    chat = user.chat("-a", agent.id)
    chat.say("/rename magpie", "now magpie")
    chat.say("/pin", "Pinned magpie")
    assert State(user.home, server.url, user.folder).pins() == [agent.id]
    chat.say("/model")
    chat.wait("Models")
    chat.press(f"4.1{ENTER}")
    chat.wait("The model is now openai/gpt-4.1", IDLE)
    assert (client.agents.retrieve(agent.id).name, client.agents.retrieve(agent.id).model) == (
        "magpie",
        "openai/gpt-4.1",
    )

    chat.say("/remember I keep bees", "echo: Save this to your memory: I keep bees")
    chat.say("/search bees", "❯ /search", "you", "I keep bees")
    chat.say("/memory", "human", "Name: Ada.")
    chat.say("/context", "tokens (", "Messages")
    assert re.search(r"(?s)Model calls +1\n.*Cost +\$0\.0.*today +\$0\.0", chat.say("/usage", "this month"))
    chat.say("/skills", "❯ /skills\n\n  ")
    chat.say("/mcp", "❯ /mcp\n\n  ")
    chat.say("/help", "/fork", "Shift-Tab")
    chat.say("/memroy", "Did you mean /memory?")
    chat.say("/unpin", "Unpinned")
    assert chat.text.count("✗") == 1

    chat.say("/agents")
    chat.wait("Agents")
    chat.press(f"picked-by{ENTER}")
    chat.wait("◆ picked-by-filter")
    chat.say("/exit")
    assert chat.exit_status() == 0
    assert user.ask("hi")["agent_id"] == other.id


def test_commands_about_the_conversation(user, model):
    def context_of(word):
        chat.say(word, f"echo: {word}")
        return [text_of(message) for message in model.requests[-1]["messages"] if message["role"] == "user"]

    chat = user.chat()
    context_of("forgotten")
    chat.say("/clear", "The context is empty")
    assert context_of("main") == ["main"]
    chat.say("/fork", "in a copy")
    assert context_of("forked") == ["main", "forked"]
    chat.say("/new", "new conversation")
    assert context_of("fresh") == ["fresh"]

    chat.say("/resume")
    chat.wait("Conversations", "fresh", "Fork: forked")
    chat.press(DOWN + DOWN + ENTER)
    chat.wait("❯ /resume", "◆", IDLE)
    assert context_of("back") == ["main", "back"]
    chat.say("/compact", "The context went from")


def test_a_start_with_pins_offers_them(user, server, new_agent):
    State(user.home, server.url, user.folder).pin(new_agent(name="pinned-one").id)
    chat = user.chat()
    chat.wait("❯ pinned-one", "pinned ·")
    chat.press(ENTER)
    chat.wait("◆ pinned-one", IDLE)


def test_a_call_that_was_asked_about_keeps_its_heading_in_a_replay(user):
    chat = user.chat()
    chat.say(call("shell", command="echo hive"))
    chat.wait("Allow this?")
    chat.press("y")
    chat.wait("done: hive", IDLE)
    chat.say("/resume default", "❯ /resume default", "● shell echo hive", "done: hive")
