"""OAuth for an MCP server. The library runs the flows, and keeps their state in the server's encrypted row."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import (
    AuthContext,
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoreKey,
    UserAuth,
    client_credentials,
)

from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.mcp import OAUTH_TOKENS
from scrubjay.store import mcp_servers as server_store
from scrubjay.store.sql import Store
from scrubjay.tools.mcp.endpoint import McpEndpoint
from scrubjay.tools.mcp.http import GuardedTransport

_SESSION = "api"  # the API's key stands in for a browser's session
_CHALLENGE, _ISSUER = "challenge", "issuer"


def explain(error: OAuthError) -> str:
    """The library's message, unless it only wraps one of ours, such as a refused address."""
    cause = error.__cause__
    while cause and not isinstance(cause, ScrubjayError):
        cause = cause.__cause__
    if isinstance(error, PreRegistrationRequiredError):
        return f"{error.issuer} registers no clients. Register one there and give its client_id, or use a token"
    # Further sentences are advice for the library's callers.
    return str(cause).rstrip(".") if cause else str(error).partition(". ")[0]


class _State:
    """The library's `OAuthStore`."""

    def __init__(self, store: Store, server_id: str) -> None:
        self._store, self._server_id = store, server_id

    @staticmethod
    def _name(key: StoreKey | str) -> str:
        return f"{OAUTH_TOKENS}{key}" if isinstance(key, StoreKey) and key.kind == "tokens" else str(key)

    async def get(self, key: StoreKey | str, /) -> str | None:
        return await server_store.oauth_value(self._store, self._server_id, self._name(key))

    async def compare_and_set(
        self, key: StoreKey | str, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        swap = partial(server_store.swap_oauth_value, self._server_id, self._name(key), expected, value, ttl)
        return await self._store.write(swap)

    async def put(self, key: str, value: str | None) -> None:
        if (old := await self.get(key)) != value:
            await self.compare_and_set(key, old, value, None)


class OAuth:
    def __init__(self, endpoint: McpEndpoint) -> None:
        self._endpoint, self._state = endpoint, _State(endpoint.store, endpoint.server_id)
        client = endpoint.oauth
        # With a client of its own, only one authorization server is ever used, so codes can't be mixed up.
        self._fixed_redirect = bool(client.client_id or client.client_metadata_url)
        with self._errors():
            self.auth = self._auth(configured=True)

    def _auth(self, configured: bool) -> UserAuth:
        endpoint = self._endpoint
        app = OAuthApp(
            "Scrubjay",
            store=self._state,
            client_metadata_url=endpoint.oauth.client_metadata_url,
            server_settings=self._settings if configured else None,
            http_client_factory=lambda: httpx2.AsyncClient(transport=GuardedTransport(endpoint)),
        )
        return app.auth(endpoint.url, user_id=endpoint.server_id)

    async def _issuer(self) -> str:
        """The first that the server names is kept, so that a client's secret never goes to another."""
        if not (issuer := self._endpoint.oauth.issuer or await self._state.get(_ISSUER)):
            issuer = (await self._auth(configured=False).discover()).authorization_server.issuer
            await self._state.put(_ISSUER, issuer)
        return issuer

    async def _settings(self, _: AuthContext) -> ServerSettings:
        given, client = self._endpoint.oauth, None
        if given.client_id:
            secret = self._endpoint.client_secret or None
            client = RegisteredClient(issuer=await self._issuer(), client_id=given.client_id, client_secret=secret)
        unattended = given.grant == "client_credentials"
        return ServerSettings(
            client=client,
            issuer=given.issuer,
            grant=client_credentials if unattended else None,
            scopes=given.scopes if given.scopes or unattended else None,
            allow_fixed_redirect_uri=self._fixed_redirect,
        )

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OAuthError as error:
            raise self._endpoint.failure(f"could not log you in: {explain(error)}") from None
        except ValueError as error:
            raise Invalid(f"The OAuth settings can't be used: {str(error).partition('. ')[0]}.") from None

    async def keep(self, challenge: Challenge | None) -> None:
        """A refusal names the scopes that the next login must ask for."""
        if challenge:
            await self._state.put(_CHALLENGE, challenge.model_dump_json())

    async def start_login(self, redirect_uri: str) -> str:
        if not self._fixed_redirect:
            parts = urlsplit(redirect_uri)
            redirect_uri = parts._replace(path=parts.path.rstrip("/") + "/{issuer_hash}").geturl()
        kept = await self._state.get(_CHALLENGE)
        challenge = Challenge.model_validate_json(kept) if kept else None
        if challenge and challenge.server_url != self._endpoint.url:
            challenge = None
        with self._errors():
            return (await self.auth.start_authorization(challenge, session_id=_SESSION, redirect_uri=redirect_uri)).url

    async def finish_login(self, callback_url: str) -> None:
        with self._errors():
            await self.auth.finish_authorization(callback_url, session_id=_SESSION)
        await self._state.put(_CHALLENGE, None)

    async def log_out(self) -> None:
        with self._errors():
            await self.auth.delete_tokens()
