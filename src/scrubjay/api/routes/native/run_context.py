"""Shows what an agent's next turn would be given, and what a past one was given and recalled."""

from typing import TypedDict

from scrubjay.api.routing import Call, Router
from scrubjay.context.description import describe, of_run
from scrubjay.context.description_types import PastRunContextJson, RunContextJson
from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.recall_notes import lines_of
from scrubjay.domain.records import Json
from scrubjay.domain.runs import ContextRequest, Entry
from scrubjay.domain.scopes import group_audience
from scrubjay.store import messages, prompts
from scrubjay.store.runs import RUNS, steps_of

router = Router("/v1")


class RecalledJson(TypedDict):
    id: str
    kind: str
    text: str


@router.get("/agents/{agent_id}/run-context", users=True)
async def retrieve_run_context(
    call: Call,
    agent_id: str,
    session_key: str | None = None,
    conversation_id: str | None = None,
    model: str | None = None,
    workspace: str | None = None,
    allow_skills: bool = True,
    entry: Entry = "api",
    shared: bool = False,
) -> RunContextJson:
    """The run context of an agent, named by id or by name, with the origin of each value."""
    if workspace and not call.caller.admin:
        raise Forbidden("Only an admin may name a folder of the server.")
    if shared and call.audience:
        raise Invalid("`shared` means a group chat, so it can't be combined with a user_id.")
    request = ContextRequest(
        agent=agent_id,
        project=call.store.project,
        conversation_id=None if conversation_id == "default" else conversation_id,
        session_key=session_key,
        workspace=workspace,
        requested_model=model,
        allow_skills=allow_skills,
        entry=entry,
        audience=(group_audience(session_key or "") or "group:any") if shared else call.audience,
    )
    return describe(await call.node.contexts.build(call.store, request, need_model=False))


@router.get("/runs/{run_id}/context", users=True)
async def list_run_contexts(call: Call, run_id: str) -> list[PastRunContextJson]:
    """The run context that each agent had at its first step in this run."""
    run, found = await RUNS.get(call.store, run_id), dict[str, Json | None]()
    for step in sorted(await steps_of(call.store, run.id), key=lambda step: step.created_at):
        if step.trace and step.agent_id not in found:
            found[step.agent_id] = await prompts.context_of(call.store, step.agent_id, step.trace.digest)
    return [of_run(stored, run) for stored in found.values() if stored]


@router.get("/runs/{run_id}/recalled", users=True)
async def list_recalled(call: Call, run_id: str) -> list[RecalledJson]:
    """The facts, messages and passages that recall added to the prompt in this run, as the model read them."""
    await RUNS.get(call.store, run_id)
    found = (line for message in await messages.of_run(call.store, run_id) for line in lines_of(message))
    return [{"id": id, "kind": id.partition("-")[0], "text": text.removeprefix("- ")} for id, text in found]
