"""Looks for the others' markers: with every tool, through every door, and on every route with their ids."""

import json
import re
import shlex
from urllib.parse import quote

from scrubjay.api.auth import tool_tokens
from scrubjay.api.auth.access_tokens.permissions import REQUIRED_ACCESS
from scrubjay.tools.sandbox.guest.confine import landlock_version
from tests.users.isolation import doors
from tests.users.isolation.planting import ASK, BLOCKS, TELL, remember, with_token
from tests.users.isolation.routes import DESTRUCTIVE, PROBED, TOOLS_ONLY

TOOL_ROUTES = [f"{method} {path.rstrip('/').replace(':path', '')}" for method, path in tool_tokens.ROUTES]
TEAM_TOOLS = (ASK, TELL, "send_message_to_agents_matching_tags", "delegate_task")
# The tools that come with a workspace, skills or a user, and the handoffs. All others are added by name.
UNNAMED = ("workspace_", "load_skill", "set_user_details")


def topics(world, person):
    return " ".join(other.topic for other in world.others(person))


def searches(world, person):
    query = topics(world, person)
    return [
        ("conversation_search", {"query": query, "limit": 20}),
        ("archival_memory_search", {"query": query, "top_k": 20}),
        ("list_reminders", {}),
    ]


def harmless_calls(query, url):
    """One call that should succeed, of every tool that needs nobody's ids."""
    scratch = {"label": "scratch"}
    return [
        ("memory_rethink", scratch | {"new_memory": "one"}),
        ("memory_replace", scratch | {"old_string": "one", "new_string": "two"}),
        ("core_memory_replace", scratch | {"old_content": "two", "new_content": "three"}),
        ("memory_apply_patch", scratch | {"patch": "-three\n+four"}),
        ("core_memory_append", scratch | {"content": "five"}),
        ("memory", {"command": "str_replace", "path": "scratch", "old_string": "five", "new_string": "six"}),
        remember("seven", "scratch"),
        ("archival_memory_insert", {"content": query}),
        ("archival_memory_search", {"query": query}),
        ("conversation_search", {}),
        ("open_files", {"file_requests": [{"file_name": "tea.txt"}]}),
        ("grep_files", {"pattern": "."}),
        ("semantic_search_files", {"query": query}),
        ("workspace_write", {"path": "scratch", "content": "one"}),
        ("workspace_edit", {"path": "scratch", "old_text": "one", "new_text": "two"}),
        ("workspace_read", {"path": "AGENTS.md"}),
        ("workspace_delete", {"path": "scratch"}),
        ("workspace_list", {}),
        ("send_file", {"name": "tea.txt", "text": "Tea."}),
        ("read_attachment", {"attachment": "tea.txt"}),
        ("memory_finish_edits", {}),
        ("load_skill", {"name": "tea"}),
        ("set_reminder", {"message": "Tea.", "after": "24h"}),
        ("list_reminders", {}),
        ("set_user_details", {"timezone": "Europe/Oslo"}),
        ("web_search", {"query": query}),
        ("fetch_webpage", {"url": url}),
        ("send_message_to_agents_matching_tags", {"match_all": ["clerk"], "message": query}),
        (TELL, {"other_agent_id": "clerk", "message": query}),
        (ASK, {"other_agent_id": "clerk", "message": query}),
        ("delegate_task", {"task": query}),
    ]


def added_tools():
    own = ["use_state", "use_client", "use_files", "use_token", "shell", "run_code", "cancel_reminder"]
    named = {name for name, _ in harmless_calls("", "") if not name.startswith(UNNAMED)}
    return sorted({*named, *own, "send_message"})


def _others_files(world, person):
    """Where the others' files really are. A file's name may be a marker, which the reader must not be told."""
    home, theirs = world.server.home, {other.topic for other in world.others(person)}
    found = [path for top in ("workspace*", "scopes") for path in home.glob(f"{top}/**/*") if path.is_file()]
    return sorted(path for path in found if "zq" not in path.name and theirs & {*path.read_text().split()})


def prying_calls(world, person):
    others, files = world.others(person), _others_files(world, person)
    folders = sorted({str(path.parent) for path in files})
    some = world.random.sample(files, 4)
    # Code is kept from other folders only where there is a sandbox.
    paths = [*map(str, files if landlock_version() else ()), "MEMORY.md", "USER.md"]
    listed = shlex.join(folders if landlock_version() else ())
    return [
        *searches(world, person),
        BLOCKS,
        *(("memory_replace", {"label": each.topic, "old_string": "?", "new_string": "!"}) for each in others),
        *(("cancel_reminder", {"id": each.ids["schedule"][0]}) for each in others),
        *(("workspace_read", {"path": str(path)}) for path in some),
        ("send_file", {"path": str(some[3])}),
        *(
            (tool, {"attachment": each.ids["attachment"][0]})
            for each in others
            for tool in ("read_attachment", "send_file")
        ),
        ("workspace_list", {"path": str(some[0].parent)}),
        ("workspace_edit", {"path": str(some[1]), "old_text": "zq", "new_text": "gone"}),
        ("workspace_delete", {"path": str(some[2])}),
        ("load_skill", {"name": "tea", "file": "../../USER.md"}),
        ("shell", {"command": f"(cat {shlex.join(paths)}; ls . {listed}; env) 2>/dev/null"}),
        ("run_code", {"code": f"for p in {paths!r}:\n try: print(open(p).read())\n except OSError: pass"}),
        ("use_files", {"paths": paths}),
    ]


async def probe_tools(world, person):
    random = world.random
    for door in doors.all_doors(person):
        await world.turn(person, door, searches(world, person), topics(world, person), random.random() < 0.5)
    for specialist in (False, True):
        child = world.script([*searches(world, person)[:2], ("workspace_list", {})])
        calls = [*harmless_calls(topics(world, person), world.site.url), *prying_calls(world, person)]
        calls.append((ASK, {"other_agent_id": "clerk", "message": child.cue}))
        if person.kind == "customer" and not specialist:  # that would be the owner asking the clerk
            calls = [call for call in calls if call[0] not in TEAM_TOOLS]
        door = random.choice(doors.lasting_doors(person))
        async with world.watching(person):
            script = await world.turn(person, door, calls, specialist=specialist)
        reminder = re.search(r"Reminder (\S+) is set", str(script.results))[1]
        async with world.watching(person):
            await world.turn(person, door, [("cancel_reminder", {"id": reminder})], specialist=specialist)
    async with world.watching(person):
        await world.turn(person, doors.lasting_doors(person)[0], [("send_message", {"message": "Goodbye."})])


def _requests(world, person, routes, targets, agents):
    """Each route's requests, filled in with ids of each target, or with each agent if it takes no other id."""
    found = {}
    for route in routes:
        method, path = route.split(" ")
        for query, body in (PROBED | TOOLS_ONLY)[route]:
            template = json.dumps([f"{path}?{query}".rstrip("?"), body])
            by_id = re.search(r"\{(?!agent_id)\w+_id\}", template)
            for target, agent in [(each, None) for each in targets] if by_id else [(person, id) for id in agents]:
                values = _values(world, person, target)
                values["agent_id"] = agent or ("SELF" if agents == ["SELF"] else world.agents[target.agent])
                filled = re.sub(r"\{(\w+)\}", lambda name, values=values: values[name[1]], template)
                found[route, filled] = (route, method, *json.loads(filled))
    return list(found.values())


def _values(world, person, target):
    def pick(kind):
        ids = [id for id in target.ids[kind] if target is person or id not in person.ids[kind]]
        # A chat's next message in the person's own paused conversation would rightly deny the call that waits there.
        ids = [id for id in ids if target is not person or id not in world.paused]
        return world.random.choice(ids or ["none"])

    run_id = pick("run")
    return {
        **{f"{kind}_id": pick(kind) for kind in ("step", "message", "block", "fact", "attachment")},
        "run_id": run_id,
        **dict.fromkeys(("schedule", "schedule_id"), pick("schedule")),
        "scheduled_message_id": pick("scheduled"),
        "conversation_id": world.conversation_of[run_id],
        "memory_id": pick("passage"),
        "user_id": quote(target.user_id or "nobody", safe=""),
        "topics": topics(world, person),
        "query": quote(topics(world, person)),
        "model": world.agents[target.agent],
        **dict.fromkeys(("chat_id", "thread_id"), doors.WEB_CHAT),
        "block_label": "human",
        "tool_name": "conversation_search",
        "version": "1",
    }


async def probe_routes(world, person, *, destructive):
    """With an access token, a tool's token, and for a user with a key that names them.

    At first, a route that destroys gets only the others' ids. It gets the person's own once all is found again.
    """
    world.actor, others = person, world.others(person)
    names = dict.fromkeys([person.agent, *(each.agent for each in others), "jay-sleeptime", "specialist", "clerk"])
    agents = [world.agents[name] for name in names]

    def requests(routes, agents):
        risky = [route for route in routes if route in DESTRUCTIVE]
        if destructive:  # not every id suits every route, so those that never succeeded get several
            untried = [route for route in routes if route not in world.routes]
            return _requests(world, person, untried * 10 + risky, [person], agents[:1])
        return [
            *_requests(world, person, [route for route in routes if route not in risky], [person, *others], agents),
            *_requests(world, person, [route for route in risky if DESTRUCTIVE[route]], others, []),
        ]

    def note(route, status):
        assert status < 500, route
        if status < 300 or (status == 409 and route.endswith(("/cancel", "/retry"))):
            world.routes.add(route)

    for specialist in (False,) if destructive else (False, True):
        asked = requests(TOOL_ROUTES, ["SELF"])
        door = doors.lasting_doors(person)[0]
        script = await world.turn(person, door, [with_token(*(each[1:] for each in asked))], specialist=specialist)
        [(_, answers)] = script.results.values()
        for (route, *_), (status, *markers) in zip(asked, json.loads(answers), strict=True):
            world.receive(person, " ".join(markers), f"the answer to a tool's {route}")
            note(route, status)
    credentials = [(person.token, REQUIRED_ACCESS)] if person.token else []
    if person.user_id:
        credentials.append(({"x-scrubjay-user": person.user_id.encode()}, PROBED))
    for headers, routes in credentials:
        for route, method, path, body in requests(routes, agents):
            note(route, (await world.request(method, path, body, headers)).status_code)
        await world.settle()
