from collections.abc import Sequence
from dataclasses import dataclass

from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Phase, Resource
from jetfleet.files.helper.upkeep import obstacles
from jetfleet.link.wire import Query, query


@dataclass(frozen=True)
class NoObstacles(Resource[list[obstacles.Obstacle]]):
    """Nothing of the wrong type or owner stands where one of jetfleet's files belongs."""

    services: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()

    phase = Phase.CLEAR
    key = "obstacles"

    @classmethod
    def combine(cls, alike: Sequence["NoObstacles"]) -> "NoObstacles":
        services = sorted({name for each in alike for name in each.services})
        return cls(tuple(services), tuple(sorted({path for each in alike for path in each.paths})))

    def observe(self, verify: bool) -> Query[list[obstacles.Obstacle]]:
        return query(obstacles.observe, self.services, self.paths)

    def compare(self, found: list[obstacles.Obstacle]) -> list[Change]:
        return [Change("~", obstacle["path"], _reason(obstacle["wanted"])) for obstacle in found]

    def apply(self, device: Device, found: list[obstacles.Obstacle]) -> None:
        device.call(obstacles.clear, self.services, self.paths)


def _reason(wanted: str) -> str:
    return f"is no {wanted}, and is set aside" if wanted in ("file", "folder") else f"does not belong to {wanted}"
