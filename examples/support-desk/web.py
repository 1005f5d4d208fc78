"""Serves the desk's page, and makes each visitor an access token: python web.py [PORT]

It needs a server with the desk's agents: scrubjay serve --config scrubjay.toml
"""

import json
import os
import secrets
import sys
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import Request, urlopen

SCRUBJAY = os.environ.get("SCRUBJAY_URL", "http://127.0.0.1:8283")
KEY = os.environ.get("SCRUBJAY_API_KEY", "")  # it stays here, and never reaches the page


def api(path, body=None):
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {KEY}"}
    with urlopen(Request(SCRUBJAY + path, body and json.dumps(body).encode(), headers)) as reply:
        return json.load(reply)


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        # A real shop takes the customer from its own login.
        cookies = SimpleCookie(self.headers.get("Cookie", ""))
        customer = cookies["customer"].value if "customer" in cookies else secrets.token_hex(16)
        if self.path == "/session":
            policy = [{"type": "agent", "id": AGENT, "access": ["read_messages", "write_messages"]}]
            made = api("/v1/client-side-access-tokens", {"hostname": ORIGIN, "policy": policy, "user_id": customer})
            session = {"url": f"{SCRUBJAY}/v1/agents/{AGENT}/ag-ui", "token": made["token"]}
            kind, body = "application/json", json.dumps(session).encode()
        else:
            kind, body = "text/html; charset=utf-8", Path(__file__).with_name("page.html").read_bytes()
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Cache-Control", "no-store")
        self.send_header("Set-Cookie", f"customer={customer}; HttpOnly; SameSite=Strict")
        self.end_headers()
        self.wfile.write(body)


try:
    AGENT = api("/v1/agents/?name=triage")[0]["id"]
except (OSError, IndexError) as error:
    sys.exit(f"No agent named triage at {SCRUBJAY} ({error}). Run: scrubjay serve --config scrubjay.toml")
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8000), Shop)
ORIGIN = f"http://127.0.0.1:{server.server_port}"
print(ORIGIN, flush=True)
server.serve_forever()
