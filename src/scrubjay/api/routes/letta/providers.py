"""The model providers that the server is set up with. They are changed in the config, not here."""

from typing import NoReturn, TypedDict

from scrubjay.api.responses import NoticeJson
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Invalid, NotFound, NotSupported
from scrubjay.domain.scopes import derived_id
from scrubjay.models.endpoints import find_endpoints
from scrubjay.store.paging import Page

router = Router("/v1/providers")


class ProviderJson(TypedDict):
    id: str
    name: str
    provider_type: str
    provider_category: str
    base_url: str
    region: str | None
    api_key: None


def _providers(call: Call) -> dict[str, ProviderJson]:
    config = call.node.config
    endpoints = [each for each in find_endpoints(config.providers, config.environ).values() if not each.discovered]
    return {
        (id := derived_id("provider", each.name)): {
            "id": id,
            "name": each.name,
            "provider_type": each.kind,
            "provider_category": "base",
            "base_url": each.public_url,
            "region": each.config.region,
            "api_key": None,
        }
        for each in endpoints
    }


@router.get("/")
async def list_providers(
    call: Call, page: Page = Page(order="asc"), name: str | None = None, provider_type: str | None = None
) -> list[ProviderJson]:
    """Keys are never shown."""
    found = list(_providers(call).values())[:: 1 if page.order == "asc" else -1]
    end = found.index(await retrieve_provider(call, page.before)) if page.before else None
    start = found.index(await retrieve_provider(call, page.after)) + 1 if page.after else 0
    named = [each for each in found[start:end] if name in (None, each["name"])]
    return [each for each in named if provider_type in (None, each["provider_type"])][: page.limit]


@router.get("/{provider_id}")
async def retrieve_provider(call: Call, provider_id: str) -> ProviderJson:
    if provider := _providers(call).get(provider_id):
        return provider
    raise NotFound(f"Provider {provider_id} not found.")


@router.post("/{provider_id}/check")
async def check_provider(call: Call, provider_id: str) -> NoticeJson:
    """Asks the provider for its models now."""
    name = (await retrieve_provider(call, provider_id))["name"]
    for status in await call.node.models.check_providers():
        if status.name == name and not status.ok:
            raise Invalid(f"The provider {name} can't be used. {status.error}")
    return {"message": f"The provider {name} answers."}


@router.post("/", name="create_provider")
@router.post("/check", name="check_new_provider")
@router.patch("/{provider_id}", name="update_provider")
@router.delete("/{provider_id}", name="delete_provider")
async def change_provider(call: Call) -> NoReturn:
    """Always refused."""
    raise NotSupported("Providers and their keys belong to the server: use `scrubjay setup`, or edit scrubjay.toml.")
