"""Azure OpenAI, Bedrock and Vertex, with their real credential libraries, made-up credentials and only loopback."""

import base64
import json
import os
import struct
import sys
import zlib
from types import SimpleNamespace

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from scrubjay.context.known_secrets import secret_variables
from scrubjay.domain.errors import ModelError, NotFound
from scrubjay.domain.messages import Image, Reasoning, Text, ToolCall, ToolResult, new_message
from scrubjay.domain.prompts import Usage
from scrubjay.models.aws_events import AwsEventParser
from scrubjay.models.providers import Provider
from tests.models.stand_in import WEATHER, ask, assert_fits, fail, listing, say, stream

ANSWER = {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]}
CLAUDE_SAYS = (
    {"type": "message_start", "message": {"usage": {"input_tokens": 5}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Hi"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
)
AWS_KEYS = {"AWS_ACCESS_KEY_ID": "AKIDMADEUP", "AWS_SECRET_ACCESS_KEY": "made-up", "AWS_SESSION_TOKEN": "made-up-token"}


@pytest.fixture
def environ(monkeypatch, tmp_path, lab):
    """Sets variables for the libraries, which find nothing of the developer's and ask no metadata service."""
    for name in os.environ.copy():
        if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "IDENTITY_", "MSI_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)

    def put(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    nowhere = str(tmp_path / "none")
    put(AWS_CONFIG_FILE=nowhere, AWS_SHARED_CREDENTIALS_FILE=nowhere, BOTO_CONFIG=nowhere)
    put(AWS_EC2_METADATA_DISABLED="true", CLOUDSDK_CONFIG=nowhere)
    put(HTTP_PROXY=lab.root, HTTPS_PROXY=lab.root, NO_PROXY="127.0.0.1")  # any other request would end here
    put(NO_GCE_CHECK="true", GOOGLE_APPLICATION_CREDENTIALS=nowhere)
    put(AZURE_TOKEN_CREDENTIALS="ManagedIdentityCredential", IDENTITY_ENDPOINT=f"{lab.root}/token", IDENTITY_HEADER="h")
    return put


def frame(payload, **headers):
    fields = b""
    for name, value in headers.items():
        name = f":{name.replace('_', '-')}".encode()
        fields += bytes([len(name)]) + name + b"\x07" + len(value).to_bytes(2) + value.encode()
    body = json.dumps(payload).encode()
    prelude = struct.pack("!II", len(fields) + len(body) + 16, len(fields))
    message = prelude + zlib.crc32(prelude).to_bytes(4) + fields + body
    return message + zlib.crc32(message).to_bytes(4)


def event(name, payload):
    return frame(payload, message_type="event", event_type=name, content_type="application/json")


def frames(*parts):
    async def reply(_):
        return web.Response(body=b"".join(parts), content_type="application/vnd.amazon.eventstream")

    return reply


def invoked(*events):
    return frames(*(event("chunk", {"bytes": base64.b64encode(json.dumps(each).encode()).decode()}) for each in events))


def assert_fits_anthropic(body, version):
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    assert body.pop("anthropic_version") == version and "model" not in body
    assert_fits(MessageCreateParamsStreaming, body | {"model": "m", "stream": True})


async def test_azure_with_a_key_calls_a_deployment_as_its_model(lab, catalog):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    deployments = listing({"id": "main", "model": "gpt-5-mini"}, {"id": "cheap", "model": "gpt-4o"})
    lab.pages = {"/openai/deployments": deployments, "/openai/v1/responses": ANSWER}
    lab.pages["/openai/v1/chat/completions"] = say("Hi")
    models = catalog({"AZURE_OPENAI_ENDPOINT": lab.root, "AZURE_OPENAI_API_KEY": "secret"})
    for name in ("main", "cheap"):
        assert (await models.complete([f"azure/{name}"], ask(tools=[WEATHER], temperature=0))).model == f"azure/{name}"
    assert [(r.path, r.body["model"], "temperature" in r.body) for r in lab.requests[1:]] == [
        ("/openai/v1/responses", "main", False),
        ("/openai/v1/chat/completions", "cheap", True),
    ]
    assert_fits(ResponseCreateParamsStreaming, lab.bodies[0])
    assert {request.headers["authorization"] for request in lab.requests} == {"Bearer secret"}
    assert models.info("azure/main").context_window == 272_000
    assert (await models.price_entry("azure/cheap")).id == "gpt-4o"


async def test_a_past_request_to_azure_names_the_deployment_without_the_extras_too(lab, catalog):
    deployments = listing({"id": "cheap", "model": "gpt-4o"})
    lab.pages = {"/openai/deployments": deployments, "/openai/v1/chat/completions": say("Hi")}
    models, prompt = catalog({"AZURE_OPENAI_ENDPOINT": lab.root, "AZURE_OPENAI_API_KEY": "secret"}), ask()
    form = (await models.complete(["azure/cheap"], prompt)).form
    for with_extras in (True, False):
        _, body = await models.request_body("azure/cheap", prompt, form, with_extras=with_extras)
        assert body["model"] == lab.bodies[-1]["model"] == "cheap"


async def test_azure_signs_in_with_entra_and_needs_no_list_of_deployments(lab, catalog, environ):
    pytest.importorskip("azure.identity")

    async def token(request):
        assert request.query["resource"] == "https://cognitiveservices.azure.com"
        return web.json_response({"access_token": "entra-token", "expires_on": 2**32, "token_type": "Bearer"})

    lab.pages = {"/token": token, "/openai/v1/models": listing("catalogue"), "/openai/v1/responses": ANSWER}
    models = catalog(azure=Provider(base_url=f"{lab.root}/openai/v1"))
    await models.complete([(await models.resolve("azure/gpt-5")).handle], ask())
    assert [request.path for request in lab.requests].count("/token") == 1
    assert lab.requests[-1].headers["authorization"] == "Bearer entra-token"


async def test_bedrock_with_a_key_needs_no_library(lab, catalog, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore.auth", None)
    claude = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
    lab.pages = {
        "/inference-profiles": {"inferenceProfileSummaries": [{"inferenceProfileId": claude}]},
        "/foundation-models": {"modelSummaries": [{"modelId": "amazon.nova-pro-v1:0"}]},
        f"/model/{claude}/invoke-with-response-stream": invoked(*CLAUDE_SAYS),
        "/openai/v1/responses": ANSWER,
    }
    table = Provider(base_url=lab.root, region="eu-west-1")
    models = catalog({"AWS_BEARER_TOKEN_BEDROCK": "secret"}, bedrock=table)
    assert await models.default_model() == f"bedrock/{claude}"
    for name in (claude, "global.openai.gpt-5.6-sol"):
        assert (await models.complete([f"bedrock/{name}"], ask(tools=[WEATHER]))).parts == (Text("Hi"),)
    assert "stream" not in lab.bodies[0] and lab.bodies[0]["system"][0]["cache_control"]
    assert_fits_anthropic(lab.bodies[0], "bedrock-2023-05-31")
    assert {request.headers["authorization"] for request in lab.requests} == {"Bearer secret"}
    with pytest.raises(NotFound, match="only the chat models"):
        await models.resolve("bedrock/amazon.titan-embed-text-v2:0")
    with pytest.raises(ModelError, match=r"AWS_BEARER_TOKEN_BEDROCK.*scrubjay\[bedrock\]"):
        await catalog(bedrock=table).complete([f"bedrock/{claude}"], ask())


async def test_bedrock_signs_what_it_sends_and_converses(lab, catalog, environ, quick_retries):
    pytest.importorskip("botocore")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials
    from botocore.session import Session
    from botocore.validate import validate_parameters

    def signed(reply):
        async def check(request):
            given = request.headers["authorization"]
            names = given.partition("SignedHeaders=")[2].partition(",")[0].split(";")
            headers = {name: request.headers[name] for name in names}
            seen = AWSRequest(request.method, lab.root + request.raw_path, headers, await request.read())
            seen.context["timestamp"] = request.headers["x-amz-date"]
            auth = SigV4Auth(Credentials(*AWS_KEYS.values()), "bedrock", "eu-west-1")
            assert given.endswith(auth.signature(auth.string_to_sign(seen, auth.canonical_request(seen)), seen))
            return await reply(request)

        return check

    name = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-pro-v1:0"
    path, handle = f"/model/{name}/converse-stream", f"bedrock/{name}"
    models = catalog(bedrock=Provider(base_url=lab.root, region="eu-west-1", retries=0))
    with pytest.raises(ModelError, match="no AWS credentials"):
        await models.complete([handle], ask())
    environ(**AWS_KEYS)

    use, usage = {"toolUseId": "tooluse_12345", "name": "weather"}, {"inputTokens": 5, "cacheReadInputTokens": 4}
    deltas = [{"reasoningContent": {"text": "Hm."}}, {"text": "Wait."}]
    lab.pages[path] = signed(
        frames(
            event("messageStart", {"role": "assistant"}),
            *(event("contentBlockDelta", {"contentBlockIndex": n, "delta": each}) for n, each in enumerate(deltas)),
            event("contentBlockStart", {"contentBlockIndex": 2, "start": {"toolUse": use}}),
            event("contentBlockDelta", {"contentBlockIndex": 2, "delta": {"toolUse": {"input": '{"city":"A"}'}}}),
            event("messageStop", {"stopReason": "tool_use"}),
            event("metadata", {"usage": usage | {"outputTokens": 2}}),
        )
    )
    done = await models.complete([handle], ask(tools=[WEATHER], require_tool=True, temperature=0.3))
    assert done.parts == (Reasoning("Hm."), Text("Wait."), ToolCall("tooluse_12345", "weather", '{"city":"A"}'))
    assert replace(done.usage, cost_usd=None) == Usage(9, 2, 4)

    # Llama and Mistral call tools only without a stream.
    lab.pages[path] = fail(400, "This model doesn't support tool use in streaming mode.")
    output = {"message": {"role": "assistant", "content": [{"text": "Rain."}]}}
    lab.pages[path.removesuffix("-stream")] = {"output": output, "stopReason": "end_turn", "usage": usage}
    result = ToolResult(call_id=use["toolUseId"], name="weather", text="Rain")
    history = (
        replace(new_message("user", ""), parts=(Text("Look"), Image("data:image/png;base64,AAAA"))),
        replace(new_message("assistant", ""), parts=done.parts),
        replace(new_message("tool", ""), parts=(result,)),
        "And now?",
    )
    for tools in ([WEATHER], []):
        assert (await models.complete([handle], ask(*history, tools=tools))).parts == (Text("Rain."),)
        assert ("toolUse" in json.dumps(lab.bodies[-1])) == bool(tools)
    shape = Session().get_service_model("bedrock-runtime").operation_model("ConverseStream").input_shape
    for body in lab.bodies:
        validate_parameters(body | {"modelId": name}, shape)
        assert [turn["role"] for turn in body["messages"]] == (["user", "assistant"] * 3)[: len(body["messages"])]

    throttled = frame({"message": "Slow down."}, message_type="exception", exception_type="throttlingException")
    for reply, said in [
        (frames(throttled), "rate_limit.*Slow down"),
        (fail(403, "The canonical string was x-amz-security-token:made-up-token"), r"auth.*token:\[key\]"),
        (frames(event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "H"}})), "ended before"),
    ]:
        lab.pages[path] = reply
        with pytest.raises(ModelError, match=said):
            await models.complete([handle], ask())


@settings(max_examples=30)
@given(
    st.lists(st.dictionaries(st.text("aé", max_size=3), st.integers(0, 9), max_size=2), max_size=4), st.integers(1, 90)
)
def test_frames_are_read_as_botocore_reads_them_wherever_they_are_split(payloads, size):
    eventstream = pytest.importorskip("botocore.eventstream")
    raw, parser = b"".join(event("metadata", payload) for payload in payloads), AwsEventParser()
    (theirs := eventstream.EventStreamBuffer()).add_data(raw)
    ours = [each for at in range(0, len(raw), size) for each in parser.feed(raw[at : at + size])]
    assert ours == [{each.headers[":event-type"]: json.loads(each.payload)} for each in theirs]
    if raw:
        at = size % len(raw)
        with pytest.raises(ValueError, match="damaged"):
            list(AwsEventParser().feed(raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :]))


async def test_vertex_signs_in_and_calls_gemini_and_claude(lab, catalog, environ, tmp_path, monkeypatch):
    pytest.importorskip("google.auth")
    from google.oauth2 import credentials
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    models = catalog(vertex=Provider(base_url=lab.root, project="birds", region="europe-west1"))
    with pytest.raises(ModelError, match=r"auth.*signing in to vertex failed.*not found"):
        await models.complete(["vertex/gemini-2.5-flash"], ask())

    # The file that `gcloud auth application-default login` writes. It has no place for another token service.
    monkeypatch.setattr(credentials, "_GOOGLE_OAUTH2_TOKEN_ENDPOINT", f"{lab.root}/token")
    user = dict.fromkeys(("client_id", "client_secret", "refresh_token"), "made-up") | {"quota_project_id": "birds"}
    (file := tmp_path / "adc.json").write_text(json.dumps(user | {"type": "authorized_user"}))
    environ(GOOGLE_APPLICATION_CREDENTIALS=str(file), GOOGLE_CLOUD_PROJECT="birds")
    lives = iter((1, 3600))

    async def token(_):
        return web.json_response({"access_token": f"token-{(life := next(lives))}", "expires_in": life})

    root, claude = "/v1/projects/birds/locations/europe-west1", "claude-sonnet-4-5@20250929"
    lab.pages = {
        "/token": token,
        "/v1beta1/publishers/google/models": {
            "publisherModels": [{"name": "publishers/google/models/gemini-2.5-flash"}]
        },
        "/v1beta1/publishers/anthropic/models": {},
        f"{root}/endpoints/openapi/chat/completions": say("Hi"),
        f"{root}/publishers/anthropic/models/{claude}:streamRawPredict": stream(*CLAUDE_SAYS, done=False),
    }
    for handle in (await models.default_model(), f"vertex/{claude}"):
        assert (await models.complete([handle], ask(tools=[WEATHER]))).parts == (Text("Hi"),)
    to_gemini, to_claude = lab.bodies
    assert to_gemini["model"] == "google/gemini-2.5-flash"
    assert_fits(CompletionCreateParamsStreaming, to_gemini)
    assert_fits_anthropic(to_claude, "vertex-2023-10-16")
    sent = [request.headers for request in lab.requests if request.path != "/token"]
    assert [headers["authorization"] for headers in sent] == ["Bearer token-1", *["Bearer token-3600"] * 3]
    assert {headers["x-goog-user-project"] for headers in sent} == {"birds"}


def test_a_clouds_sign_in_variables_are_secret_once_it_is_a_provider():
    def secret(**providers):
        return secret_variables(SimpleNamespace(data={"providers": providers}), {})

    assert {"AWS_BEARER_TOKEN_BEDROCK", "AZURE_OPENAI_API_KEY", "GROQ_API_KEY", "XAI_API_KEY"} <= secret()
    assert {"AWS_SECRET_ACCESS_KEY", "AZURE_CLIENT_SECRET"} <= secret(work={"kind": "bedrock"}, azure={}) - secret()
