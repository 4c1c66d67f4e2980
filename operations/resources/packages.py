from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet.jetson.platform import Platform
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, PlanAgain, Resource, Stage

# These are wanted for a program, which another package, or the board's owner, may have supplied.
PROVIDING = {
    "docker.io": "/usr/bin/docker",
    "nginx-light": "/usr/sbin/nginx",
    "nvidia-container-toolkit": "/usr/bin/nvidia-container-runtime",
}
# This one would start a web server on port 80.
UNWANTED_UNITS = {"nginx-light": "nginx.service"}
TENSORRT = "python3-libnvinfer"
# Builds and engines are named by the exact versions of these.
PART_OF_THE_PLATFORM = ("cuda-toolkit-", TENSORRT)


@dataclass(frozen=True)
class Packages(Resource):
    """From the board's own apt sources, in one go."""

    names: tuple[str, ...]
    stage = Stage.PACKAGES
    identity = "packages"

    @classmethod
    def combine(cls, alike: Sequence["Packages"]) -> "Packages":
        return cls(tuple(sorted({name for packages in alike for name in packages.names})))

    def queries(self, verify: bool) -> list[Call]:
        return [("packages.missing", {"names": self.names, "providing": PROVIDING})]

    def compare(self, found: list[Any]) -> list[Change]:
        return [Change("+", "packages", f"not installed: {', '.join(found[0])}")] if found[0] else []

    def apply(self, device: Device, found: list[Any]) -> None:
        units = [UNWANTED_UNITS[name] for name in found[0] if name in UNWANTED_UNITS]
        device.job("packages", "packages", "packages.install", names=found[0], unwanted_units=units)
        if any(name.startswith(PART_OF_THE_PLATFORM) for name in found[0]):
            raise PlanAgain(f"The board still lacks what {', '.join(found[0])} should supply. Run jetfleet doctor.")


def cuda_toolkit(board: Platform) -> Packages:
    return Packages(() if board.toolkit.installed else (board.toolkit.package,))
