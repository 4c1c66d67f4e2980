from typing import Any

from jetfleet.errors import HostError
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.packages import Packages


class Docker(Resource):
    """A running daemon that knows NVIDIA's runtime."""

    stage = Stage.DOCKER
    identity = "docker"

    def prerequisites(self) -> list[Resource]:
        return [Packages(("docker.io", "nvidia-container-toolkit"))]

    def queries(self, verify: bool) -> list[Call]:
        return [("docker.observe", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        if found[0]["unreadable"]:
            raise HostError(found[0]["unreadable"])
        return [Change("~", "docker", reason)] if (reason := trouble(found[0])) else []

    def apply(self, device: Device, found: list[Any]) -> None:
        device.job("docker", "docker", "docker.ensure")


def trouble(docker: dict[str, Any]) -> str | None:
    if not docker["configured"]:
        return "daemon.json has no nvidia runtime"
    if not docker["running"]:
        return "is not running"
    if not docker["knows_runtime"]:
        return "has not read the nvidia runtime in daemon.json"
    return "nvidia-cdi-refresh may open the GPU before nvpmodel has run" if docker["opens_gpu_early"] else None
