"""Stand-ins for NVIDIA's apt packages: one repository for each L4T release."""

import tempfile
from pathlib import Path

from jetfleet.lab.boards import BOARDS, DEBIAN_13, Release
from jetfleet.lab.cache import cached
from jetfleet.lab.content import write_files
from jetfleet.lab.image import base_image, index_packages
from jetfleet.lab.system import run
from jetfleet.lab.wheels import JETPACKS_OPENCV, standin

NVCC = standin("nvcc")
# In the repository, and not on a board as it is flashed.
AVAILABLE = {
    "nvidia-container-toolkit": {
        "usr/bin/nvidia-container-runtime": standin("nvidia-container-runtime"),
        "etc/systemd/system/nvidia-cdi-refresh.service": "[Service]\nType=oneshot\nExecStart=true\n",
    },
    "libopencv-python": {f"usr/lib/python3/dist-packages/{name}": text for name, text in JETPACKS_OPENCV.items()},
    "libopenblas-dev": {"usr/lib/libopenblas.so.0": ""},
    "libcudnn8": {"usr/lib/libcudnn.so.8": ""},
    "libcudnn9-cuda-12": {"usr/lib/libcudnn.so.9": ""},
}
# Each needs the library of exactly its own version.
WITH_TENSORRT = {
    "python3-libnvinfer": {"usr/lib/python3/dist-packages/tensorrt.py": standin("python/tensorrt.py")},
    "libnvinfer-dev": {"usr/include/NvInfer.h": ""},
    "libnvonnxparsers-dev": {"usr/include/NvOnnxParser.h": ""},
}
TRTEXEC = f"#!/usr/bin/lab-python -I\n{standin('trtexec.py')}"
TOOLKIT_KILOBYTES = 5_600_000


def repositories() -> Path:
    """For each release, `<l4t>/flashed` holds what a board comes with, and `<l4t>/updates` a newer L4T and TensorRT."""
    releases = sorted({board.release for board in BOARDS.values()}, key=repr)
    image = base_image(DEBIAN_13) / "root"

    def build(folder: Path) -> None:
        for release in releases:
            _write_release(folder / release.l4t, release)
            index_packages(image, folder / release.l4t)

    return cached("nvidia", (releases, NVCC, TRTEXEC, AVAILABLE, WITH_TENSORRT, Path(__file__).read_text()), build)


def write_package(
    folder: Path, name: str, version: str, content: dict[str, str], depends: str = "", kilobytes: int = 1
) -> None:
    control = f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: lab\nDescription: stand-in\n"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        control += f"Installed-Size: {kilobytes}\n" + (depends and f"Depends: {depends}\n")
        write_files(Path(scratch, "package"), {"DEBIAN/control": control, **content})
        run("dpkg-deb", "-Zgzip", "--build", Path(scratch, "package"), folder / f"{name}.deb")


def nvcc(version: str, archs: str) -> str:
    return NVCC.replace("@RELEASE@", version.rpartition(".")[0]).replace("@VERSION@", version).replace("@ARCHS@", archs)


def _write_release(folder: Path, release: Release) -> None:
    flashed, home, suffix = folder / "flashed", f"usr/local/cuda-{release.cuda}", release.cuda.replace(".", "-")
    write_package(flashed, "nvidia-l4t-core", f"{release.l4t}-1", {})
    write_package(flashed, "nvidia-l4t-cuda", f"{release.l4t}-1", {}, "nvidia-l4t-core")
    write_package(folder / "updates", "nvidia-l4t-core", f"{release.l4t}9-1", {})
    library = f"libnvinfer{release.tensorrt.split('.')[0]}"
    own, newer = f"{release.tensorrt}.0-1+cuda", f"{release.tensorrt}9.0-1+cuda"
    write_package(flashed, library, own, {})
    write_package(folder / "updates", library, newer, {})
    place = "usr/bin" if release.tensorrt.startswith("10.16") else "usr/src/tensorrt/bin"
    trtexec = {f"{place}/trtexec": TRTEXEC, "etc/lab/tensorrt": release.tensorrt}
    for name, content in (WITH_TENSORRT | {"libnvinfer-bin": trtexec}).items():
        write_package(folder / "more", name, own, content, f"{library} (= {own})")
        write_package(folder / "updates", name, newer, content, f"{library} (= {newer})")
    write_package(flashed, f"libcublas-dev-{suffix}", "1", {f"{home}/include/cublas_v2.h": ""})
    write_package(flashed, f"cuda-nvml-dev-{suffix}", "1", {f"{home}/include/nvml.h": ""})
    # As from NVIDIA's apt, the libraries are under targets, and there is no lib at the top.
    target = "sbsa-linux" if release.debian == DEBIAN_13 else "aarch64-linux"
    toolkit = {
        f"{home}/bin/nvcc": nvcc(release.nvcc, release.archs),
        f"{home}/targets/{target}/lib/libcudadevrt.a": "",
        "DEBIAN/postinst": f"#!/bin/sh\nln -sfn /{home} /usr/local/cuda\n",
    }
    parts = f"libcublas-dev-{suffix}, cuda-nvml-dev-{suffix}, nvidia-l4t-cuda"
    write_package(flashed, f"cuda-toolkit-{suffix}", "1", toolkit, parts, TOOLKIT_KILOBYTES)
    for name, content in AVAILABLE.items():
        write_package(folder / "more", name, "4.8.0-1" if "opencv" in name else "1", content)
