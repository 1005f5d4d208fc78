import json

import pytest
from letta_client.types import EmbeddingModel, Model

from tests.support.server import MODEL


def test_the_lists_have_the_sdks_shapes(client, http):
    models = [Model.model_validate(row) for row in http.get("/v1/models/").json()]
    assert [model.handle for model in models if model.is_default] == [MODEL]
    assert [model.handle for model in client.models.list(provider_name="openai")] == [
        m.handle for m in models if m.provider_name == "openai"
    ]
    assert client.models.list(provider_category=["byok"]) == []
    for row in http.get("/v1/models/embedding").json():
        EmbeddingModel.model_validate(row)
    assert ("openai/text-embedding-3-small", 1536) in [
        (m.handle, m.embedding_dim) for m in client.models.embeddings.list()
    ]


def test_the_configs_default_is_listed_though_its_provider_gives_no_list(start_server, model):
    http = start_server(config=f'[defaults]\nmodel = "lab/m"\n[providers.lab]\nbase_url = "{model.url}/nowhere"').http
    assert http.get("/v1/models/default").json() == {"handle": "lab/m", "context_window": 32_768}
    assert [row["handle"] for row in http.get("/v1/models").json() if row["is_default"]] == ["lab/m"]
    assert [(row["name"], row["ok"]) for row in http.get("/v1/models/providers").json()] == [
        ("lab", False),
        ("openai", True),
    ]


def pulled(http, **body):
    lines = http.post("/v1/models/pull", json=body).text.splitlines()
    return [json.loads(line.removeprefix("data: ")) for line in lines if line]


def test_a_remote_model_needs_no_download(http):
    assert [(report["handle"], report["state"]) for report in pulled(http)] == [(MODEL, "ready")]
    assert http.post("/v1/models/pull", json={"handle": "nobody/m"}).status_code == 404


def test_a_download_gives_its_size_first_and_the_reason_if_it_fails(http):
    pytest.importorskip("xllamacpp")
    status = http.get("/v1/models/pull", params={"handle": "local/default"}).json()
    assert (status["state"], round(status["total"] / 1e9, 1)) == ("missing", 2.5)
    last = pulled(http, handle="local/default")[-1]  # the test server may not reach the hub
    assert (last["state"], "can't be fetched" in last["message"]) == ("failed", True)
