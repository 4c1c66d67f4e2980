"""The raw facts by which the workstation recognises a board."""

import glob
import grp
import os
from typing import List

from ..core import fs, layout, process, systemd
from . import disks, interpreter, libraries, packages
from .facts import BoardFacts, ToolkitFacts

DEVICE_TREE = "/sys/firmware/devicetree/base"
CUDA_LINK = "/usr/local/cuda"


def observe() -> BoardFacts:
    return {
        "release": fs.read_text("/etc/nv_tegra_release"),
        "model": fs.read_text(DEVICE_TREE + "/model"),
        "compatible": fs.read_text(DEVICE_TREE + "/compatible"),
        "os_release": fs.read_text("/etc/os-release"),
        "machine": os.uname().machine,
        "python": {**interpreter.observe(), "libraries": libraries.observe(), "kernel": os.uname()[2:4]},
        "ram": process.memory("MemTotal"),
        "packages": packages.of_the_platform(),
        "cuda_link": os.path.realpath(CUDA_LINK) if os.path.lexists(CUDA_LINK) else None,
        "toolkits": toolkits(),
        "groups": [group.gr_name for group in grp.getgrall()],
        "systemd": os.path.isdir("/run/systemd/system"),
        "free_disk": fs.free_bytes(layout.ROOT),
        "boot": process.now()[0],
        "desktop": has_desktop(),
        "format": layout.stored_format(),
        "disk_trouble": disks.trouble(),
    }


def has_desktop() -> bool:
    """Running now."""
    return bool(systemd.invocation(os.path.basename(os.path.realpath("/etc/systemd/system/display-manager.service"))))


def toolkits() -> List[ToolkitFacts]:
    homes = sorted({os.path.realpath(path) for path in glob.glob(CUDA_LINK + "*")})
    return [
        {
            "home": home,
            "nvcc": process.attempt([home + "/bin/nvcc", "--version"])[1],
            # CUDA 10 keeps cuBLAS with the system's headers.
            "cublas": any(os.path.exists(folder + "/include/cublas_v2.h") for folder in (home, "/usr")),
            "nvml": any(os.path.exists(folder + "/include/nvml.h") for folder in (home, "/usr")),
        }
        for home in homes
        if os.path.exists(home + "/bin/nvcc")
    ]
