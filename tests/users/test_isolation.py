"""What an agent learns from one audience never reaches another, whichever path wrote it and whichever reads it.

In each seed's world, an audience of each kind plants and one of each kind probes, which covers every pairing.
The seed chooses the order, the doors, which agent speaks, a user's id, and the ids that are tried. Add to `WORLDS`
to search further.
"""

import asyncio
import re
from contextlib import AsyncExitStack

import httpx
import pytest

import scrubjay
from scrubjay.api.app import all_routes
from scrubjay.api.auth.access_tokens.permissions import REQUIRED_ACCESS, route_name
from tests.support.platforms import Telegram
from tests.support.postgres import fresh_url
from tests.support.server import Server
from tests.users.isolation import doors, planting, probing, routes
from tests.users.isolation.world import ENV, FIRST_AGENTS, Site, World, config

WORLDS = [(1, "sqlite", "user"), (2, "postgres", "owner")]  # the seed, the database, and who plants with the SDK


@pytest.fixture
async def world(seed, database, tmp_path, own_model):
    async with AsyncExitStack() as cleanup:
        telegram, site = [await cleanup.enter_async_context(each) for each in (Telegram(), Site())]
        (skill := tmp_path / "skills/tea").mkdir(parents=True)
        (skill / "SKILL.md").write_text("---\ndescription: Makes tea.\n---\nBoil water.\n")
        settings = config(telegram, site, probing.added_tools())
        db = fresh_url() if database == "postgres" else tmp_path / "scrubjay.db"
        server = await asyncio.to_thread(Server(tmp_path, own_model.url, config=settings, db=db, env=ENV).start)
        cleanup.callback(server.kill)
        http = httpx.AsyncClient(base_url=server.url, headers=server.http.headers, timeout=60, trust_env=False)
        world = World(seed, server, await cleanup.enter_async_context(http), telegram, site)
        own_model.answer = world.answer
        await world.set_up(planting.PYTHON_TOOLS)
        yield world


def test_every_route_is_accounted_for():
    served = {route_name(route): route for route in all_routes()}
    exercised = routes.PROBED.keys() | routes.DOORS | routes.PUBLIC
    assert served.keys() == exercised | routes.OPERATORS and not exercised & routes.OPERATORS
    assert not [name for name in routes.OPERATORS if served[name].users or name in REQUIRED_ACCESS]
    assert REQUIRED_ACCESS.keys() <= routes.PROBED.keys()
    assert set(probing.TOOL_ROUTES) <= routes.PROBED.keys() | routes.TOOLS_ONLY.keys()


async def check_closed_routes(world):
    world.actor = user = next(person for person in world.people if person.kind == "user")
    for route in sorted(
        routes.OPERATORS | routes.DOORS | routes.PUBLIC | routes.PROBED.keys() - REQUIRED_ACCESS.keys()
    ):
        method, path = route.split(" ")
        response = await world.request(method, re.sub(r"\{\w+\}", world.agents["jay"], path or "/"), None, user.token)
        assert route in routes.PUBLIC or response.status_code in (401, 403), f"{route}: {response.text}"


async def check_python(world, monkeypatch):
    """The Python API opens the same store, once the server has let go of it."""
    for name in FIRST_AGENTS:
        await world.operator("PATCH", f"/agents/{world.agents[name]}", {"enable_sleeptime": False})
    await asyncio.to_thread(world.server.stop)
    for name, value in world.server.env.items():
        monkeypatch.setenv(name, value)
    async with scrubjay.open(world.server.db) as world.runtime:
        for person in world.people:
            text = world.secret(person, "python")
            calls = [planting.remember(text, "scratch"), ("archival_memory_insert", {"content": text})]
            await world.turn(person, doors.python, calls, text)
        for person in world.people:
            own = ("archival_memory_search", {"query": (marker := world.marker(person, "python"))})
            script = await world.turn(person, doors.python, [*probing.searches(world, person), own], specialist=True)
            assert marker in planting.results(script), person
            if person.kind != "group":
                memory = str(await world.runtime.memory(person.agent, **person.named))
                world.receive(person, memory, "Runtime.memory")


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("seed", "database", "with_sdk"), WORLDS)
async def test_what_one_audience_plants_reaches_no_other(world, with_sdk, monkeypatch):
    planted = await planting.plant_all(world, next(person for person in world.planters if person.kind == with_sdk))
    for person in world.readers:
        await probing.probe_tools(world, person)
        await probing.probe_routes(world, person, destructive=False)
    await check_closed_routes(world)
    lost = [f"{plant.person}: {plant.path}" for plant, find in planted if plant.marker not in await find()]
    for person in world.readers:
        await probing.probe_routes(world, person, destructive=True)
    stored = {tool["name"] for tool in await world.operator("GET", "/tools/", limit=1000)}
    await check_python(world, monkeypatch)
    world.read_chats()

    assert not world.leaks, "\n".join(f"{leak}, first in {where}" for leak, where in world.leaks.items())
    assert not lost
    assert world.routes == routes.PROBED.keys() | routes.TOOLS_ONLY.keys()
    untried = (stored | world.offered) - world.succeeded - {"ask"}  # that one is the client's, and is left waiting
    assert not untried, "Add a call of each to probing.py"
