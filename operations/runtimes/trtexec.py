"""From an ONNX model to the engine that the board's own trtexec makes of it."""

from packaging.version import Version

from jetfleet.engine.context import Context
from jetfleet.errors import HostError
from jetfleet.operations.resources.host.packages import TRTEXEC
from jetfleet.operations.resources.store.asset import AssetFile
from jetfleet.operations.resources.store.generated import Generated
from jetfleet.pins import assets
from jetfleet.settings.engines import Engine

FILE = "model.engine"
# JetPack 7.2 has it in /usr/bin.
PATH = "/usr/src/tensorrt/bin:/usr/bin:/bin"
# With no scales in the model, trtexec makes them up, and the engine's results are noise.
IF_QUANTISED = ("sh", "-c", 'grep -q QuantizeLinear "$0" || { echo "It has no scales"; exit 1; }; exec "$@"')
# It would go on, and build for a size of 1.
STOPS = (
    (
        r"Dynamic dimensions required for input: (.+?), but no shapes",
        r"The model's input \1 is dynamic. Set shapes, as in shapes: {\1: 1x3x640x640}.",
    ),
)
FAULTS = (
    ("Static model does not take explicit shapes", "The model has no dynamic input. Take shapes out."),
    (
        r"While parsing node number \d+ \[(\w+)",
        r"This TensorRT cannot build the model's operator \1 as it is used there.",
    ),
    (
        "Failed to parse (the )?ONNX model",
        "The file is no ONNX model. Is it cut short, a Git LFS pointer, or a saved error page?",
    ),
    (r"Failed to open file: .*/(.+)", r"The model keeps its weights in \1. Name that file in weights."),
    ("^It has no scales$", "int8 and fp8 need a model that was exported quantised. Set precision: fp16."),
)
# An allowance, not a measurement: the builder itself, and its copies of the weights.
BUILDER_MEMORY, COPIES = 1 << 30, 3


def engine(context: Context, name: str, wanted: Engine) -> Generated:
    board = context.board
    model = AssetFile(
        name, tuple(assets.blob(context.pins, a, context.settings) for a in (wanted.onnx, *wanted.weights))
    )
    # A board with no TensorRT is planned again once it has one.
    version = Version(board.tensorrt or "10")
    command = (
        *((*IF_QUANTISED, model.first_file) if wanted.precision in ("int8", "fp8") else ()),
        "trtexec",
        f"--onnx={model.first_file}",
        f"--saveEngine=out/{FILE}",
        "--timingCacheFile=timing.cache",
        "--buildOnly" if version < Version("8.6") else "--skipInference",
        "--workspace={MIB}" if version < Version("8.4") else "--memPoolSize=workspace:{MIB}",
        *_precision(name, wanted, version, has_fp8=board.family == "thor"),
        *(flag for kind in ("min", "opt", "max") for flag in _shapes(wanted, f"--{kind}Shapes", kind)),
        *wanted.flags,
    )
    for_running = [flag for flag in wanted.flags if "plugins=" in flag.lower() or flag.startswith("--useDLACore")]
    once = ("--iterations=1", "--duration=0", "--warmUp=0", *_shapes(wanted, "--shapes", "opt"), *for_running)
    return Generated(
        f"engine {name}",
        command,
        env={"PATH": PATH},
        inputs=(model,),
        packages=(TRTEXEC,),
        size=2 * model.size,
        gpu_of=board,
        memory=BUILDER_MEMORY + COPIES * model.size,
        proof=("trtexec", f"--loadEngine={{RESULT}}/{FILE}", *once),
        proven_by=r"(?s)Throughput: .*&&&& PASSED",
        stops=STOPS,
        faults=FAULTS,
    )


def _precision(name: str, wanted: Engine, version: Version, has_fp8: bool) -> list[str]:
    precision = wanted.precision
    if precision in (None, "fp32"):
        return []
    if version.major >= 11:
        if precision in ("int8", "fp8"):
            return []
        raise HostError(
            f"TensorRT {version} builds {name} in the types that its model has.\n"
            f"Export the model in {precision}, and take precision out."
        )
    if (precision in ("bf16", "fp8") and version.major < 9) or (precision == "fp8" and not has_fp8):
        raise HostError(
            f"This board, with TensorRT {version}, cannot build {name} in {precision}.\nSet precision: fp16."
        )
    return [f"--{precision}", *["--fp16"] * (precision in ("int8", "fp8"))]


def _shapes(wanted: Engine, flag: str, kind: str) -> list[str]:
    named = [f"{repr(name) if ':' in name else name}:{getattr(shape, kind)}" for name, shape in wanted.shapes.items()]
    return [f"{flag}={','.join(named)}"] if named else []
