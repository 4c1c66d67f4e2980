from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Phase, Resource
from jetfleet.files.helper.core.fs import human_size
from jetfleet.files.helper.upkeep import prune
from jetfleet.link.wire import Query, query


class NoLeftovers(Resource[list[prune.Leftover]]):
    """A store that holds only what is named, and what the live and the previous releases use."""

    phase = Phase.FINISH
    key = "leftovers"

    def observe(self, verify: bool) -> Query[list[prune.Leftover]]:
        return query(prune.observe)

    def compare(self, found: list[prune.Leftover]) -> list[Change]:
        return [Change("-", item["path"], f"no release uses it ({human_size(item['bytes'])})") for item in found]

    def apply(self, device: Device, found: list[prune.Leftover]) -> None:
        device.call(prune.remove, [item["path"] for item in found])
