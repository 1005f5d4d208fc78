"""An embedding model is refused wherever a chat model is chosen."""

from tests.support.server import MODEL

EMBEDDER = {"model": "openai/text-embedding-3-small"}


def test_an_embedding_model_is_refused_for_chat(server):
    http = server.http
    agent = http.post("/v1/agents/", json={"model": MODEL}).json()["id"]
    exported = {"file": http.get(f"/v1/agents/{agent}/export").content}
    for response in (
        http.post("/v1/agents/", json=EMBEDDER),
        http.patch(f"/v1/agents/{agent}", json=EMBEDDER),
        http.post(f"/v1/conversations/?agent_id={agent}", json=EMBEDDER),
        http.post(f"/v1/agents/{agent}/messages", json={"input": "Hi", "override_model": EMBEDDER["model"]}),
        http.post("/v1/agents/import", files=exported, data=EMBEDDER),
    ):
        assert response.status_code == 400 and "is an embedding model" in response.text, response.request
