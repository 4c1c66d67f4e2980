from dataclasses import dataclass

from jetfleet.engine.connection import Job
from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Phase, Resource
from jetfleet.files.helper.core.fs import human_size
from jetfleet.files.helper.upkeep import removal
from jetfleet.link.wire import Query, query


@dataclass(frozen=True)
class NoData(Resource[dict[str, removal.Remains]]):
    """The data of these services, which are gone by then, is deleted."""

    services: tuple[str, ...]

    phase = Phase.FINISH
    key = "data"

    def observe(self, verify: bool) -> Query[dict[str, removal.Remains]]:
        return query(removal.observe).map(lambda found: {name: found[name] for name in found if name in self.services})

    def compare(self, found: dict[str, removal.Remains]) -> list[Change]:
        changes = []
        for name, data in found.items():
            mounts = f"; what is mounted at {', '.join(data['mounts'])} stays" if data["mounts"] else ""
            changes.append(Change("-", f"data of {name}", f"{human_size(data['bytes'])} is deleted for good{mounts}"))
        return changes

    def apply(self, device: Device, found: dict[str, removal.Remains]) -> None:
        device.job(Job("purge", "data"), removal.purge, list(found))
