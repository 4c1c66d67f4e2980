"""Stands in for TensorRT's Python package, whose runtime needs the GPU."""

import ctypes


class Logger:
    pass


class Runtime:
    def __init__(self, logger: Logger) -> None:
        if error := ctypes.CDLL("libcuda.so.1").cuInit(0):
            raise TypeError(f"CUDA initialization failure with error: {error}")
