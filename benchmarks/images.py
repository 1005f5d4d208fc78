"""Times a text turn after twenty 3 MB photos, and measures the server's memory while five such turns run at once.

python -m benchmarks.images [--source FOLDER]
"""

import argparse
import base64
import io
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

from benchmarks.processes import cpu_seconds, memory_mib
from tests.support.server import MODEL, Server

PHOTOS, AT_ONCE, ROUNDS = 20, 5, 15
REPLY = {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Nice."}}]}


class Model(BaseHTTPRequestHandler):
    """Answers without parsing the request, so that the time is the server's."""

    protocol_version, disable_nagle_algorithm, last_size = "HTTP/1.1", True, 0

    def answer(self, data):
        self.send_response(200)
        self.send_header("content-length", str(len(body := json.dumps(data).encode())))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.answer({"data": [{"id": MODEL.partition("/")[2]}]})

    def do_POST(self):
        Model.last_size = len(self.rfile.read(int(self.headers["content-length"])))
        self.answer(REPLY)

    def log_message(self, *_):
        pass


def photo() -> bytes:
    """12 megapixels of grain, in a JPEG of about 3 MB."""
    grain = Image.effect_noise((1333, 1000), 30).resize((4000, 3000), Image.Resampling.BICUBIC)
    grain.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=84)
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", help="the src folder of another version to measure")
    source, data = parser.parse_args().source, photo()
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{model.server_port}/v1"
    with tempfile.TemporaryDirectory() as home, Server(home, url, env={"PYTHONPATH": source}, fresh=True) as server:

        def send(conversation: str, content: object = "And now?") -> float:
            began, body = time.perf_counter(), {"input": content, "streaming": False}
            server.http.post(f"/v1/conversations/{conversation}/messages", json=body).raise_for_status()
            return (time.perf_counter() - began) * 1000

        agent = server.http.post("/v1/agents/", json={"model": MODEL}).json()["id"]
        first = server.http.post("/v1/conversations/", params={"agent_id": agent}, json={}).json()["id"]
        for number in range(PHOTOS):
            given = {"media_type": "image/jpeg", "data": base64.b64encode(data + bytes([number])).decode()}
            send(first, [{"type": "text", "text": f"Photo {number}."}, {"type": "image", "source": given}])
        forks = [server.http.post(f"/v1/conversations/{first}/fork").json()["id"] for _ in range(AT_ONCE)]
        server.restart()  # so that the peak of memory is that of the text turns
        after_restart, pid = send(first), server.process.pid
        began, times = cpu_seconds(pid), [send(first) for _ in range(ROUNDS)]
        cpu = (cpu_seconds(pid) - began) * 1000 / ROUNDS
        with ThreadPoolExecutor(AT_ONCE) as pool:
            for _ in range(3):
                list(pool.map(send, forks))
        peak = memory_mib(pid, "VmHWM")
    print(f"photos of {len(data) / 1e6:.1f} MB; {Model.last_size / 1e6:.1f} MB sent in a text turn")
    print(f"median {statistics.median(times):.0f} ms, of CPU {cpu:.0f} ms, after a restart {after_restart:.0f} ms")
    print(f"peak memory with {AT_ONCE} at once: {peak:.0f} MiB")


if __name__ == "__main__":
    main()
