"""Templates: agent files with a working copy and numbered versions."""

from collections.abc import Sequence
from datetime import datetime
from typing import NotRequired, TypedDict

from scrubjay.api.responses import SuccessJson
from scrubjay.api.routes.letta.transfer import transfer_for
from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Json
from scrubjay.domain.templates import WORKING_COPY
from scrubjay.letta.templates import (
    AgentsCreate,
    DeploymentJson,
    Rollout,
    RolloutRequest,
    TemplateCreate,
    TemplateJson,
    TemplateRollback,
    TemplateSave,
    TemplateUpdate,
    template_json,
)
from scrubjay.store import templates
from scrubjay.store.paging import Page
from scrubjay.store.templates import TEMPLATES

router = Router("/v1/templates")


class NewTemplateJson(TemplateJson):
    warnings: Sequence[str]


class TemplateVersionJson(TypedDict):
    id: str
    version: str
    message: str | None
    created_at: datetime


class TemplateDetailsJson(TemplateJson):
    versions: Sequence[TemplateVersionJson]
    agent_file: Json


class TemplateChangeJson(TypedDict):
    success: bool
    message: str
    warnings: NotRequired[Sequence[str]]


class SavedTemplateJson(TemplateJson):
    rollout: Rollout | None


@router.post()
async def create_template(call: Call, body: TemplateCreate) -> NewTemplateJson:
    """Its first version is saved at once."""
    from scrubjay.transfer.templates.service import create

    template, warnings = await create(await transfer_for(call), body)
    return {**template_json(template, call.store.project), "warnings": warnings}


@router.get()
async def list_templates(call: Call, page: Page) -> list[TemplateJson]:
    return [template_json(template, call.store.project) for template in await TEMPLATES.page(call.store, page)]


@router.get("/{template_name}")
async def retrieve_template(call: Call, template_name: str) -> TemplateDetailsJson:
    """With its versions, and the agent file of the one that is named, as in `NAME:3`."""
    from scrubjay.transfer.templates.service import shown

    version = await templates.referenced(call.store, template_name)
    saved = await templates.saved_versions(call.store, version.template_id)
    listed: list[TemplateVersionJson] = [
        {"id": v.id, "version": str(v.version), "message": v.message, "created_at": v.created_at} for v in saved
    ]
    template = await TEMPLATES.get(call.store, version.template_id)
    agent_file = await shown(await transfer_for(call), template, version)
    return {**template_json(template, call.store.project), "versions": listed, "agent_file": agent_file}


@router.patch("/{template_name}")
async def update_template(call: Call, template_name: str, body: TemplateUpdate) -> TemplateChangeJson:
    """Replaces the working copy."""
    from scrubjay.transfer.templates.service import update

    warnings = await update(await transfer_for(call), (await templates.named(call.store, template_name)).id, body)
    message = "The working copy was replaced. Save it to make a version."
    return {"success": True, "message": message, "warnings": warnings}


@router.delete("/{template_name}")
async def delete_template(call: Call, template_name: str) -> SuccessJson:
    """Agents that were made from it stay."""
    template = await templates.named(call.store, template_name)
    await call.store.write(lambda tx: TEMPLATES.delete(tx, template.id))
    return {"success": True}


@router.post("/{template_name}/rollback")
async def roll_back_template(call: Call, template_name: str, body: TemplateRollback) -> TemplateChangeJson:
    """Sets the working copy to a saved version."""
    from scrubjay.transfer.templates.service import roll_back

    version = await templates.referenced(call.store, f"{template_name}:{body.version}")
    if version.version == WORKING_COPY:
        raise Invalid("Roll back to a saved version: a number, or `latest`.")
    await roll_back(await transfer_for(call), version)
    return {"success": True, "message": f"The working copy is as version {version.version} again."}


@router.post("/{template_name}/save")
async def save_template(call: Call, template_name: str, body: TemplateSave) -> SavedTemplateJson:
    """Makes the working copy the next version. With `migrate_agents` it is rolled out, as `rollout` reports."""
    from scrubjay.transfer.templates.service import save

    saved, rollout = await save(await transfer_for(call), await templates.named(call.store, template_name), body)
    return {**template_json(saved, call.store.project), "rollout": rollout}


@router.post("/{template_version}/rollout")
async def roll_out_template(call: Call, template_version: str, body: RolloutRequest) -> Rollout:
    """Brings the template's agents to this version. Those that are there already are left as they are."""
    from scrubjay.transfer.templates.service import roll_out

    return await roll_out(await transfer_for(call), await templates.referenced(call.store, template_version), body)


@router.post("/{template_version}/agents")
async def create_agents_from_template(call: Call, template_version: str, body: AgentsCreate) -> DeploymentJson:
    from scrubjay.transfer.templates.service import make_agents

    return await make_agents(await transfer_for(call), await templates.referenced(call.store, template_version), body)
