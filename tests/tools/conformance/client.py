"""The client that the conformance suite starts. It uses only the API of the server in SCRUBJAY_URL."""

import fcntl
import http.client
import json
import os
import sys
import uuid
from urllib.parse import urlsplit

from scrubjay.cli.client import Client
from scrubjay.domain.client_errors import ApiError

SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
LOGINS = 3  # as many as a patient person tries

api = Client(os.environ["SCRUBJAY_URL"]).with_project(f"p{uuid.uuid4().hex}")


def settings():
    oauth = {name: CONTEXT[name] for name in ("client_id", "issuer") if name in CONTEXT}
    if "client-credentials" in SCENARIO:
        oauth["grant"] = "client_credentials"
    if SCENARIO == "auth/basic-cimd":  # only a name, which nobody fetches
        oauth["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
    return {"server_url": sys.argv[1], "oauth": oauth, "client_secret": CONTEXT.get("client_secret")}


def log_in(path):
    url = urlsplit(api.post(f"{path}/login", {"redirect_uri": "http://127.0.0.1:1/callback"})["authorization_url"])
    assert url.hostname in ("localhost", "127.0.0.1")
    browser = http.client.HTTPConnection(url.netloc)
    browser.request("GET", f"{url.path}?{url.query}")
    api.post(f"{path}/login/callback", {"callback_url": browser.getresponse().getheader("location")})


def use(path):
    tools = {tool["name"]: tool for tool in api.get(f"{path}/tools")}
    calls = [(each["name"], each["arguments"]) for each in CONTEXT.get("toolCalls", ())]
    if "json_schema_echo" in tools:
        calls = [("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"]["json_schema"]["parameters"]})]
    for name, args in calls or [(name, {"a": 5, "b": 3} if name == "add_numbers" else {}) for name in tools]:
        result = str(api.post(f"{path}/tools/{tools[name]['id']}/run", {"args": args}))
        print(name, result)
        if "scrubjay mcp login" in result:
            raise ApiError(400, result)


def main():
    path = "/v1/mcp-servers/" + api.post("/v1/mcp-servers/", {"server_name": "s", "config": settings()})["id"]
    try:
        for left in range(LOGINS, -1, -1):
            try:
                return use(path)
            except ApiError as error:
                if not left or "scrubjay mcp login" not in str(error):
                    raise
                log_in(path)
    finally:
        api.delete(path)


if __name__ == "__main__":
    # The suite starts every scenario at once, and the library would give up on its first request under that load.
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        main()
