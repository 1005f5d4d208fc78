"""Makes requests for any route from /openapi.json alone, so that a new route is walked without being named here."""

import json
import re
from dataclasses import dataclass

from tests.attachments.files import file
from tests.support.rows import all_rows
from tests.support.server import MODEL

ID = re.compile(r"[a-z_]+-[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Parameters whose names don't lead to their table's.
TABLES = {
    "memory": "passages",
    "token": "access_tokens",
    "key": "api_keys",
    "source": "folders",
    "scheduled_message": "schedules",
    "delivery": "outbox",
    "to": "agents",
    "identity": "identities",
    "batch": "batches",
    "agent": "agents",
    "schedule": "schedules",
    "ids": "messages",
}


def bodies(word, agent):
    """For the routes whose schemas don't say what makes a body acceptable."""
    said = [{"role": "user", "content": word}]
    policy = {"id": agent, "type": "agent", "access": ["read_agent"]}
    return {
        "POST /v1/agents/": {"name": word, "model": MODEL, "memory_blocks": [{"label": "notes", "value": word}]},
        "POST /v1/tools/": {"source_code": f'def helper() -> str:\n    """{word}"""\n    return "{word}"'},
        "POST /v1/client-side-access-tokens": {"hostname": f"https://{word}.test", "policy": [policy]},
        "POST /v1/messages/batches": {"requests": [{"agent_id": agent, "messages": said}]},
        "POST /v1/schedules": {"name": word, "agent": agent, "message": word, "every": "7d"},
        "POST /v1/agents/{agent_id}/messages": {"input": [{"type": "text", "text": word}, file("a.ogg", word)]},
        "POST /v1/agents/{agent_id}/messages/stream": {"messages": said},
        "POST /v1/agents/{agent_id}/messages/async": {"messages": said},
        "POST /v1/conversations/{conversation_id}/messages": {"messages": said},
        "POST /v1/agents/{agent_id}/schedule": {
            "messages": said,
            "schedule": {"type": "one-time", "scheduled_at": 4_000_000_000_000},
        },
    }


@dataclass
class Operation:
    method: str
    path: str
    spec: dict
    schemas: dict

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def public(self):
        return self.spec.get("security") == []

    @property
    def path_names(self):
        return re.findall(r"{(\w+)}", self.path)

    @property
    def query(self):
        return {given["name"]: given for given in self.spec["parameters"] if given["in"] == "query"}

    @property
    def body(self):
        content = self.spec.get("requestBody", {}).get("content", {})
        return self._plain(content["application/json"]["schema"]) if "application/json" in content else None

    def _plain(self, schema):
        if "$ref" in schema:
            return self._plain(self.schemas[schema["$ref"].rpartition("/")[2]])
        options = [option for option in schema.get("anyOf", ()) if option.get("type") != "null"]
        return self._plain(options[0]) if options else schema

    def _least(self, schema, name, things):
        """The smallest value that fits the schema."""
        schema = self._plain(schema)
        match schema.get("type"):
            case _ if "enum" in schema:
                return schema["enum"][0]
            case "object":
                required = schema.get("required", ())
                return {field: self._least(schema["properties"][field], field, things) for field in required}
            case "array":
                return [self._least(schema.get("items", {}), name, things)]
            case "integer" | "number":
                return 1
            case "boolean":
                return True
        return things.id_for(name) or things.word

    def send(self, http, things, **chosen):
        """Names the `things` wherever the route takes an id, but for the parameters and fields in `chosen`."""
        path = self.path.format(**{name: chosen.get(name) or things.in_path(name) for name in self.path_names})
        query = {name: self._least(q["schema"], name, things) for name, q in self.query.items() if q["required"]}
        query |= {name: value for name, value in chosen.items() if name in self.query}
        body = None
        if self.body is not None:
            body = bodies(things.word, things.id_for("agent_id")).get(str(self)) or self._least(self.body, "", things)
            for name, schema in self.body.get("properties", {}).items():
                if name in chosen and name not in self.path_names and self._plain(schema).get("type") != "object":
                    body[name] = [chosen[name]] if self._plain(schema).get("type") == "array" else chosen[name]
        if self.path.endswith("/upload"):
            return http.post(path, params=query, files={"file": (f"{things.word}.txt", things.word)})
        return http.request(self.method, path, params=query, json=body)


def operations(server):
    described = server.http.get("/openapi.json").json()
    schemas = described["components"]["schemas"]
    return [
        Operation(method.upper(), path, spec, schemas)
        for path, methods in described["paths"].items()
        for method, spec in methods.items()
    ]


class Things:
    """What one project holds. Every text in it contains `word`."""

    def __init__(self, server, project, word):
        self.server, self.project, self.word, self.ids = server, project, word, {}

    def read(self):
        for table, rows in all_rows(self.server.db).items():
            rows = [row | {"seq": 0} for row in rows] if table == "attachments" else rows
            own = [row for row in rows if row.get("project") == self.project and "seq" in row and "id" in row]
            own.sort(key=lambda row: (self.word in str(row), row["seq"]))
            self.ids[table] = [row["id"] for row in own if table != "tombstones"]

    def id_for(self, name):
        noun = re.sub("(_id|Id)s?$", "", name)
        if noun == name and name not in TABLES:
            return None
        table = TABLES.get(noun, f"{noun}s")
        ids = next((ids for held, ids in self.ids.items() if held == table or held.endswith(f"_{table}")), None)
        return (self.ids.get(table) or ids or [None])[-1]

    def in_path(self, name):
        named = {"block_label": "notes", "tool_name": "helper", "model": self.id_for("agent_id")}
        return self.id_for(name) or named.get(name) or "1"

    def fill(self, http, walked):
        """Creates one of everything, by calling each POST route. Later passes can name what earlier ones made."""
        left = [operation for operation in walked if operation.method == "POST" and not operation.public]
        for _ in range(3):
            left = [operation for operation in left if not operation.send(http, self).is_success]
            self.read()
        # Only the admin may name a command. This one ends at once, which leaves a server with no tools.
        mcp = {"server_name": self.word, "config": {"mcp_server_type": "stdio", "command": "true", "args": []}}
        self.server.http.post("/v1/mcp-servers/", json=mcp, headers={"x-scrubjay-project": self.project})
        for operation in walked:
            if "/attach/" in operation.path:
                operation.send(http, self)
        self.read()

    def stored(self):
        """Every row that belongs to the project or names one of its things, but for keys and for indexes, which lag."""
        ids = self.all_ids()
        return {
            (table, json.dumps(row, default=str))
            for table, rows in all_rows(self.server.db).items()
            if not table.startswith(("search_", "unindexed_", "api_keys"))
            for row in rows
            if row.get("project") == self.project or ids.intersection(ID.findall(str(row)))
        }

    def all_ids(self):
        return {id for ids in self.ids.values() for id in ids}
