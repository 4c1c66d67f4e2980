from collections.abc import Sequence
from dataclasses import dataclass

from jetfleet.engine.connection import Job
from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Demands, Phase, Resource
from jetfleet.files.helper.host import packages
from jetfleet.jetson.platform import Platform
from jetfleet.link.wire import Query, query

# These are wanted for a program, which another package, or the board's owner, may have supplied.
PROVIDING = {
    "docker.io": "/usr/bin/docker",
    "haproxy": "/usr/sbin/haproxy",
    "nginx-light": "/usr/sbin/nginx",
    "nvidia-container-toolkit": "/usr/bin/nvidia-container-runtime",
}
# These would start a server of their own.
UNWANTED_UNITS = {"nginx-light": "nginx.service", "haproxy": "haproxy.service"}
TENSORRT, TRTEXEC = "python3-libnvinfer", "libnvinfer-bin"
# Builds and engines are named by the exact versions of these.
PART_OF_THE_PLATFORM = ("cuda-toolkit-", TENSORRT, TRTEXEC)


@dataclass(frozen=True)
class Packages(Resource[list[str]]):
    """Packages from the board's own apt sources, installed in one go."""

    names: tuple[str, ...]

    phase = Phase.INSTALL
    key = "packages"

    @classmethod
    def combine(cls, alike: Sequence["Packages"]) -> "Packages":
        return cls(tuple(sorted({name for each in alike for name in each.names})))

    def observe(self, verify: bool) -> Query[list[str]]:
        return query(packages.missing, self.names, PROVIDING)

    def compare(self, missing: list[str]) -> list[Change]:
        return [Change("+", "packages", f"not installed: {', '.join(missing)}")] if missing else []

    def demands(self, missing: list[str]) -> Demands:
        return Demands(apt=missing, tensorrt=TENSORRT in self.names)

    def apply(self, device: Device, missing: list[str]) -> None:
        units = [UNWANTED_UNITS[name] for name in missing if name in UNWANTED_UNITS]
        device.job(Job("packages", "packages"), packages.install, missing, units)

    def outdates_plan(self, missing: list[str]) -> bool:
        return any(name.startswith(PART_OF_THE_PLATFORM) for name in missing)


def cuda_toolkit(board: Platform) -> Packages:
    return Packages(() if board.toolkit.installed else (board.toolkit.package,))
