from dataclasses import dataclass
from typing import Any

from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage


@dataclass(frozen=True)
class NoObstacles(Resource):
    """Nothing of the wrong type or owner stands where one of jetfleet's files belongs."""

    services: tuple[str, ...]
    paths: tuple[str, ...]
    stage = Stage.OBSTACLES
    identity = "obstacles"

    def queries(self, verify: bool) -> list[Call]:
        return [("obstacles.observe", {"services": self.services, "paths": self.paths})]

    def compare(self, found: list[Any]) -> list[Change]:
        return [Change("~", each["path"], _reason(each["wanted"])) for each in found[0]]

    def apply(self, device: Device, found: list[Any]) -> None:
        device.session.call("obstacles.clear", services=self.services, paths=self.paths)


def _reason(wanted: str) -> str:
    return f"is no {wanted}, and is set aside" if wanted in ("file", "folder") else f"does not belong to {wanted}"
