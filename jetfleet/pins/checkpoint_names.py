"""Which of a checkpoint's files a server reads."""

import re
from collections.abc import Iterable

NEVER = re.compile(
    r"(^|/)\.|^(original|onnx|openvino|coreml|metal|runs)/|\.(md|png|jpe?g|gif|svg|webp|pdf|mp4|gguf|onnx|h5|msgpack|ot)$",
    re.IGNORECASE,
)
PICKLED = re.compile(r"\.(bin|pt|pth)(\.index\.json)?$")
CONSOLIDATED, SHARDED = (re.compile(rf"{stem}.*\.safetensors(\.index\.json)?") for stem in ("consolidated", "model"))


def choose(files: Iterable[str]) -> list[str]:
    """Repositories often hold the same weights in several formats."""
    every = sorted(files)
    names = [name for name in every if not NEVER.search(name)]
    if any(name.endswith(".safetensors") for name in names):
        names = [name for name in names if not PICKLED.search(name)]
    elif any(name.endswith(".gguf") for name in every):
        raise ValueError("has GGUF files, which are for the llama_cpp and llamafarm runtimes")
    elif not any(PICKLED.search(name) for name in names):
        raise ValueError("has no weights")
    if not {"config.json", "params.json"}.intersection(names):
        raise ValueError("has no config.json")
    return names


def one_copy(names: list[str], prefer_consolidated: bool) -> list[str]:
    """Mistral's repositories hold their weights both in their own format and in Hugging Face's."""
    consolidated, sharded = ([name for name in names if kind.fullmatch(name)] for kind in (CONSOLIDATED, SHARDED))
    unwanted = (sharded if prefer_consolidated else consolidated) if consolidated and sharded else []
    return [name for name in names if name not in unwanted]
