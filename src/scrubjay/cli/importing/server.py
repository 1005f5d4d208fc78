"""Copies a live Letta server, in many small commits. Whatever has arrived is skipped when it is run again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from scrubjay.cli.client import Client, Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.importing import shapes
from scrubjay.cli.importing.census import KINDS, Census, census
from scrubjay.cli.importing.files import batches
from scrubjay.cli.importing.source import Source
from scrubjay.cli.output import note, print_json, print_table, say
from scrubjay.domain.client_errors import ApiError

KEY_VARIABLE = "SCRUBJAY_SOURCE_KEY"
_OURS = ("conversations", "archives", "passages", "identities")
_NEVER_BROUGHT = "Runs, steps, usage figures and providers' keys are not copied."


class Copy:
    def __init__(self, source: Source, target: Client, choices: Json) -> None:
        self._source, self._target, self._choices = source, target, choices
        self.found: Census = defaultdict(set)
        self.warnings: dict[str, None] = {}
        self.failures: list[str] = []
        self._servers: dict[str, Json] = {}

    def _send(self, **lists: list[Json]) -> None:
        for kind, entries in lists.items():
            self.found[kind] |= shapes.counted(kind, entries)
        ours = {kind: lists.pop(kind) for kind in _OURS if kind in lists}
        done = self._target.post("/v1/import", {"document": lists | {"scrubjay": ours}, **self._choices})
        self.warnings |= dict.fromkeys(done["warnings"])

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        """One thing that can't be copied doesn't hold up the rest."""
        try:
            yield
        except ApiError as error:
            if error.status in (401, 403):
                raise
            self.failures.append(f"{what} could not be copied: {error}")
        except (KeyError, TypeError) as error:
            self.failures.append(f"{what} could not be copied: the source's reply has an unknown shape ({error!r}).")

    def run(self, agents: list[Json], everything: bool) -> None:
        with self._step("The MCP servers"):
            self._servers = {each["server_name"]: shapes.server(each) for each in self._source.get("/v1/mcp-servers/")}
        if everything:
            self._shared()
        for number, listed in enumerate(agents, 1):
            note(f"[{number}/{len(agents)}] {listed['name']}")
            if listed["id"] not in self.found["agents"]:
                with self._step(f"The agent {listed['name']} ({listed['id']})"):
                    self._agent(listed["id"])
        with self._step("The identities"):
            self._identities(everything)
        if everything:
            self._leftovers()

    def _shared(self) -> None:
        note("MCP servers, tools, blocks and folders")
        with self._step("The MCP servers"):
            self._send(mcp_servers=list(self._servers.values()))
        with self._step("The tools"):
            for tools in batches(self._source.every("/v1/tools/")):
                self._send(tools=tools, mcp_servers=self._servers_of(tools))
        with self._step("The blocks"):
            for blocks in batches(self._source.every("/v1/blocks/")):
                self._blocks(blocks)
        with self._step("The folders"):
            for folder in self._source.every("/v1/folders/"):
                with self._step(f"The folder {folder['name']}"):
                    self._folder(folder)

    def _blocks(self, blocks: list[Json]) -> None:
        try:
            self._send(blocks=blocks)
        except ApiError:  # a request is refused whole, so find the blocks that are at fault
            for block in blocks:
                with self._step(f"The block {block['id']}"):
                    self._send(blocks=[block])

    def _servers_of(self, tools: Iterable[Json]) -> list[Json]:
        tags = {tag for tool in tools for tag in tool.get("tags") or ()}
        return [server for name, server in self._servers.items() if f"mcp:{name}" in tags]

    def _folder(self, folder: Json) -> None:
        if folder["id"] in self.found["sources"]:
            return
        self._send(sources=[folder])
        path = f"/v1/folders/{folder['id']}/files"
        for file in self._source.every(path):
            self.found["files"].add(file["id"])
            with self._step(f"The file {file['file_name']}"):
                self._send(sources=[folder], files=[self._source.get(f"{path}/{file['id']}", include_content=True)])

    def _agent(self, id: str) -> None:
        self.found["agents"].add(id)
        try:
            state = self._source.agent(id)
        except ApiError as error:
            if error.status != 404:
                raise
            self.found["agents"].remove(id)
            self.warnings[f"{id} was deleted at the source while this ran."] = None
            return
        group = state.get("managed_group") or state.get("multi_agent_group")
        for member in group["agent_ids"] if group else ():
            if member not in self.found["agents"]:
                self._agent(member)
        if group:  # without any member that has been deleted
            group["agent_ids"] = [member for member in group["agent_ids"] if member in self.found["agents"]]
        for folder in state.get("sources") or ():
            self._folder(folder)
        archives = self._source.get("/v1/archives/", agent_id=id)[:1]
        unread = archives and archives[0]["id"] not in self.found["archives"]
        opened = self._source.open_files(id) if state.get("sources") else []
        self._send(
            agents=[shapes.agent(state, archives, opened)],
            blocks=shapes.blocks_of(state),
            tools=state["tools"],
            mcp_servers=self._servers_of(state["tools"]),
            archives=archives,
            groups=[shapes.group(group)] if group and group["agent_ids"] else [],
        )
        for passages in batches(self._source.passages(id)) if unread else ():
            self._send(passages=passages)
        self._conversations(list(self._source.histories(state)))

    def _conversations(self, histories: list[tuple[Json, list[Json]]]) -> None:
        """Their messages go in the order of the agent's own list, which here is the order of arrival."""
        for conversation, rows in histories:
            self.found["messages"] |= {row["id"] for row in rows}
            isolated = [self._source.get(f"/v1/blocks/{id}") for id in conversation.get("isolated_block_ids") or ()]
            self._send(blocks=isolated, conversations=[conversation | {"messages": []}])
        every: list[Json] = [{"of": number, "row": row} for number, (_, rows) in enumerate(histories) for row in rows]
        for some in batches(sorted(every, key=lambda each: each["row"].get("place", -1))):
            parts = defaultdict(list)
            for each in some:
                parts[each["of"]].append(each["row"])
            self._send(conversations=[histories[number][0] | {"messages": parts[number]} for number in sorted(parts)])

    def _identities(self, everything: bool) -> None:
        listed = (shapes.identity(each, self._source) for each in self._source.every("/v1/identities/"))
        for some in batches(each for each in listed if everything or self.found["agents"] & set(each["agent_ids"])):
            self._send(identities=some)

    def _leftovers(self) -> None:
        """What no agent holds."""
        with self._step("The archives"):
            for archive in self._source.every("/v1/archives/"):
                if archive["id"] not in self.found["archives"]:
                    self._send(archives=[archive])
                    self.warnings[
                        f"The archive {archive['name']} ({archive['id']}) came without its passages: Letta lists them"
                        " only through an agent. Attach it to one there, and import again."
                    ] = None
        with self._step("The groups"):
            for group in self._source.every("/v1/groups/"):
                if group["manager_type"] != "sleeptime":
                    self._send(groups=[shapes.group(group)])


def _chosen(agents: list[Json], references: list[str]) -> list[Json]:
    for reference in references:
        if not any(reference in (agent["id"], agent["name"]) for agent in agents):
            raise UsageError(f"The source has no agent with the name or id {reference!r}.")
    return [agent for agent in agents if not references or {agent["id"], agent["name"]} & set(references)]


def _agents_at(client: Client) -> list[Json]:
    try:
        return Source(client.checked()).agents()
    except ApiError as error:
        if error.status == 401:
            raise ApiError(401, f"{client.url} wants its password. Put it in {KEY_VARIABLE}.") from None
        raise
    except (KeyError, TypeError):
        raise ApiError(502, f"{client.url} doesn't answer as a Letta server does.") from None


def copy_server(source: Client, target: Client, references: list[str], choices: Json, as_json: bool) -> int:
    """Returns the exit status: 1 if anything that should have arrived is missing."""
    if source.url == target.url:
        raise UsageError(f"{source.url} is both the source and the server to copy into. Give another with --url.")
    for handle in filter(None, [choices["model"], choices["embedding"], *choices["model_map"].values()]):
        probe = {"agents": [{"id": "agent-00000000-0000-4000-8000-000000000000"}]}
        target.post("/v1/import", {"document": probe, "model": handle, "dry_run": True})
    copy = Copy(Source(source), target, choices)
    try:
        copy.run(_chosen(_agents_at(source), references), everything=not references)
    except KeyboardInterrupt:
        note("Stopped. Run the same command again to go on.")
        raise
    here = None if choices["dry_run"] else census(Source(target), copy.found)
    missing = {kind: sorted(copy.found[kind] - here[kind]) for kind in KINDS} if here is not None else {}
    counts = {KINDS[kind]: (len(copy.found[kind]), here and len(copy.found[kind] & here[kind])) for kind in KINDS}
    problems = copy.failures + [
        f"Missing {KINDS[kind]}: {', '.join(ids[:10])}{' and more' if ids[10:] else ''}"
        for kind, ids in missing.items()
        if ids
    ]
    if as_json:
        both = {kind: {"source": there, "here": arrived} for kind, (there, arrived) in counts.items()}
        print_json({"counts": both, "warnings": list(copy.warnings), "problems": problems})
    else:
        print_table(["kind", "source", "here"], [(kind, *pair) for kind, pair in counts.items()])
        for line in [*(f"warning: {text}" for text in copy.warnings), *problems, _NEVER_BROUGHT]:
            note(line)
        if choices["dry_run"]:
            say("This was a dry run. Nothing was stored.")
    return int(bool(problems))
