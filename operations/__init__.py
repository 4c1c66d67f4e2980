"""jetfleet's pyinfra operations. In a deploy file: `from jetfleet import operations as jetson`."""

from jetfleet.operations.of_settings import converge, require, service, system, venv
from jetfleet.operations.of_store import cmake_build, ensure, image, llama_cpp_build, model, tensorrt_engine
from jetfleet.operations.operation import Ensured, board

__all__ = [
    "Ensured",
    "board",
    "cmake_build",
    "converge",
    "ensure",
    "image",
    "llama_cpp_build",
    "model",
    "require",
    "service",
    "system",
    "tensorrt_engine",
    "venv",
]
