"""What `jetfleet remove` wants of a board."""

from dataclasses import dataclass
from typing import Any

from jetfleet.files.helper.fs import human_size
from jetfleet.files.helper.system import SETTINGS
from jetfleet.jetson.platform import Platform
from jetfleet.operations.aims import Aim
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.opencode import OpenCode
from jetfleet.operations.resources.service_set import ServiceSet, standings
from jetfleet.operations.resources.system import System
from jetfleet.operations.resources.venv import VenvNames
from jetfleet.settings.schema import SystemSettings


@dataclass(frozen=True)
class Removal:
    services: tuple[str, ...]
    """None named means all of jetfleet."""
    purge: bool

    def __call__(self, device: Device, board: Platform) -> list[Resource]:
        now = standings(device)
        names = tuple(name for name in now if name in (self.services or now))
        for name in (name for name in names if name in device.settings.services and self.services):
            device.outcome.warnings.append(f"The inventory still names {name}, so the next deploy brings it back.")
        device.outcome.warnings += [f"There is no service {name}." for name in self.services if name not in now]
        resources: list[Resource] = [ServiceSet(tuple(Aim(name) for name in names if now[name].is_deployed), now)]
        resources += [NoData(names)] if self.purge else []
        if self.services:
            return resources
        venvs = VenvNames({}, tuple(device.session.call("venv_state.links")))
        return [*resources, System(SystemSettings(**dict.fromkeys(SETTINGS))), venvs, OpenCode(), NoTraces()]


@dataclass(frozen=True)
class NoData(Resource):
    services: tuple[str, ...]
    stage = Stage.DATA
    identity = "data"

    def queries(self, verify: bool) -> list[Call]:
        return [("removal.observe", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        changes = []
        for name, data in found[0].items():
            mounts = f"; what is mounted at {', '.join(data['mounts'])} stays" if data["mounts"] else ""
            reason = f"{human_size(data['bytes'])} is deleted for good{mounts}"
            changes += [Change("-", f"data of {name}", reason)] if name in self.services else []
        return changes

    def apply(self, device: Device, found: list[Any]) -> None:
        device.job("purge", "data", "removal.purge", names=[name for name in self.services if name in found[0]])


class NoTraces(Resource):
    stage = Stage.TRACES
    identity = "traces"

    def queries(self, verify: bool) -> list[Call]:
        return [("removal.has_traces", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        return [Change("-", "jetfleet", "its models, builds, images, accounts and history go")] if found[0] else []

    def apply(self, device: Device, found: list[Any]) -> None:
        device.job("remove", "jetfleet", "removal.everything")
