from datetime import UTC, datetime, timedelta

import pytest
from letta_client import AuthenticationError, BadRequestError, Letta, NotFoundError, PermissionDeniedError

from scrubjay.domain.errors import Invalid
from scrubjay.domain.keys import origin_of
from tests.support.rows import all_rows
from tests.support.server import MODEL
from tests.support.waiting import wait_for

PAGE = "https://shop.test"


@pytest.fixture
def key(new_key):
    return new_key()


@pytest.fixture
def sdk(keyed, key):
    return Letta(base_url=keyed.url, api_key=key.secret, max_retries=0)


@pytest.fixture
def agent(sdk):
    return sdk.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": "Ada"}]).id


def token_for(sdk, agent, *access, **more):
    return sdk.access_tokens.create(hostname=PAGE, policy=[{"type": "agent", "id": agent, "access": access}], **more)


def test_create_list_and_delete(keyed, sdk, agent):
    other = sdk.agents.create(model=MODEL).id
    first, second = token_for(sdk, agent, "read_agent"), token_for(sdk, agent, "read_agent")
    token_for(sdk, other, "read_agent")
    assert (first.hostname, first.policy.version, first.policy.data[0].id) == (PAGE, "1", agent)
    assert datetime.fromisoformat(first.expires_at) <= datetime.now(UTC) + timedelta(minutes=5)
    pages = [sdk.access_tokens.list(agent_id=agent, limit=1, offset=offset) for offset in (0, 1)]
    assert [(page.tokens[0].token, page.has_next_page) for page in pages] == [(second.id, True), (first.id, False)]
    assert first.token not in str(all_rows(keyed.db))

    sdk.access_tokens.delete(first.token)
    sdk.access_tokens.delete(pages[0].tokens[0].token)
    for gone in (first, second):
        with pytest.raises(AuthenticationError):
            sdk.with_options(api_key=gone.token).agents.retrieve(agent)
    assert len(sdk.access_tokens.list().tokens) == 1
    with pytest.raises(NotFoundError):
        sdk.access_tokens.delete(first.token)
    with pytest.raises(NotFoundError):
        token_for(sdk, "agent-00000000-0000-4000-8000-000000000000", "read_agent")
    with pytest.raises(BadRequestError, match="in the past"):
        token_for(sdk, agent, "read_agent", expires_at="2001-01-01T00:00:00Z")


def test_each_kind_of_access_opens_its_own_operations(sdk, agent):
    conversation = sdk.conversations.create(agent_id=agent).id
    run = sdk.agents.messages.create(agent, input="hello").usage.run_ids[0]
    operations = {
        "read_messages": [
            lambda c: c.agents.messages.list(agent),
            lambda c: c.conversations.list(agent_id=agent),
            lambda c: c.conversations.messages.list(conversation),
            lambda c: c.runs.retrieve(run),
            lambda c: list(c.runs.messages.stream(run)),
        ],
        "write_messages": [
            lambda c: c.agents.messages.create(agent, input="hello", max_steps=3),
            lambda c: c.conversations.create(agent_id=agent),
            lambda c: list(c.conversations.messages.create(conversation, input="hello", stream_tokens=True)),
            lambda c: list(c.conversations.messages.create("default", agent_id=agent, input="hello")),
        ],
        "read_agent": [lambda c: c.agents.retrieve(agent), lambda c: c.agents.blocks.retrieve("human", agent_id=agent)],
        "write_agent": [
            lambda c: c.agents.update(agent, description="new"),
            lambda c: c.agents.blocks.update("human", agent_id=agent, value="Ada L."),
        ],
    }
    for granted in operations:
        page = sdk.with_options(api_key=token_for(sdk, agent, granted).token)
        for needed, attempts in operations.items():
            for attempt in attempts:
                if needed == granted:
                    attempt(page)
                else:
                    with pytest.raises(PermissionDeniedError, match=needed):
                        attempt(page)


def test_a_token_cannot_widen_what_its_agent_reaches(sdk, agent):
    page = sdk.with_options(api_key=token_for(sdk, agent, "write_agent", "write_messages").token)
    block = sdk.blocks.create(label="payroll", value="private")
    with pytest.raises(PermissionDeniedError, match="block_ids"):
        page.agents.update(agent, block_ids=[block.id])
    with pytest.raises(PermissionDeniedError, match="override_model"):
        page.agents.messages.create(agent, input="hello", override_model="openai/gpt-4o")
    with pytest.raises(PermissionDeniedError):
        token_for(page, agent, "read_agent")


def test_a_token_ends_with_its_time_or_its_key_and_shares_the_keys_limit(
    keyed, holding, key, sdk, agent, new_key, short_lived
):
    policy = [{"type": "agent", "id": agent, "access": ["read_agent"]}]
    brief = holding(short_lived(key, "/v1/client-side-access-tokens", hostname=PAGE, policy=policy)["token"])
    lasting = holding(token_for(sdk, agent, "read_agent").token)
    path = f"/v1/agents/{agent}"
    wait_for(lambda: brief.get(path).status_code == 401)
    assert lasting.get(path).status_code == 200
    keyed.http.delete(f"/v1/keys/{key.name}")
    assert lasting.get(path).status_code == 401

    limited = sdk.with_options(api_key=new_key(project=key.name, rate_limit=2).secret)
    bearer = holding(token_for(limited, agent, "read_agent").token)
    assert [bearer.get(path).status_code for _ in range(2)] == [200, 429]


def test_only_the_tokens_page_may_use_it_from_a_browser(holding, key, sdk, agent):
    bearer, path = holding(token_for(sdk, agent, "read_agent").token), f"/v1/agents/{agent}"
    asking = {"access-control-request-method": "GET", "access-control-request-headers": "authorization"}
    preflight = holding(None).options(path, headers={"origin": PAGE, **asking})
    assert preflight.headers["access-control-allow-origin"] == PAGE
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    response = bearer.get(path, headers={"origin": PAGE})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, PAGE)

    assert holding(None).options(path, headers={"origin": "https://else.test", **asking}).status_code == 403
    assert bearer.get(path, headers={"origin": "https://else.test"}).status_code == 403
    assert key.get(path, headers={"origin": PAGE}).status_code == 403


def test_a_made_up_token_gets_no_page_into_an_open_server(http):
    for path in ("/v1/agents/", "/v1/health/"):
        assert http.get(path, headers={"origin": PAGE, "authorization": "Bearer sjt_made-up"}).status_code == 401


def test_origins_are_written_as_a_browser_writes_them():
    assert origin_of(" HTTPS://Shop.Test:443/cart?x ") == PAGE
    assert origin_of("http://[::1]:3000") == "http://[::1]:3000"
    assert origin_of("https://bücher.test") == "https://xn--bcher-kva.test"
    for bad in ("shop.test", "*", "https://*.test", "https://a:port", "ftp://a.test", "https://", "https://a..b"):
        with pytest.raises(Invalid):
            origin_of(bad)
