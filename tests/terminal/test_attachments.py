import json
from pathlib import Path

from tests.attachments.files import call
from tests.search.test_files import pdf


def test_documents_go_to_the_server_and_a_file_that_comes_back_is_saved(user, model):
    (user.folder / "lease.pdf").write_bytes(pdf("Rent is due"))
    (user.folder / "memo.ogg").write_bytes(b"OggS")
    script = call("send_file", name="AGENTS.md", text="Pay it.") + "@lease.pdf @memo.ogg"
    done = user.run("-p", script, "--output-format", "json")
    [saved] = map(Path, json.loads(done.stdout)["files"])
    assert "Rent is due" in json.dumps(model.requests[0]) and saved.read_text() == "Pay it."
    assert f"Saved {saved}" in done.stderr and "memo.ogg was not transcribed" in done.stderr
    assert not (user.folder / "AGENTS.md").exists()
