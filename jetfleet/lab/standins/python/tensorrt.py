"""Stands in for TensorRT's Python package, whose runtime needs the GPU."""

import ctypes
import subprocess
import tempfile

TRTEXEC = ["env", "PATH=/usr/src/tensorrt/bin:/usr/bin", "trtexec"]


class Logger:
    pass


class Runtime:
    def __init__(self, logger: Logger) -> None:
        if error := ctypes.CDLL("libcuda.so.1").cuInit(0):
            raise TypeError(f"CUDA initialization failure with error: {error}")

    def deserialize_cuda_engine(self, plan: bytes) -> "Engine":
        return Engine(plan)


class Engine:
    """For one input and one output. It is its own execution context."""

    def __init__(self, plan: bytes) -> None:
        self.plan = plan

    def create_execution_context(self) -> "Engine":
        return self

    def execute_v2(self, bindings: "list[int]") -> bool:
        size = ctypes.CDLL(None).malloc_usable_size(ctypes.c_void_p(bindings[0]))
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(self.plan)
            command = [*TRTEXEC, f"--labInfer={file.name}"]
            done = subprocess.run(command, input=ctypes.string_at(bindings[0], size), capture_output=True)
        if not done.returncode:
            ctypes.memmove(bindings[1], done.stdout, len(done.stdout))
        return not done.returncode
