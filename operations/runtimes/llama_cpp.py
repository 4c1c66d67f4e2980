"""llama.cpp's server, built on the board."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, model_validator

from jetfleet.engine.context import Context
from jetfleet.files.helper.serving.formats import GpuProof
from jetfleet.jetson.platform import Platform
from jetfleet.memory.demand import MIB, Demand
from jetfleet.operations.resources.serving import probes
from jetfleet.operations.resources.serving.chat_api import CHAT_ROUTES, ROUTES_OF_TASK, Api, Task
from jetfleet.operations.resources.serving.release import Gate, Release
from jetfleet.operations.resources.store.model import ModelFiles
from jetfleet.operations.runtimes.base import IN_PLAIN_SIGHT, ON_LOOPBACK, Part
from jetfleet.operations.runtimes.llama_build import LIBRARIES, ON_GPU, UPSTREAM, OnLlamaCpp
from jetfleet.operations.runtimes.projector import ProjectorSetting, pinned_projector, unpinned_projector
from jetfleet.pins import models, sources
from jetfleet.settings.sources import Model, ModelSetting, Source, SourceSetting
from jetfleet.settings.values import Number

DEFAULT_SOURCE = Source(git=UPSTREAM, ref="f5e6915c28f10330885fcb9243a93ae98d3115ab")
ROUTES = (*CHAT_ROUTES, "/v1/completions", "/v1/responses", "/v1/messages")
# Allowances, not measurements, for the CUDA context and the compute buffers.
OVERHEAD = 500 * MIB
FOR_PICTURES = 300 * MIB
# A batch of the whole context has a score for each token of the vocabulary, taken to be 150,000, at each position.
FOR_EACH_OUTPUT = 600_000
EMBEDDING = ("--embedding", "--embeddings", "LLAMA_ARG_EMBEDDINGS")
OWN_PROJECTOR = ("-mm", "--mmproj", "--no-mmproj", "LLAMA_ARG_MMPROJ")
PROJECTOR_ON_CPU = ("--no-mmproj-offload", "LLAMA_ARG_MMPROJ_OFFLOAD")
LAYER_FLAGS = ("-ngl", "--gpu-layers", "--n-gpu-layers")
PARTLY_ON_GPU: GpuProof = ON_GPU | {"proof": [r"offloaded [1-9]\d*/\d+ layers to GPU", ON_GPU["proof"][1]]}
USE_INSTEAD = {
    **dict.fromkeys(("--host", "LLAMA_ARG_HOST"), ON_LOOPBACK),
    **dict.fromkeys(("--port", "LLAMA_ARG_PORT"), "set port"),
    **dict.fromkeys(("-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"), "set context"),
    **dict.fromkeys(
        ("-m", "--model", "-hf", "-hfr", "--hf-repo", "-mu", "--model-url", "LLAMA_ARG_MODEL"), "set model"
    ),
    "--api-key": IN_PLAIN_SIGHT,
    **dict.fromkeys(("-hft", "--hf-token"), "it would show in process lists; set hf_token"),
}


class LlamaCpp(OnLlamaCpp):
    runtime: Literal["llama_cpp"]
    prompt_cache: Annotated[Number, Field(ge=0)] | None = None
    """The MiB of memory for prompts that were seen before. Unless set, it is 0 on boards of up to 8 GB, 512 up to 32
    GB, and 2048 above."""
    source: SourceSetting = DEFAULT_SOURCE
    """The [llama.cpp to build](llama-cpp.md#the-build). Unless set, it is the commit that this jetfleet was tested
    with."""
    task: Task = "chat"
    """What the server does: `chat`, [`embeddings` or `rerank`](llama-cpp.md#beyond-chat)."""
    mmproj: ProjectorSetting = True
    """The projector of a vision model. `true` takes the one in the model's repository, and `false` uses none. You can
    also name a file of that repository, or any other GGUF."""
    draft: ModelSetting | None = None
    """A small model of the same family, for speculative decoding."""

    use_instead = USE_INSTEAD
    key_variable = "LLAMA_API_KEY"
    pins_by_board = False

    @model_validator(mode="after")
    def _uses_its_backend(self) -> "LlamaCpp":
        if self.backend == "cuda" and self._gpu_layers == "0":
            raise ValueError("puts no layer on the GPU. If the CPU is what you want, set backend: cpu")
        if self.draft and self.task != "chat":
            raise ValueError("has draft, which is for task: chat")
        return self

    @property
    def _gpu_layers(self) -> object:
        """What the user has asked for, if anything."""
        given = [value for flag, value in pairwise(self.args) if flag.replace("_", "-") in LAYER_FLAGS]
        return given[-1] if given else self.env.get("LLAMA_ARG_N_GPU_LAYERS")

    def api(self) -> Api:
        routes = ROUTES_OF_TASK.get(self.task) or (*ROUTES, *["/v1/embeddings"] * self._is_given(*EMBEDDING))
        return Api(
            self.model.name,
            self.context,
            shares_context=True,
            headers=self.key_headers(),
            routes=routes,
            task=self.task,
            metrics="/metrics",
        )

    def _is_given(self, *names: str) -> bool:
        return any(word in names for word in (*(arg.replace("_", "-") for arg in self.args), *self.env))

    @property
    def _wanted_projector(self) -> Model | bool:
        is_unasked = self.mmproj is True and (self.task != "chat" or self._is_given(*OWN_PROJECTOR))
        return False if is_unasked else self.mmproj

    def warnings(self, context: Context) -> list[str]:
        return unpinned_projector(context, self.model, self._wanted_projector)

    def refusal(self, context: Context) -> str | None:
        return too_new(self.source, context.board, f"services.{context.name}.source")

    def demand(self, context: Context) -> Demand:
        more = OVERHEAD + (self._prompt_cache(context.board) << 20)
        if projector := pinned_projector(context, self.model, self._wanted_projector):
            more += projector.size + FOR_PICTURES
        more += FOR_EACH_OUTPUT * self.context * (self.task != "chat")
        if self.draft:
            more += Demand.of(models.gguf(context.pins, self.draft, context.settings), self.context, "f16", 0).needed
        return self.demand_with(context, more)

    def resources(self, context: Context) -> list[Part]:
        source, model = sources.origin(context.pins, self.source, context.settings), self.weights(context)
        build = self.build(context.board, source, self.source.subdir, "llama-server", "llama-server")
        server = (f"{build.folder}/llama-server", "--model", model.first_file)
        env, more, checks = self._environment(context.board), dict[str, ModelFiles](), list[probes.Probe]()
        if context.settings.upkeep:
            env["LLAMA_ARG_ENDPOINT_METRICS"] = "1"
        if projector := pinned_projector(context, self.model, self._wanted_projector):
            more["mmproj"] = ModelFiles(projector.names[0], projector.files)
            env["LLAMA_ARG_MMPROJ"] = more["mmproj"].first_file
            if projector.facts.get("sees", True) and self.task == "chat":
                checks.append(probes.picture(self.api(), "Check mmproj, or set it to false."))
        if self.draft:
            more["draft"] = ModelFiles(self.draft.name, models.gguf(context.pins, self.draft, context.settings).files)
            env |= {"LLAMA_ARG_SPEC_DRAFT_MODEL": more["draft"].first_file, "LLAMA_ARG_SPEC_TYPE": "draft-simple"}
            env["LLAMA_ARG_N_GPU_LAYERS_DRAFT"] = env["LLAMA_ARG_N_GPU_LAYERS"]
            checks.append(probes.drafting(self.api()))
        on_gpu = (PARTLY_ON_GPU if self._gpu_layers else ON_GPU) if self.backend == "cuda" else None
        if on_gpu and projector and not (self._gpu_layers or self._is_given(*PROJECTOR_ON_CPU)):
            on_gpu = on_gpu | {"proof": [*on_gpu["proof"], "using CUDA0 backend"]}
        release = Release(
            service=context.name,
            command=(*server, "--host", "127.0.0.1", "--port", str(self.port), *self.args),
            env={**env, **self.env},
            port=self.port,
            gate=Gate(self.start_timeout, on_gpu, probes=tuple(checks)),
            api=self.api(),
            board=context.board,
            needs=(build, model, *more.values()),
            summary=self.summary(
                model=model.summary, build=build.path, **{key: part.summary for key, part in more.items()}
            ),
        )
        return [LIBRARIES, release]

    def _environment(self, board: Platform) -> dict[str, str]:
        """Variables, not flags: an older llama.cpp ignores those that it does not know."""
        env = {
            "LLAMA_ARG_ALIAS": self.model.name,
            "LLAMA_ARG_CTX_SIZE": str(self.context),
            "LLAMA_ARG_CACHE_RAM": str(self._prompt_cache(board)),
            "LLAMA_ARG_CACHE_TYPE_K": self.kv_cache,
            "LLAMA_ARG_CACHE_TYPE_V": self.kv_cache,
            "LLAMA_ARG_N_GPU_LAYERS": "999" if self.backend == "cuda" else "0",
            # Below 4 the lines that show where the model went are hidden. Prompts are logged from 5.
            "LLAMA_ARG_LOG_VERBOSITY": "4",
            "LLAMA_ARG_CORS_ORIGINS": "localhost",
            "LLAMA_ARG_ENDPOINT_SLOTS": "0",
            "LLAMA_ARG_OFFLINE": "1",
            "LLAMA_ARG_UI": "0",
        }
        if self.task != "chat":
            # An input has to fit in one batch.
            env |= dict.fromkeys(("LLAMA_ARG_BATCH", "LLAMA_ARG_UBATCH"), str(self.context))
            env["LLAMA_ARG_EMBEDDINGS" if self.task == "embeddings" else "LLAMA_ARG_RERANKING"] = "1"
        if self.kv_cache.startswith("q"):
            env["LLAMA_ARG_FLASH_ATTN"] = "1"
        if self.backend == "cuda":
            # If the GPU fails to come up at some later boot, the server then exits and is retried. It would
            # otherwise go on, unnoticed, on the CPU.
            env["LLAMA_ARG_DEVICE"] = "CUDA0"
        return env

    def _prompt_cache(self, board: Platform) -> int:
        """llama.cpp's own default of 8192 MiB would come out of the memory that the GPU uses too."""
        mebibytes = board.ram >> 20
        suited = 0 if mebibytes < 12_000 or self.task != "chat" else 512 if mebibytes < 48_000 else 2048
        return suited if self.prompt_cache is None else self.prompt_cache


def too_new(source: Source, board: Platform, setting: str) -> str | None:
    if board.l4t_major < 34 and source.ref == DEFAULT_SOURCE.ref:
        return (
            f"Today's llama.cpp needs C++17 and CUDA 11; this board has JetPack {board.jetpack} (L4T {board.l4t}), "
            f"with GCC 7 and CUDA 10.\nSet {setting} to an older or patched llama.cpp"
            + (", or flash JetPack 5." if board.family == "xavier" else ".")
        )
    return None
