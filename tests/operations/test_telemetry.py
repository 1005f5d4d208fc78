import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "private words"}\nSAY noted'


def play(server, *scripts):
    """Returns each turn's run id."""
    agent = server.client.agents.create(name="jay", model=MODEL, memory_blocks=[{"label": "human", "value": ""}]).id
    replies = [server.http.post(f"/v1/agents/{agent}/messages", json={"input": script}).json() for script in scripts]
    return [reply.get("run_id") or reply["usage"]["run_ids"][0] for reply in replies]


def test_metrics_count_what_happened(start_server, model):
    server = start_server()
    play(server, REMEMBER, "FAIL 400")
    agent = server.client.agents.list().items[0].id
    for text in ("WAIT never\nSAY no", "queued"):
        server.client.agents.messages.create_async(agent, input=text)
    server.http.get("/v1/made-up-path")
    text = server.http.get("/metrics").text
    samples = {
        (sample.name.removeprefix("scrubjay_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    expected = {
        ("runs_total", "api", "completed", "end_turn"): 1,
        ("runs_total", "api", "failed", "llm_api_error"): 1,
        ("run_errors_total", "format"): 1,
        ("steps_total",): 2,
        ("run_seconds_count",): 2,
        ("run_seconds_bucket", "+Inf"): 2,
        ("http_requests_total", "POST", "/v1/agents/{agent_id}/messages", "200"): 1,
        ("http_requests_total", "", "unmatched", "404"): 1,
        ("runs_running",): 1,
        ("runs_waiting",): 1,
        ("nodes",): 1,
        ("database_up",): 1,
    }
    assert {series: samples.get(series) for series in expected} == expected
    assert samples["tokens_total", "input"] > samples["tokens_total", "output"] > 0
    assert agent not in text and "made-up" not in text


def test_json_logs_carry_run_ids_and_no_secrets(start_server):
    config = "[telemetry]\nlog_requests = true\nlog_runs = true\n"
    server = start_server(config=config, env={"SCRUBJAY_LOG_FORMAT": "JSON", "SCRUBJAY_API_KEY": "admin-key"})
    done, failed = play(server, REMEMBER, "FAIL 400")
    server.http.delete("/v1/client-side-access-tokens/sjt_in-the-path")
    server.stop()
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert all({"time", "level", "logger", "message"} <= line.keys() for line in lines)
    ended = {line["run_id"]: line["status"] for line in lines if line["message"] == "run ended"}
    assert ended == {done: "completed", failed: "failed"}
    assert [line["run_id"] for line in lines if "Scripted failure" in line["message"]][-1] == failed
    assert [line["status"] for line in lines if line["message"] == "request"] == [200, 200, 400, 404]
    assert not any(secret in server.log for secret in ("admin-key", "sjt_", "private words"))


def test_a_wrong_setting_is_named(tmp_path):
    server = Server(tmp_path, db=":memory:", env={"SCRUBJAY_LOG_LEVEL": "loud"})
    assert "SCRUBJAY_LOG_LEVEL is one of debug, info" in server.run("serve", "--port", 0).stderr


@pytest.fixture
def collector():
    spans = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(span for held in sent.resource_spans for scope in held.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/v1/traces", spans
        listener.shutdown()


def test_each_run_is_one_trace_in_the_genai_conventions(start_server, collector):
    url, spans = collector
    server = start_server(config=f'[telemetry]\ntraces_url = "{url}"\n')
    runs = play(server, REMEMBER, "FAIL 400")
    server.stop()  # which sends what is left
    done, failed = ([s for s in spans if s.trace_id.hex() == run[4:].replace("-", "")] for run in runs)
    root, *children = done
    chat = "chat gpt-4o-mini"
    assert [span.name for span in done] == ["invoke_agent jay", chat, "execute_tool memory_insert", chat]
    times = [time for span in children for time in (span.start_time_unix_nano, span.end_time_unix_nano)]
    times = [root.start_time_unix_nano, *times, root.end_time_unix_nano]
    assert times == sorted(times)
    assert {span.parent_span_id for span in children} == {root.span_id}

    def attribute(span, name):
        value = next(pair.value for pair in span.attributes if pair.key == name)
        return value.string_value or value.int_value

    tokens = [attribute(span, "gen_ai.usage.input_tokens") for span in (root, children[0], children[2])]
    assert tokens[0] == tokens[1] + tokens[2] > 0
    assert attribute(children[0], "gen_ai.provider.name") == "openai"
    assert [(attribute(span, "error.type"), span.status.code) for span in failed] == [("format", 2)] * 2
    assert "private words" not in str(spans)


def test_old_streams_expire_and_their_messages_and_unfinished_runs_stay(start_server, model):
    server = start_server(config="[server]\nevent_retention_seconds = 0.5\n")
    agent = server.client.agents.create(model=MODEL, memory_blocks=[{"label": "human", "value": ""}]).id
    held = server.client.agents.messages.create_async(agent, input=REMEMBER.replace("SAY", "WAIT later\nSAY")).id
    wait_for(lambda: len(model.requests) == 2)
    (old,) = play(server, "SAY gone soon")
    wait_for(lambda: server.http.post(f"/v1/runs/{old}/stream").status_code == 410)
    assert server.client.runs.messages.list(old, order="desc").items[0].content == "gone soon"
    assert next(server.client.runs.messages.stream(held, include_pings=False)).message_type == "tool_call_message"
