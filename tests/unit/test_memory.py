import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetfleet.memory.budget import Budget
from jetfleet.memory.demand import MIB, Demand
from jetfleet.operations.runtimes.llamafarm import OVERHEAD as LLAMAFARM_OVERHEAD
from jetfleet.pins import shapes
from jetfleet.pins.lockfile import Pin, PinnedFile
from jetfleet.pins.models import Weights
from jetfleet.pins.origins import Blob
from tests.unit.boards import context_of, platform
from tests.unit.models import QWEN3, gguf_header


def demand(facts, context, kv_type="f16", size=1_100_000_000):
    return Demand.of(Weights((Blob("m", "", size),), facts), context, kv_type, LLAMAFARM_OVERHEAD)


def of_gguf(architecture="qwen3", **more):
    metadata = {key.replace("qwen3", architecture): value for key, value in QWEN3.items()}
    metadata = (
        {"general.architecture": 0} | {f"{architecture}.{k.replace('__', '.')}": v for k, v in more.items()} | metadata
    )
    return shapes.of_gguf(io.BytesIO(gguf_header(metadata | {"general.architecture": architecture})))


def of_config(**config):
    return shapes.of_checkpoint(lambda _: json.dumps(config).encode(), ["config.json"])


@pytest.mark.parametrize(("context", "mebibytes"), [(2048, 224), (4096, 448), (8192, 896)])
def test_qwen3_as_llamafarms_guide_has_it(context, mebibytes):
    assert demand(of_gguf(), context).kv == mebibytes * MIB
    assert 2.4e9 < demand(of_gguf(), 2048).needed < 2.6e9
    assert demand(of_gguf(), context, "q4_0").kv == mebibytes * MIB * 9 // 32


def test_hybrid_and_sliding_layers_are_not_overcounted():
    dense = demand(of_gguf(), 32768).kv
    assert demand(of_gguf("qwen35", full_attention_interval=4, ssm__state_size=128), 32768).kv == dense // 4
    assert (
        demand(of_gguf("gemma3", attention__sliding_window=512), 32768).kv == dense // 28 * 4 + dense // 28 * 24 // 32
    )
    text = {"num_hidden_layers": 4, "num_attention_heads": 16, "num_key_value_heads": 4, "head_dim": 256}
    kinds = ["linear_attention"] * 3 + ["full_attention"]
    assert of_config(text_config=text | {"layer_types": kinds}) == {"attention": [[1, 2048, None]]}


@pytest.mark.parametrize(
    "facts",
    [
        of_gguf("new", attention__sliding_window=512),
        of_gguf("mla", attention__kv_lora_rank=512),
        of_config(model_type="x"),
    ],
)
def test_unknown_size_is_said_and_not_refused(facts):
    budget = Budget(8 * 10**9, False, {"chat": demand(facts, 10**6)})
    assert budget.refusal() is None and "KV cache unknown" in str(budget)


@given(st.integers(0, 300), st.binary(max_size=12))
def test_damaged_header_is_only_unknown(position, junk):
    header = gguf_header(QWEN3)
    assert set(shapes.of_gguf(io.BytesIO(header[:position] + junk + header[position + len(junk) :]))) <= {"attention"}


def test_old_edge_llm_is_budgeted_for_its_export(tmp_path):
    def needed(kind):
        context = context_of(tmp_path, platform(kind), {"runtime": "edge_llm", "model": "a/b"})
        context.pins.get = lambda *_: Pin(files=[PinnedFile(path="model.safetensors", size=9 << 30, sha256="a" * 64)])
        return context.settings.services["c"].demand(context).needed >> 30

    assert (needed("agx-orin"), needed("orin-jp72")) == (27, 11)
