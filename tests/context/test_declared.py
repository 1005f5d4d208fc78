from msgspec.structs import replace

from scrubjay.agents.lifecycle import update_agent
from scrubjay.store import blocks
from scrubjay.store.agents import AGENTS


async def memory(site, agent):
    return {block.label: block for block in await blocks.of_agent(site.store, agent.id)}


async def test_settings_follow_the_file_and_memory_is_kept(site):
    await site.start("[agents.A]\nsystem = 'Old.'\nmodel = 'lab/old'\ntags = ['x']\nmemory.human = 'Unknown.'")
    first = (await site.build()).agent
    assert (first.name, first.system, first.model, first.tags) == ("a", "Old.", "lab/old", ("x",))
    human = (await memory(site, first))["human"]
    await site.store.write(lambda tx: blocks.update(tx, human, replace(human, value="Keeps bees."), "agent"))
    await site.store.write(lambda tx: update_agent(tx, replace(first, name="renamed", description="Set over HTTP.")))

    await site.start("[agents.a]\nsystem = 'New.'\nmemory = { human = 'Changed.', rules = 'Be brief.' }")
    [agent] = await AGENTS.select(site.store)
    assert (agent.id, agent.name, agent.system, agent.model, agent.tags) == (first.id, "a", "New.", None, ())
    assert agent.description == "Set over HTTP."
    values = {label: block.value for label, block in (await memory(site, agent)).items()}
    assert values == {"human": "Keeps bees.", "persona": "", "rules": "Be brief."}

    await site.start("[agents.a]\nsystem = 'New.'")
    assert await AGENTS.select(site.store) == [agent]


async def test_an_agent_that_already_has_the_name_is_adopted(site):
    await site.start()
    existing = await site.create("a", model="lab/kept")
    await site.start("[defaults]\nmodel = 'lab/default'\n[agents.a]\nworkspace = 'w'")
    ctx = await site.build()
    assert (ctx.agent.id, ctx.model, ctx.workspace) == (existing.id, "lab/kept", site.root / "w")
    assert await AGENTS.count(site.store) == 1
