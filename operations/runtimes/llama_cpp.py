"""llama.cpp's server, built on the board."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import Field, model_validator

from jetfleet.engine.context import Context
from jetfleet.files.helper.serving.formats import GpuProof
from jetfleet.jetson.platform import Platform
from jetfleet.memory.demand import MIB, Demand
from jetfleet.operations.resources.serving.chat_api import CHAT_ROUTES, Api
from jetfleet.operations.resources.serving.release import Gate, Release
from jetfleet.operations.runtimes.base import IN_PLAIN_SIGHT, ON_LOOPBACK, Part
from jetfleet.operations.runtimes.llama_build import LIBRARIES, ON_GPU, UPSTREAM, OnLlamaCpp
from jetfleet.pins import sources
from jetfleet.settings.sources import Source, SourceSetting
from jetfleet.settings.values import Number

DEFAULT_SOURCE = Source(git=UPSTREAM, ref="f5e6915c28f10330885fcb9243a93ae98d3115ab")
ROUTES = (*CHAT_ROUTES, "/v1/completions", "/v1/embeddings", "/v1/responses", "/v1/messages")
# An allowance, not a measurement, for the CUDA context and the compute buffers.
OVERHEAD = 500 * MIB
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
    """MiB of memory for prompts that were seen before. Sized to the board unless set."""
    source: SourceSetting = DEFAULT_SOURCE

    use_instead = USE_INSTEAD
    key_variable = "LLAMA_API_KEY"
    pins_by_board = False

    @model_validator(mode="after")
    def _uses_its_backend(self) -> "LlamaCpp":
        if self.backend == "cuda" and self._gpu_layers == "0":
            raise ValueError("puts no layer on the GPU. If the CPU is what you want, set backend: cpu")
        return self

    @property
    def _gpu_layers(self) -> object:
        """What the user has asked for, if anything."""
        given = [value for flag, value in pairwise(self.args) if flag.replace("_", "-") in LAYER_FLAGS]
        return given[-1] if given else self.env.get("LLAMA_ARG_N_GPU_LAYERS")

    def api(self) -> Api:
        return Api(self.model.name, self.context, shares_context=True, headers=self.key_headers(), routes=ROUTES)

    def refusal(self, context: Context) -> str | None:
        return too_new(self.source, context.board, f"services.{context.name}.source")

    def demand(self, context: Context) -> Demand:
        return self.demand_with(context, OVERHEAD + (self._prompt_cache(context.board) << 20))

    def resources(self, context: Context) -> list[Part]:
        source, model = sources.origin(context.pins, self.source, context.settings), self.weights(context)
        build = self.build(context.board, source, self.source.subdir, "llama-server", "llama-server")
        server = (f"{build.folder}/llama-server", "--model", model.first_file)
        release = Release(
            service=context.name,
            command=(*server, "--host", "127.0.0.1", "--port", str(self.port), *self.args),
            env={**self._environment(context.board), **self.env},
            port=self.port,
            gate=Gate(
                self.start_timeout, (PARTLY_ON_GPU if self._gpu_layers else ON_GPU) if self.backend == "cuda" else None
            ),
            api=self.api(),
            board=context.board,
            needs=(build, model),
            summary=self.summary(model=model.summary, build=build.path),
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
        suited = 0 if mebibytes < 12_000 else 512 if mebibytes < 48_000 else 2048
        return suited if self.prompt_cache is None else self.prompt_cache


def too_new(source: Source, board: Platform, setting: str) -> str | None:
    if board.l4t_major < 34 and source.ref == DEFAULT_SOURCE.ref:
        return (
            f"Today's llama.cpp needs C++17 and CUDA 11; this board has JetPack {board.jetpack} (L4T {board.l4t}), "
            f"with GCC 7 and CUDA 10.\nSet {setting} to an older or patched llama.cpp"
            + (", or flash JetPack 5." if board.family == "xavier" else ".")
        )
    return None
