"""What a model's own metadata says about the memory that it needs.

`attention` lists its attention layers as [how many, values cached for each token, window or null]. Layers that keep no
cache for each token, such as the recurrent ones of a hybrid model, are not in it. What cannot be told is left out.
"""

import json
import re
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from http.client import HTTPException
from typing import IO, Any

from jetfleet.files.helper.core import download

SCALARS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
STRING, ARRAY = 8, 9
MAX_HEADER_BYTES = 64 << 20
MAX_LAYERS = 1000
# Where a GGUF file does not say, llama.cpp knows by architecture: every nth layer sees the whole context.
FULL_ATTENTION_EVERY = {"gemma2": 2, "gemma3": 6, "gpt-oss": 2, "cohere2": 4, "olmo2": 4, "exaone4": 4}
# These name a window that llama.cpp does not use.
WINDOW_UNUSED = ("llama", "phi3", "qwen2", "qwen3")
UNREADABLE = (KeyError, TypeError, ValueError, ZeroDivisionError, AttributeError, IndexError, struct.error)


def of_address(url: str, token: str | None = None) -> dict[str, Any]:
    """Reads only the start of the file. The workstation need not be able to reach it."""
    try:
        with download.open_url(url, token, seconds=10) as response:
            return ({"size": response.length} if response.length else {}) | of_gguf(response)
    except (OSError, HTTPException):
        return {}


def of_gguf(file: IO[bytes]) -> dict[str, Any]:
    try:
        metadata = _Header(file).metadata()
        if metadata["general.architecture"] == "clip":  # a projector, which may be for sound alone
            return {"sees": bool(metadata.get("clip.has_vision_encoder"))}
        prefix = f"{metadata['general.architecture']}."
        own = {key.removeprefix(prefix): value for key, value in metadata.items()}
        return _gguf_attention(prefix[:-1], own) | ({"sees": True} if "vision.block_count" in own else {})
    except UNREADABLE:
        return {}


def of_checkpoint(read: Callable[[str], bytes], names: Sequence[str]) -> dict[str, Any]:
    try:
        config = json.loads(read("config.json")) if "config.json" in names else {}
        quantised = json.dumps(config.get("quantization_config") or "")
        quantised += read("hf_quant_config.json").decode() if "hf_quant_config.json" in names else ""
    except UNREADABLE:
        return {}
    facts = {"precision": precision} if (precision := _precision(quantised)) else {}
    try:
        return facts | _checkpoint_attention(config.get("text_config") or config)
    except UNREADABLE:
        return facts


def _precision(quantisation: str) -> str | None:
    if re.search("nvfp4", quantisation, re.IGNORECASE):
        return "NVFP4"
    is_fp8 = r'"(quant_method|quant_algo|format)": *"(\w*fp8\w*|float-quantized)"'
    return "FP8" if re.search(is_fp8, quantisation, re.IGNORECASE) else None


def _gguf_attention(architecture: str, found: dict[str, Any]) -> dict[str, Any]:
    count = found["block_count"] - found.get("nextn_predict_layers", 0) - found.get("attention.shared_kv_layers", 0)
    heads = found.get("attention.head_count_kv", found["attention.head_count"])
    window = None if architecture in WINDOW_UNUSED else found.get("attention.sliding_window")
    pattern: Any = found.get("attention.sliding_window_pattern", FULL_ATTENTION_EVERY.get(architecture))
    every = found.get("full_attention_interval", 1)
    is_hybrid_unsaid = "ssm.state_size" in found and every == 1 and not isinstance(heads, list)
    if "attention.kv_lora_rank" in found or (window and not pattern) or is_hybrid_unsaid:
        return {}
    layers = []
    for layer in range(min(count, MAX_LAYERS)):
        slides = window and (pattern[layer] if isinstance(pattern, list) else (layer + 1) % pattern)
        suffix = "_swa" if slides and "attention.key_length_swa" in found else ""
        key = found.get(f"attention.key_length{suffix}") or found["embedding_length"] // found["attention.head_count"]
        values = (heads[layer] if isinstance(heads, list) else heads) * (
            key + found.get(f"attention.value_length{suffix}", key)
        )
        if values and (layer + 1) % every == 0:
            layers.append((values, window if slides else None))
    return _grouped(layers)


def _checkpoint_attention(config: dict[str, Any]) -> dict[str, Any]:
    count, kinds = config["num_hidden_layers"], config.get("layer_types")
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    values = 2 * head * (config.get("num_key_value_heads") or config["num_attention_heads"])
    has_window = config.get("sliding_window") and config.get("use_sliding_window", True)
    is_unusual = any(re.search("mamba|hybrid|linear|kv_lora|kv_shared|layers_block", key) for key in config)
    if "kv_lora_rank" in config or (not kinds and (has_window or is_unusual)):
        return {}
    windows = {"full_attention": None, "attention": None, "sliding_attention": config.get("sliding_window")}
    kinds = (kinds or ["full_attention"] * count)[: count - config.get("num_kv_shared_layers", 0)]
    return _grouped([(values, windows[kind]) for kind in kinds if kind in windows])


def _grouped(layers: list[tuple[int, int | None]]) -> dict[str, Any]:
    return {"attention": [[count, int(values), window] for (values, window), count in Counter(layers).items()]}


class _Header:
    """Stops at the tokenizer, which is megabytes long and comes after the model's own numbers."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.position = 0

    def metadata(self) -> dict[str, Any]:
        magic, version, _, entries = struct.unpack("<4sIQQ", self._read(24))
        if magic != b"GGUF" or version not in (2, 3):
            raise ValueError
        found: dict[str, Any] = {}
        for _ in range(entries):
            key = self._value(STRING)
            if key.startswith("tokenizer.") and any(name.endswith(".block_count") for name in found):
                break
            found[key] = self._value(self._value(4))
        return found

    def _read(self, size: int) -> bytes:
        self.position += size
        if self.position > MAX_HEADER_BYTES:
            raise ValueError
        return self.file.read(size)

    def _value(self, kind: int) -> Any:
        if kind == STRING:
            return self._read(self._value(10)).decode()
        if kind == ARRAY:
            item, count = struct.unpack("<IQ", self._read(12))
            if item == ARRAY:
                raise ValueError
            return [self._value(item) for _ in range(count)]
        layout = struct.Struct(f"<{SCALARS[kind]}")
        return layout.unpack(self._read(layout.size))[0]
