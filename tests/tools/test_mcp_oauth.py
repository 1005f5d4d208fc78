import asyncio
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as LocalServer
from mcp.shared.auth import OAuthClientInformationFull

from scrubjay.domain.mcp import McpServer
from scrubjay.store import mcp_servers
from scrubjay.tools.mcp.endpoint import McpFailure
from tests.support.remains import marker, remains
from tests.tools.oauth_server import oauth_server

REDIRECT = "http://127.0.0.1:1/callback"  # never dialled: the tests read the redirect themselves


@pytest.fixture(scope="module")
def provider():
    with oauth_server() as provider:
        yield provider


@pytest.fixture
def added(api, provider):
    paths = []

    def add(config=None, **fields):
        config = {"server_url": provider.url} | (config or {})
        server = api("POST", "/mcp-servers/", server_name=marker(), config=config, **fields)
        paths.append(f"/mcp-servers/{server['id']}")
        return server, paths[-1]

    yield add
    for path in paths:
        api("DELETE", path)


def approve(api, path):
    url = api("POST", f"{path}/login", redirect_uri=REDIRECT)["authorization_url"]
    return httpx.get(url, trust_env=False).headers["location"]


def log_in(api, path):
    return api("POST", f"{path}/login/callback", callback_url=approve(api, path))


def run(api, path):
    result = api("POST", f"{path}/tools/{api('GET', f'{path}/tools')[0]['id']}/run", args={})
    return result["func_return"] or str(result)


def test_a_login_is_encrypted_masked_refreshed_once_and_revoked(api, added, provider, server, new_agent):
    agent = new_agent()
    created, path = added(agent_ids=[agent.id])
    assert created["needs_login"] and f"scrubjay mcp login {created['server_name']}" in created["last_error"]
    after = log_in(api, path)
    assert (after["logged_in"], after["needs_login"], after["last_error"]) == (True, False, None)
    assert "show_token" in [tool["name"] for tool in api("GET", f"/agents/{agent.id}/tools")]
    assert run(api, path) == "Bearer [secret]"

    provider.access.clear()
    api("PATCH", path, server_name=marker())
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: run(api, path), range(4))) == ["Bearer [secret]"] * 4
    assert provider.refreshes == 1
    for token in (*provider.access, *provider.refresh):
        assert not remains(server, token) and token not in server.log + str(api("GET", path))

    api("DELETE", f"{path}/login")
    assert not provider.refresh and "needs a login" in run(api, path)


def test_a_login_that_has_run_out_asks_for_another(api, added, provider):
    _, path = added()
    log_in(api, path)
    provider.access.clear()
    provider.refresh.clear()
    assert "run: scrubjay mcp login" in run(api, path)
    log_in(api, path)
    assert run(api, path) == "Bearer [secret]"
    assert not api("PATCH", path, config={"server_url": provider.url + "?other"})["logged_in"]


def test_only_the_owner_acts_with_the_owners_login(api, added, new_agent, model):
    agent = new_agent()
    log_in(api, added(agent_ids=[agent.id])[1])
    for user in ({}, {"user_id": "ada"}):
        api("POST", f"/agents/{agent.id}/messages", input="Hello", **user)
    assert ["show_token" in str(request.get("tools")) for request in model.requests] == [True, False]


def test_a_client_that_was_registered_by_hand(api, added, provider, server):
    secret, uri = marker(), "http://localhost:1/back"
    provider.clients["ours"] = OAuthClientInformationFull(
        client_id="ours", client_secret=secret, redirect_uris=[uri], token_endpoint_auth_method="client_secret_post"
    )
    _, path = added({"oauth": {"client_id": "ours", "redirect_uri": uri}, "client_secret": secret})
    assert secret not in str(log_in(api, path)) and run(api, path) == "Bearer [secret]"
    assert not remains(server, secret)


def test_a_login_that_goes_wrong_says_why(api, http, added):
    _, path = added()
    callback = approve(api, path)
    for url, cause in [
        ("nonsense", "unknown or expired"),
        (callback.replace("state=", "state=x"), "unknown or expired"),
        (callback.replace("code=", "error=access_denied&x="), "access_denied"),
    ]:
        response = http.post(f"/v1{path}/login/callback", json={"callback_url": url})
        assert response.status_code == 400 and cause in response.text, response.text
    for config, uri, cause in [
        ({}, "ftp://x", "http://"),
        ({}, "http://127.0.0.1:1/{x}", "placeholder"),
        ({"auth_token": "hush"}, REDIRECT, "a token or a password of its own"),
    ]:
        response = http.post(f"/v1{added(config)[1]}/login", json={"redirect_uri": uri})
        assert response.status_code == 400 and cause in response.text, response.text


@pytest.mark.parametrize("private_step", ["/resource", "/.well-known/oauth-authorization-server", "/register"])
async def test_discovery_keeps_to_public_addresses(bench, monkeypatch, private_step):
    """The one stand-in passes for public until the step in question, as after a change in DNS."""
    steps, seen = ["/mcp", "/resource", "/.well-known/oauth-authorization-server", "/register"], []

    async def answer(request):
        seen.append(request.path)
        origin = str(request.url.origin())
        if request.path == "/mcp":
            return web.Response(
                status=401, headers={"www-authenticate": f'Bearer resource_metadata="{origin}/resource"'}
            )
        endpoints = {"authorization_endpoint": f"{origin}/a", "token_endpoint": f"{origin}/t"}
        return web.json_response(
            {"resource": f"{origin}/mcp", "authorization_servers": [origin], "issuer": origin, **endpoints}
            | {"registration_endpoint": f"{origin}/register", "code_challenge_methods_supported": ["S256"]}
        )

    before = steps[: steps.index(private_step)]
    monkeypatch.setattr("scrubjay.models.public_addresses.is_public", lambda address: before[-1] not in seen)
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", answer)
    async with LocalServer(app, host="127.0.0.1") as local:
        server = McpServer(id="s", name="s", transport="streamable_http", url=str(local.make_url("/mcp")))
        await bench.store.write(lambda tx: mcp_servers.save(tx, server))
        with pytest.raises(McpFailure, match="private or local address"):
            await asyncio.wait_for((await bench.toolbox.mcp.oauth(bench.store, server, {})).start_login(REDIRECT), 30)
    assert seen == before
