import pytest

from tests.support import facts as fake
from tests.support.server import MODEL


class Person:
    """One audience of one agent, over HTTP."""

    def __init__(self, http, agent_id, user_id=None):
        self.http, self.agent_id, self.named = http, agent_id, {"user_id": user_id} if user_id else {}
        self.path = f"/v1/agents/{agent_id}"

    def user(self, user_id):
        return Person(self.http, self.agent_id, user_id)

    def request(self, method, path, body=None, **query):
        return self.http.request(method, self.path + path, json=body, params=self.named | query)

    def ok(self, method, path, body=None, **query):
        response = self.request(method, path, body, **query)
        assert response.is_success, response.text
        return response.json()

    def say(self, *texts):
        for text in texts:
            self.ok("POST", "/messages", {"input": text})

    def extract(self, **body):
        return self.ok("POST", "/facts/extract", body or None)

    def learn(self, *texts):
        self.say(*texts)
        self.extract()
        return self.facts()

    def facts(self, **query):
        return self.ok("GET", "/facts", **query)

    def values(self, **query):
        return [fact["text"].partition(" is ")[2].rstrip(".") for fact in self.facts(**query)]

    def import_chat(self, *dated):
        rows = [
            {"uuid": f"{day}-{n}", "sender": "human", "text": text, "created_at": f"{day}T12:00:00Z"}
            for n, (day, text) in enumerate(dated)
        ]
        chat = {"uuid": dated[0][0], "name": "Earlier", "chat_messages": rows}
        self.ok("POST", "/import-chats", {"conversations": [chat]})


@pytest.fixture(autouse=True)
def extracting(model):
    model.answer = fake.answer


@pytest.fixture
def person(http):
    def make(http=http, **profile):
        body = {"model": MODEL, "profile": {"facts": True} | profile}
        return Person(http, http.post("/v1/agents/", json=body).raise_for_status().json()["id"])

    return make


@pytest.fixture
def owner(person):
    return person()
