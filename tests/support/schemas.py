"""Checks real replies against the schemas in a server's /openapi.json."""

import json
from fnmatch import fnmatch

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from scrubjay.api.app import all_routes
from scrubjay.api.route_tree import RouteTree


class ReplyChecker:
    """Stricter than the document: a field that a reply's type doesn't name is a fault too."""

    def __init__(self, server):
        self.document, self._routes = server.http.get("/openapi.json").json(), RouteTree(all_routes())
        self.faults, self.succeeded = [], set()
        for name, schema in self.document["components"]["schemas"].items():
            if "properties" in schema and name != "Document":  # an agent file has more than an import reads
                schema["additionalProperties"] = False

    def __call__(self, response):
        request = response.request
        route = self._routes.match(request.method, request.url.raw_path.partition(b"?")[0].decode())[0]
        operation = self.document["paths"][route.path.replace(":path}", "}")][route.method.lower()]
        status, sent = response.status_code, response.headers.get("content-type", "").partition(";")[0]
        label = f"{operation['operationId']} {status} {sent}"
        if (described := operation["responses"].get("default" if status >= 400 else str(status))) is None:
            self.faults.append(f"{label}: the status is not described")
            return
        schemas = [each["schema"] for kind, each in described.get("content", {}).items() if fnmatch(sent, kind)]
        if response.read() and not schemas:
            self.faults.append(f"{label}: the media type is not described")
        elif schemas:
            validator = Draft202012Validator(schemas[0] | {"components": self.document["components"]})
            for value in _values(sent, response.text):
                if error := best_match(validator.iter_errors(value)):
                    self.faults.append(f"{label}: at {error.json_path}, {error.message[:500]}")
        if status < 400:
            self.succeeded.add(operation["operationId"])


def _values(media_type, text):
    if media_type == "text/event-stream":
        return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]
    return [json.loads(text) if media_type == "application/json" and text else text][: len(text)]
