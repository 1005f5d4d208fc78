"""Where a request goes. Bedrock and Vertex take the model's name, and whether to stream, in the address."""

from urllib.parse import quote

from scrubjay.domain.records import Json
from scrubjay.models.providers import Endpoint


def with_extras(body: Json, extra_body: Json) -> Json:
    """Ollama's `options` are merged, so that one of the user's doesn't remove the window."""
    if "options" in body and isinstance(extra_body.get("options"), dict):
        return body | extra_body | {"options": body["options"] | extra_body["options"]}
    return body | extra_body


def addressed(endpoint: Endpoint, path: str, body: Json) -> tuple[str, Json]:
    """The URL for a protocol's path, and the body as that URL takes it."""
    root = endpoint.base_url
    if endpoint.kind == "ollama":  # it streams unless it is told not to
        return root.removesuffix("/v1") + path, {"stream": False} | body
    if endpoint.kind not in ("bedrock", "vertex"):
        return root + path, body
    model, streams = quote(body["model"], safe=":@"), body.get("stream")
    rest = {key: value for key, value in body.items() if key not in ("model", "stream")}
    match endpoint.kind, path:
        case "bedrock", "/messages":
            action = "invoke-with-response-stream" if streams else "invoke"
            return f"{root}/model/{model}/{action}", {"anthropic_version": "bedrock-2023-05-31"} | rest
        case "bedrock", "/converse":
            return f"{root}/model/{model}/{'converse-stream' if streams else 'converse'}", rest
        case "bedrock", _:
            return f"{root}/openai/v1{path}", body
        case _, "/messages":
            url = f"{root}/publishers/anthropic/models/{model}:{'streamRawPredict' if streams else 'rawPredict'}"
            return url, {"anthropic_version": "vertex-2023-10-16"} | rest | {"stream": bool(streams)}
        case _, "/responses":
            return f"{root}/publishers/openai/v1{path}", body
    publisher = "" if "/" in body["model"] else "google/"
    return f"{root}/endpoints/openapi{path}", body | {"model": publisher + body["model"]}
