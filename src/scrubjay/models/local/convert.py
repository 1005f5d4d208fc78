"""Turns SmolLM's published weights (bfloat16 safetensors) into a GGUF file, without needing PyTorch."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from scrubjay.domain.records import Json

# By the model's type: llama.cpp's name for the way that it splits text before tokenizing.
_PRE_TOKENIZERS = {"llama": "smollm", "smollm3": "llama-bpe"}
_SENSITIVE = ("embed_tokens", "k_proj", "v_proj")  # a small share of the weights, which rounding harms most


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _describe_network(writer: Any, config: Json) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: Any, config: Json, source: Path) -> None:
    tokenizer = _read(source / "tokenizer.json")
    added, merges = tokenizer["added_tokens"], tokenizer["model"]["merges"]
    numbers = tokenizer["model"]["vocab"] | {each["content"]: each["id"] for each in added}
    tokens = sorted(numbers, key=numbers.get)
    kinds = gguf.TokenType
    added_kinds = {each["content"]: kinds.CONTROL if each["special"] else kinds.USER_DEFINED for each in added}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_PRE_TOKENIZERS[config["model_type"]])
    writer.add_token_list(tokens)
    writer.add_token_types([added_kinds.get(token, kinds.NORMAL) for token in tokens])
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if template := _read(source / "tokenizer_config.json").get("chat_template"):
        writer.add_chat_template(template)


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:start].tobytes())
    header.pop("__metadata__", None)
    for name, entry in header.items():
        if entry["dtype"] != "BF16":
            raise ValueError(f"{name} is {entry['dtype']}, not BF16")
        first, last = entry["data_offsets"]
        # A bfloat16 is the upper half of a float32.
        widened = np.asarray(raw[start + first : start + last]).view("<u2").astype("<u4") << 16
        yield name, widened.view("<f4").reshape(entry["shape"])


def convert(source: Path, target: Path, *, four_bits: bool = False) -> None:
    """Weights get eight bits. With `four_bits`, most get four, and a CPU writes about twice as fast."""
    config = _read(source / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"], use_temp_file=True)
    _describe_network(writer, config)
    _describe_tokenizer(writer, config, source)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    kinds = gguf.GGMLQuantizationType
    for key, values in chain.from_iterable(map(_tensors, sorted(source.glob("*.safetensors")))):
        if count := heads.get(key.split(".")[-2]):  # llama.cpp interleaves the two halves of each rotary head
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        name = names.get_name(key, try_suffixes=(".weight",))
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            kind = kinds.Q4_0 if four_bits and key.split(".")[-2] not in _SENSITIVE else kinds.Q8_0
            writer.add_tensor(name, gguf.quants.quantize(values, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
