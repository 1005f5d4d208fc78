"""Names of only spaces in agent files, the config and the Python API."""

import json

import pytest

import scrubjay
from tests.support.server import MODEL


def test_an_import_replaces_a_blank_name_and_says_so(http, new_agent):
    file = http.get(f"/v1/agents/{new_agent().id}/export").json()
    file["agents"][0]["name"], file["blocks"][0]["label"] = "  ", "\u200b"
    files = {"file": ("blank.af", json.dumps(file))}
    reply = http.post("/v1/agents/import", files=files).raise_for_status()
    agent = http.get(f"/v1/agents/{reply.json()['agent_ids'][0]}").json()
    assert agent["name"] == "unnamed_copy" and "unlabelled" in [block["label"] for block in agent["blocks"]]
    assert reply.text.count("was only spaces") == 2
    assert http.post("/v1/agents/import", files=files, data={"name": " "}).status_code == 422


@pytest.mark.parametrize(
    "table",
    ['memory = { " " = "x" }', '[defaults.memory]\n"" = "x"', '[[cron]]\nname = " "\nevery = "1d"\nmessage = "x"'],
)
async def test_the_config_refuses_a_blank_name(tmp_path, table):
    (tmp_path / "scrubjay.toml").write_text(f'[agents.jay]\nmodel = "{MODEL}"\n{table}\n')
    with pytest.raises(scrubjay.ScrubjayError, match=r"line \d.*(only spaces|needs a name)"):
        async with scrubjay.open(":memory:", config=tmp_path / "scrubjay.toml"):
            pass
