import json
from pathlib import Path

from tests.attachments.files import call
from tests.search.test_files import pdf
from tests.support.waiting import wait_for


def test_documents_go_to_the_server_and_a_file_that_comes_back_is_saved(user, model):
    (user.folder / "lease.pdf").write_bytes(pdf("Rent is due"))
    (user.folder / "memo.ogg").write_bytes(b"OggS")
    script = call("send_file", name="AGENTS.md", text="Pay it.") + "@lease.pdf @memo.ogg"
    done = user.run("-p", script, "--output-format", "json")
    [saved] = map(Path, json.loads(done.stdout)["files"])
    assert "Rent is due" in json.dumps(model.requests[0]) and saved.read_text() == "Pay it."
    assert f"Saved {saved}" in done.stderr and "memo.ogg was not transcribed" in done.stderr
    assert not (user.folder / "AGENTS.md").exists()


def test_a_message_with_a_bad_file_can_be_sent_again_with_all_that_it_had(user, model):
    (user.folder / "lease.pdf").write_bytes(b"%PDF-1.4 cut short")
    chat = user.chat()
    chat.say("!echo half$((1+1))way", "half2way")
    chat.say("When is it due? @lease.pdf ", "lease.pdf could not be read", "Press Up to get it back")
    assert not model.requests
    (user.folder / "lease.pdf").write_bytes(pdf("Rent is due"))
    chat.press("\x1b[A")
    wait_for(lambda: chat.text.count("When is it due?") == 2)
    chat.press("\r")
    sent = json.dumps(wait_for(lambda: chat.text and model.requests)[0])
    assert all(text in sent for text in ("When is it due?", "Rent is due", "half2way"))
