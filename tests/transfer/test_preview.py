"""A preview describes an agent file, and neither stores nor runs any of it."""

import json

from tests.support.server import MODEL


def test_a_preview_lists_what_needs_trust_and_runs_no_hook(server, tmp_path):
    hook, ran = tmp_path / "hook.py", tmp_path / "ran"
    hook.write_text(f"open({str(ran)!r}, 'w').close()\ndef before(**_): pass\n")
    http = server.http
    agent = http.post("/v1/agents/", json={"name": "previewed", "model": MODEL, "profile": {"recall": 7}}).json()
    text = json.dumps(http.get(f"/v1/agents/{agent['id']}/export").json())
    text = text.replace('"recall": 7', f'"hooks": {{"before_model_resolve": "{hook}:before"}}')
    fields = {"preview": "true", "append_copy_suffix": "false"}
    result = http.post("/v1/agents/import", files={"file": text}, data=fields).json()
    assert result["preview"]["agents"] == [{"name": "previewed", "model": MODEL, "name_taken": True}]
    assert result["preview"]["risks"] == ["set hooks"] and result["agent_ids"] == []
    assert http.post("/v1/agents/import", files={"file": text}).status_code == 400
    assert not ran.exists() and http.get("/v1/agents/count?query_text=previewed").json() == 1
    assert http.post("/v1/agents/import", files={"file": text}, data={"trust": "true"}).is_success and ran.exists()
