"""A server of its own for the search benchmarks."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server


@contextmanager
def serving(home, db):
    """Yields an HTTP client and the server's process id. An agent must name a chat model, but none is called."""
    hub = {name: value for name, value in os.environ.items() if name.upper().endswith("_PROXY") or name[:3] == "HF_"}
    env = {"HOME": str(Path.home()), "HF_HUB_OFFLINE": None, **hub}
    config = f'[defaults]\nmodel = "{MODEL}"\n[search]\n'
    with ScriptedModel() as model, Server(home, model.url, config=config, db=db, env=env) as server:
        server.http.timeout = 600
        yield server.http, server.process.pid


def post(client, path, body):
    reply = client.post(path, json=body)
    if reply.is_error:
        sys.exit(f"{path}: {reply.text}")
    return reply.json()
