"""Stands in for `ollama serve` on a GPU, which the real one does not have here."""

import json
import os
from pathlib import Path
from typing import Any

import lab_chat
from lab_chat import Refusal, log

STORE = Path(os.environ["OLLAMA_MODELS"])
RELEASE = Path("/etc/nv_tegra_release").read_text().split()[1]
LIBRARY = {"R35": "cuda_jetpack5", "R36": "cuda_jetpack6"}.get(RELEASE, "cuda_v13")
HAS_LIBRARY = (Path(__file__).parents[1] / "lib/ollama" / LIBRARY).is_dir()
IS_ON_GPU = HAS_LIBRARY and lab_chat.gpu() and os.environ.get("CUDA_VISIBLE_DEVICES") != "-1"
loaded: dict[str, int] = {}


def manifest_of(name: str) -> Path:
    repository, _, tag = name.partition(":")
    return (
        STORE
        / "manifests/registry.ollama.ai"
        / ("" if "/" in repository else "library")
        / repository
        / (tag or "latest")
    )


def create(request: dict[str, Any]) -> object:
    kinds = {digest: "projector" if "mmproj" in name else "model" for name, digest in request["files"].items()}
    for digest in kinds:
        os.utime(STORE / "blobs" / digest.replace(":", "-"))
    layers = [{"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest} for digest, kind in kinds.items()]
    (path := manifest_of(request["model"])).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"layers": layers}))
    return {"status": "success"}


def load(request: dict[str, Any]) -> None:
    if not (path := manifest_of(request.get("model", ""))).is_file():
        raise Refusal(404, f"model '{request.get('model')}' not found")
    layers = {each["mediaType"].rpartition(".")[2]: each["digest"] for each in json.loads(path.read_text())["layers"]}
    server.sees, weights = "projector" in layers, str(STORE / "blobs" / layers["model"].replace(":", "-"))
    if weights not in loaded:
        lab_chat.load_gguf(weights)
        loaded[weights] = os.path.getsize(weights)


def embed(request: dict[str, Any]) -> object:
    load(request)
    return lab_chat.embeddings(request)


def running(request: object) -> object:
    """LAB_GPU_SHARE is what fits on the GPU. It puts the rest on the CPU, and says nothing."""
    share = float(os.environ.get("LAB_GPU_SHARE", 1)) if IS_ON_GPU else 0
    return {"models": [{"size": size, "size_vram": int(size * share)} for size in loaded.values()]}


server = lab_chat.Server("", load, health="/api/version")
server.other_routes = {"/api/create": create, "/api/ps": running, "/v1/embeddings": embed}
log(f'msg="inference compute" library={"CUDA" if IS_ON_GPU else "cpu"}')
host, _, port = os.environ["OLLAMA_HOST"].partition(":")
server.listen(host, int(port)).serve_forever()
