"""The process that runs the local embedding model, so that the server carries neither it nor its libraries.

Each line of input is a JSON list of texts, and each line of output their vectors. Before those, the child writes
`[]` once the model is loaded, or a JSON string that says why it can't be.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from scrubjay.domain.home import expanded

_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_MAX_TOKENS = 256


def _cached(model: str) -> Path | None:
    """The model's folder in the hub's cache. Importing the hub's own lookup costs more than loading the model."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}")
    revision = repository / "refs" / "main"
    return repository / "snapshots" / revision.read_text() if revision.is_file() else None


def _locate(model: str, names: tuple[str, ...]) -> str:
    """The first of those files that the model has. The network is used only if the cache has none."""
    is_folder = expanded(model).is_dir()
    folder = expanded(model) if is_folder else _cached(model)
    if found := [str(folder / name) for name in names if folder and (folder / name).is_file()]:
        return found[0]
    if not is_folder:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import RemoteEntryNotFoundError

        for name in names:
            with suppress(RemoteEntryNotFoundError):
                return str(hf_hub_download(model, name))
    raise FileNotFoundError(f"{model} has no {' or '.join(names)}")


def _load(model: str) -> Callable[[str], list[float]]:
    tokenizer_file, graph = _locate(model, ("tokenizer.json",)), _locate(model, _GRAPHS)

    import numpy as np
    import onnxruntime
    from tokenizers import Tokenizer, Truncation

    editable = Tokenizer.from_file(tokenizer_file)
    editable.truncation, editable.padding = Truncation(max_length=_MAX_TOKENS), None
    tokenizer = editable.compile()
    del editable
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(max((os.cpu_count() or 1) // 4, 1), 4)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    wanted = [each.name for each in session.get_inputs()]

    # One text at a time: there is no padding to pay for, and a quantised model's output depends on its batch.
    def embed(text: str) -> list[float]:
        ids = np.array([tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean = session.run(None, {name: inputs[name] for name in wanted})[0][0].mean(axis=0)
        vector: list[float] = (mean / np.linalg.norm(mean)).tolist()
        return vector

    return embed


def _write(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(value) + b"\n")
    sys.stdout.buffer.flush()


def main(model: str) -> None:
    if hasattr(os, "nice"):
        os.nice(5)
    try:
        embed = _load(model)
    except Exception as error:  # the hub, the tokenizer and the runtime each have errors of their own
        _write(f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")
        return
    _write([])
    for line in sys.stdin.buffer:
        _write([embed(text) for text in msgspec.json.decode(line)])


if __name__ == "__main__":
    main(sys.argv[1])
