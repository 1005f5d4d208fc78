"""Walks every route of /openapi.json with no key, a read-only key, another project's key and an access token."""

import pytest

from scrubjay.api.auth.access_tokens.permissions import REQUIRED_ACCESS
from tests.keys.walking import ID, Things, operations
from tests.support.changes import listening
from tests.support.waiting import wait_for

SECRET_WORD = "canary"


@pytest.fixture(scope="module")
def walked(keyed):
    return operations(keyed)


def filled(keyed, new_key, walked, project, word):
    http, things = new_key(project=project), Things(keyed, project, word)
    things.fill(http, walked)
    wait_for(lambda: not http.get("/v1/runs/active").json())
    things.read()
    return http, things


@pytest.fixture(scope="module")
def owner(keyed, new_key, walked):
    return filled(keyed, new_key, walked, "owner", SECRET_WORD)


@pytest.fixture
def things(owner):
    """The owner's things, which no test may change."""
    before = owner[1].stored()
    yield owner[1]
    assert owner[1].stored() == before


def leaks(response, things):
    asked = str(response.request.url) + response.request.read().decode()
    unasked = {id for id in ID.findall(response.text) if id not in asked}
    return SECRET_WORD in response.text or unasked & things.all_ids()


def test_the_walk_reaches_real_things(owner, walked):
    """Or the refusals below would prove nothing."""
    http, things = owner
    reads = [op for op in walked if op.method == "GET" and op.path_names and not op.public]
    missed = [str(op) for op in reads if op.send(http, things).status_code not in (200, 204, 501)]
    assert len(missed) < len(reads) / 6, missed
    kinds = "agents blocks conversations messages runs steps passages files mcp_servers schedules access_tokens"
    kinds += " attachments"
    assert [kind for kind in kinds.split() if not things.ids[kind]] == []


@pytest.mark.parametrize("secret", [None, "wrong", "sjk_unknown", "sjt_unknown"])
def test_no_key(holding, walked, things, secret):
    http = holding(secret)
    for operation in walked:
        response = operation.send(http, things)
        assert response.status_code == 401 or operation.public, operation
        assert not leaks(response, things), operation


def test_only_these_routes_need_no_key(walked):
    public = {operation.path for operation in walked if operation.public}
    # The console's files hold no data, and a webhook checks a secret of its own.
    others = {path for path in public if not path.startswith(("/console", "/hooks/", "/v1/hooks/", "/favicon"))}
    assert others - {"/"} == {"/v1/health/", "/v1/ready", "/openapi.json"}


def test_a_read_only_key(new_key, owner, walked, things):
    http = new_key(project="owner", rights="read")
    for operation in walked:
        response = operation.send(http, things)
        if operation.method == "GET":
            assert response.status_code == operation.send(owner[0], things).status_code != 500, operation
        elif not operation.public and response.status_code != 403:
            reads = operation.path.rstrip("/").endswith(("/search", "/stream", "/export", "/generate-schema", "/mcp"))
            assert operation.method == "POST" and reads, operation


def test_no_read_is_reported_as_a_change(keyed, owner, walked, things):
    """Or a client that reads again after each change would never rest."""
    with listening(owner[0]) as stream:
        for operation in walked:
            if operation.method == "GET":
                operation.send(owner[0], things)
        keyed.http.post("/v1/config/reload").raise_for_status()
        assert stream.until(kind="config") == [{"kind": "config"}]


def test_a_key_for_metrics(new_key, walked, things):
    http = new_key(project="owner", rights="metrics")
    open_to_it = [str(op) for op in walked if not op.public and op.send(http, things).status_code != 403]
    assert open_to_it == ["GET /metrics"]


def test_another_projects_key(keyed, new_key, walked, things):
    """Names the owner's things in each path, query and body parameter in turn, among the caller's own."""
    http, own = filled(keyed, new_key, walked, "other", "sparrow")
    faults = []
    for operation in sorted(walked, key=lambda operation: (operation.method == "DELETE", -len(operation.path))):
        names = [*operation.path_names, *operation.query, *(operation.body or {}).get("properties", ())]
        foreign = {name: id for name in names if (id := things.id_for(name))}
        choices = [foreign, *({name: id} for name, id in foreign.items())]
        choices += [{"query": SECRET_WORD}] if "query" in names else [{}] if operation.method == "GET" else []
        for chosen in choices:
            response = operation.send(http, own, **chosen)
            in_path = chosen.keys() & set(operation.path_names)
            answered = response.is_success and in_path and response.text != "[]"
            if answered or leaks(response, things) or response.status_code == 500:
                faults.append(f"{operation} {chosen}: {response.status_code} {response.text[:200]}")
    assert not faults, "\n".join(faults)


def test_an_access_token_for_another_agent(keyed, holding, walked, owner):
    http, things = owner
    agent = http.post("/v1/agents/", json={"model": "openai/gpt-4o-mini"}).json()["id"]
    policy = [{"id": agent, "type": "agent", "access": sorted(set(REQUIRED_ACCESS.values()))}]
    token = http.post("/v1/client-side-access-tokens", json={"hostname": "https://a.test", "policy": policy}).json()
    bearer, before = holding(token["token"]), things.stored()
    for operation in walked:
        response = operation.send(bearer, things)
        if str(operation) == "GET /openai/v1/models":  # it names no agent, and lists the token's own
            assert len(response.json()["data"]) == 1 and not leaks(response, things)
            continue
        assert response.status_code == 403 or operation.public, operation
        # Naming its own agent beside another's thing opens nothing either.
        bearer.params = {"agent_id": agent} if operation.path_names else {"conversation_id": agent}
        url = response.request.url.copy_merge_params(bearer.params)
        response = bearer.request(operation.method, url, content=response.request.read())
        assert response.status_code == 403 or operation.public, operation
        bearer.params = {}
    assert things.stored() == before


def test_every_route_that_tokens_may_use_exists(walked):
    assert set(REQUIRED_ACCESS) <= {str(operation).rstrip("/") for operation in walked}
