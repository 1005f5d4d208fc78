"""Copies a running Letta server, in many small commits. A second run skips what has already arrived."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from scrubjay.domain.client_errors import ApiError
from scrubjay.domain.records import Json
from scrubjay.transfer.batches import request_batches
from scrubjay.transfer.letta_server import entries
from scrubjay.transfer.letta_server.inventory import Inventory, keys_of
from scrubjay.transfer.letta_server.reader import HttpClient, ServerReader

_EXTENSION_KINDS = ("conversations", "archives", "passages", "identities")  # under a document's `scrubjay` key


class ServerCopier:
    def __init__(
        self, source: ServerReader, target: HttpClient, options: Json, progress: Callable[[str], None]
    ) -> None:
        """`options` are fields of `POST /v1/import`. `progress` is given a line for each stage."""
        self._source, self._target, self._options, self._progress = source, target, options, progress
        self.found: Inventory = defaultdict(set)
        self.warnings: dict[str, None] = {}
        self.failures: list[str] = []
        self._servers: dict[str, Json] = {}

    def _send(self, **lists: list[Json]) -> None:
        for kind, listed in lists.items():
            self.found[kind] |= keys_of(kind, listed)
        extension = {kind: lists.pop(kind) for kind in _EXTENSION_KINDS if kind in lists}
        done = self._target.post("/v1/import", {"document": lists | {"scrubjay": extension}, **self._options})
        self.warnings |= dict.fromkeys(done["warnings"])

    @contextmanager
    def _step(self, what: str) -> Iterator[None]:
        """Records a failure and goes on, unless a key was refused."""
        try:
            yield
        except ApiError as error:
            if error.status in (401, 403):
                raise
            self.failures.append(f"{what} could not be copied: {error}")
        except (KeyError, TypeError) as error:
            self.failures.append(f"{what} could not be copied: the source's reply has an unknown shape ({error!r}).")

    def check_models(self) -> None:
        """Raises ApiError if the options name a model that the target lacks."""
        options, probe = self._options, {"agents": [{"id": "agent-00000000-0000-4000-8000-000000000000"}]}
        # A mapped handle may be of either kind. `embedding` takes both, and `model` only a chat model.
        either = [options["embedding"], *options["model_map"].values()]
        for field, handle in [("model", options["model"]), *(("embedding", each) for each in either)]:
            if handle:
                self._target.post("/v1/import", {"document": probe, field: handle, "dry_run": True})

    def run(self, agents: list[Json], everything: bool) -> None:
        with self._step("The MCP servers"):
            self._servers = {each["server_name"]: entries.server(each) for each in self._source.get("/v1/mcp-servers/")}
        if everything:
            self._shared()
        for number, listed in enumerate(agents, 1):
            self._progress(f"[{number}/{len(agents)}] {listed['name']}")
            if listed["id"] not in self.found["agents"]:
                with self._step(f"The agent {listed['name']} ({listed['id']})"):
                    self._agent(listed["id"])
        with self._step("The identities"):
            self._identities(everything)
        if everything:
            self._unattached()

    def _shared(self) -> None:
        self._progress("MCP servers, tools, blocks and folders")
        with self._step("The MCP servers"):
            self._send(mcp_servers=list(self._servers.values()))
        with self._step("The tools"):
            for tools in request_batches(self._source.list_all("/v1/tools/")):
                self._send(tools=tools, mcp_servers=self._servers_of(tools))
        with self._step("The blocks"):
            for blocks in request_batches(self._source.list_all("/v1/blocks/")):
                self._blocks(blocks)
        with self._step("The folders"):
            for folder in self._source.list_all("/v1/folders/"):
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
        for file in self._source.list_all(path):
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
            agents=[entries.agent(state, archives, opened)],
            blocks=entries.blocks_of(state),
            tools=state["tools"],
            mcp_servers=self._servers_of(state["tools"]),
            archives=archives,
            groups=[entries.group(group)] if group and group["agent_ids"] else [],
        )
        for passages in request_batches(self._source.passages(id)) if unread else ():
            self._send(passages=passages)
        self._conversations(list(self._source.histories(state)))

    def _conversations(self, histories: list[tuple[Json, list[Json]]]) -> None:
        """Sends the messages in the order of the agent's own list, since the target lists them as they arrived."""
        for conversation, rows in histories:
            self.found["messages"] |= {row["id"] for row in rows}
            isolated = [self._source.get(f"/v1/blocks/{id}") for id in conversation.get("isolated_block_ids") or ()]
            self._send(blocks=isolated, conversations=[conversation | {"messages": []}])
        every: list[Json] = [{"of": number, "row": row} for number, (_, rows) in enumerate(histories) for row in rows]
        for batch in request_batches(sorted(every, key=lambda each: each["row"].get("position", -1))):
            parts = defaultdict(list)
            for each in batch:
                parts[each["of"]].append(each["row"])
            self._send(conversations=[histories[number][0] | {"messages": parts[number]} for number in sorted(parts)])

    def _identities(self, everything: bool) -> None:
        listed = (entries.identity(each, self._source) for each in self._source.list_all("/v1/identities/"))
        for batch in request_batches(
            each for each in listed if everything or self.found["agents"] & set(each["agent_ids"])
        ):
            self._send(identities=batch)

    def _unattached(self) -> None:
        """Copies the archives and groups that no agent led to."""
        with self._step("The archives"):
            for archive in self._source.list_all("/v1/archives/"):
                if archive["id"] not in self.found["archives"]:
                    self._send(archives=[archive])
                    self.warnings[
                        f"The archive {archive['name']} ({archive['id']}) came without its passages: Letta lists them"
                        " only through an agent. Attach it to one there, and import again."
                    ] = None
        with self._step("The groups"):
            for group in self._source.list_all("/v1/groups/"):
                if group["manager_type"] != "sleeptime":
                    self._send(groups=[entries.group(group)])
