"""Ollama, from its own release archives."""

import json
import re
from importlib.resources import files
from typing import Annotated, Literal

from jetfleet.ollama import pins
from jetfleet.ollama.pins import REGISTRY, Named, place_of
from jetfleet.plugin import (
    AS_ITS_FIELDS,
    Api,
    Context,
    Demand,
    Field,
    Gate,
    Generated,
    GpuProof,
    Links,
    ModelFiles,
    ModelSetting,
    Number,
    Probe,
    ProjectorSetting,
    Release,
    Runtime,
    RuntimePart,
    StoredFolder,
    Text,
    Weights,
    either,
    home_of,
    matching,
    picture_probe,
    pinned_gguf,
    pinned_projector,
    unpacked,
    unpinned_projector,
)

# The first that is known to work with these variables, and the first that finds Orin's GPU under JetPack 7.2.
OLDEST, OLDEST_FOR_ORIN_ON_7 = (0, 24, 0), (0, 31, 2)
ROUTES = {
    "chat": ("/v1/models", "/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"),
    "embeddings": ("/v1/models", "/v1/embeddings"),
}
HARMLESS = ("/api/chat", "/api/generate", "/api/embed", "/api/tags", "/api/show", "/api/ps", "/api/version")
# Allowances, not measurements: the memory beside the model, and the disk for the archives and their content.
OVERHEAD, DISK = 700 << 20, 6 << 30
USE_INSTEAD = {
    "OLLAMA_HOST": "services stay on loopback; use expose",
    "OLLAMA_MODELS": "set model",
    "OLLAMA_CONTEXT_LENGTH": "set context",
    "OLLAMA_NUM_PARALLEL": "set parallel",
}
QUIET = {"OLLAMA_NO_CLOUD": "1", "OLLAMA_NOPRUNE": "1"}
ADVICE = "If the CPU is what you want, set backend: cpu."
ON_GPU: GpuProof = {"proof": ["library=(CUDA|cuda)"], "clues": "inference compute|CUDA|offloaded", "advice": ADVICE}
ALL_ON_GPU = Probe(
    "/api/ps", None, f"the model is not on the GPU, or not all of it. {ADVICE}", r'"size":([1-9]\d*),.*"size_vram":\1\b'
)


def _named(value: object) -> object:
    """Takes Ollama's names, and leaves all else to be read as a GGUF."""
    if isinstance(value, str) and (
        page := re.fullmatch(r"(https://)?(registry\.)?ollama\.(com|ai)/(library/)?(.+)", value)
    ):
        return {"ollama": page[5]}
    is_name = isinstance(value, str) and "gguf" not in value.lower() and re.fullmatch(pins.NAME, value)
    return {"ollama": value} if is_name else value if isinstance(value, dict) and "ollama" in value else None


def _script(name: str) -> Links:
    return Links("ollama", {}, {name: (files(__package__) / name).read_text("utf-8")})


class Ollama(Runtime):
    runtime: Literal["ollama"]
    model: Annotated[Named | ModelSetting, either(_named, Named, ModelSetting), AS_ITS_FIELDS]
    """A model's name in Ollama's registry, the address of its page there, or [any GGUF model](llama-cpp.md#models)."""
    mmproj: ProjectorSetting = True
    """The projector of a GGUF model, [as with llama.cpp](llama-cpp.md#beyond-chat)."""
    task: Literal["chat", "embeddings"] = "chat"
    """What the server does: `chat` or `embeddings`."""
    version: Annotated[Text, matching(r"\d+\.\d+\.\d+", "a release of Ollama's, such as 0.32.15")] = "0.32.15"
    """Ollama's release, 0.24.0 or newer. Orin with JetPack 7.2 needs 0.31.2."""
    context: Annotated[Number, Field(ge=1)] = 4096
    """The context length of each request, in tokens. Ollama cuts a longer prompt without an error."""
    parallel: Annotated[Number, Field(ge=1)] = 1
    """How many requests the server works on at once. Each has its own context."""
    kv_cache: Literal["f16", "q8_0", "q4_0"] = "f16"
    """The type of the cached keys and values: `f16`, `q8_0` or `q4_0`."""
    backend: Literal["cuda", "cpu"] = "cuda"
    """With `cpu`, the GPU is not used."""
    side_by_side: bool = True
    """Whether a new release may [start beside the live one](rollout.md#switching-releases), where memory allows."""

    use_instead = USE_INSTEAD

    def api(self) -> Api:
        plain = re.sub(r"[^\w.-]+", "-", self.model.name.rpartition("/")[2], flags=re.ASCII).strip(".-")[:80]
        name = self.model.name if isinstance(self.model, Named) else plain.lower()
        return Api(name, self.context, thinking="reasoning_effort", routes=ROUTES[self.task], task=self.task)

    def pin_names(self) -> list[str]:
        return [":".join(place_of(self.model.name))] if isinstance(self.model, Named) else []

    def refusal(self, context: Context) -> str | None:
        board, key, version = context.board, f"services.{context.name}", tuple(map(int, self.version.split(".")))
        if board.l4t_major < 35:
            return (
                f"Ollama needs JetPack 5.1 or newer; this board has {board.jetpack}.\nSet {key}.runtime to llama_cpp."
            )
        is_orin_on_7 = board.family == "orin" and board.l4t_major >= 38 and self.backend == "cuda"
        if version < (oldest := OLDEST_FOR_ORIN_ON_7 if is_orin_on_7 else OLDEST):
            fix = f"Set {key}.version to {'.'.join(map(str, oldest))} or newer."
            return f"Ollama {self.version} is too old for this board.\n{fix}"
        if isinstance(self.model, Named) and self.mmproj is not True:
            return f"One of Ollama's own models comes whole.\nTake {key}.mmproj out, or name a GGUF."
        if self.expose and not all(route.startswith("/v1/") or route in HARMLESS for route in self.expose.routes or ()):
            fix = f"Keep {key}.expose.routes to those under /v1/, and {', '.join(HARMLESS)}."
            return f"Ollama's own routes can pull and delete models.\n{fix}"
        return None

    def warnings(self, context: Context) -> list[str]:
        return [] if isinstance(self.model, Named) else unpinned_projector(context, self.model, self.mmproj)

    def demand(self, context: Context) -> Demand:
        model, *projector = self._weights(context)
        return Demand.of(model, self.context, self.kv_cache, OVERHEAD + sum(p.size for p in projector), self.parallel)

    def resources(self, context: Context) -> list[RuntimePart]:
        board, name, api, on_gpu = context.board, context.name, self.api(), self.backend == "cuda"
        server = unpacked(f"ollama {self.version}", pins.archives(context, self.version, on_gpu), DISK)
        weights = self._weights(context)
        models = [ModelFiles(self.model.name, each.files) for each in weights]
        store = self._store(context, server, models, list(dict.fromkeys([api.model, name])))
        env = {
            **QUIET,
            "HOME": home_of(name),
            "OLLAMA_HOST": f"127.0.0.1:{self.port}",
            "OLLAMA_MODELS": store.folder,
            "OLLAMA_CONTEXT_LENGTH": str(self.context),
            "OLLAMA_NUM_PARALLEL": str(self.parallel),
            "OLLAMA_MAX_LOADED_MODELS": "1",
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_KV_CACHE_TYPE": self.kv_cache,
            **({"OLLAMA_FLASH_ATTENTION": "1"} if self.kv_cache != "f16" else {}),
            **({} if on_gpu else {"CUDA_VISIBLE_DEVICES": "-1"}),
        }
        sees = self.task == "chat" and weights[-1].facts.get("sees", len(weights) > 1)
        probes = (*[ALL_ON_GPU] * on_gpu, *([picture_probe(api, "Check the model.")] if sees else []))
        first = (
            ("/v1/chat/completions", api.trial)
            if self.task == "chat"
            else ("/v1/embeddings", {"model": name, "input": "a"})
        )
        warm = _script("warm_up.py")
        warm_up = (f"{warm.folder}/warm_up.py", str(self.port), first[0], json.dumps(first[1]), self.backend)
        release = Release(
            service=name,
            command=(f"{server.folder}/bin/ollama", "serve", *self.args),
            env={**env, **self.env},
            port=self.port,
            gate=Gate(self.start_timeout, ON_GPU if on_gpu else None, "/api/version", probes=probes),
            api=api,
            board=board,
            needs=(server, *models, store, warm),
            after_start=("/usr/bin/python3", "-IB", *warm_up),
            summary=self.summary(model=models[0].summary, version=self.version),
        )
        return [release]

    def _weights(self, context: Context) -> list[Weights]:
        if isinstance(self.model, Named):
            return [pins.model(context, self.model)[0]]
        projector = pinned_projector(context, self.model, self.mmproj)
        return [pinned_gguf(context.pins, self.model, context.settings), *([projector] if projector else [])]

    def _store(
        self, context: Context, server: StoredFolder, models: list[ModelFiles], names: list[str]
    ) -> StoredFolder:
        """Read-only, so nothing can be pulled into it or deleted from it."""
        blobs = {f"{model.folder}/{file.name}": file.sha256 for model in models for file in model.files}
        if isinstance(self.model, Named):
            manifest = pins.model(context, self.model)[1]
            texts = {"/".join(("manifests", REGISTRY, *place_of(name))): manifest for name in names}
            return Links("ollama", {f"blobs/sha256-{sha256}": path for path, sha256 in blobs.items()}, texts)
        script = _script("create.py")
        arguments = (f"{script.folder}/create.py", f"{server.folder}/bin/ollama", json.dumps(names), json.dumps(blobs))
        inputs, size = (script, server, *models), 2 * sum(model.size for model in models)
        return Generated("store for Ollama", ("python3", *arguments), env=QUIET, inputs=inputs, size=size)
