"""The `system` settings, and the reboot that some of them wait for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import desktop, swap
from jetfleet.files.helper.fs import human_size
from jetfleet.files.helper.system import SETTINGS
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, PlanAgain, Resource, Stage
from jetfleet.operations.resources.service_set import switch
from jetfleet.operations.templates import render
from jetfleet.settings.schema import SystemSettings


@dataclass(frozen=True)
class System(Resource):
    settings: SystemSettings
    stage = Stage.SYSTEM
    identity = "system"

    @property
    def _wanted(self) -> dict[str, Any]:
        return {name: value for name, value in self.settings if value}

    def queries(self, verify: bool) -> list[Call]:
        return [("system.observe", {"wanted": list(self._wanted)})]

    def compare(self, found: list[Any]) -> list[Change]:
        return [change for _, change in self._changes(found[0])]

    def surveyed(self, device: Device, found: list[Any]) -> None:
        device.outcome.pending_reboot = found[0]["pending"]
        device.outcome.leave(
            f"system.{name}. To put back what the board had, set it to false."
            for name in found[0]["before"]
            if name not in self.settings.model_fields_set
        )

    def disk_needed(self, found: list[Any]) -> int:
        return max(0, self.settings.swap - int(found[0]["found"]["swap"]["size"])) if self.settings.swap else 0

    def apply(self, device: Device, found: list[Any]) -> None:
        for name, change in self._changes(found[0]):
            device.job(
                "system", change.resource, "system.change", setting=name, value=self._wanted.get(name), unit=_unit(name)
            )
        device.outcome.pending_reboot = device.session.call("system.pending")

    def _changes(self, state: dict[str, Any]) -> Iterator[tuple[str, Change]]:
        for name in SETTINGS:
            if name in self._wanted:
                if reason := DIFFERENCES[name](self._wanted[name], state["found"][name], name in state["pending"]):
                    yield name, Change("~", f"system {name}", reason)
            elif name in state["before"] and name in self.settings.model_fields_set:
                yield name, Change("-", f"system {name}", "is turned off, and goes back to what it was")


@dataclass(frozen=True)
class Reboot(Resource):
    """Wanted only when it was asked for, or when services have to wait for it."""

    waiting: tuple[str, ...] = ()
    """Until the desktop has gone, its memory is not theirs."""
    stage = Stage.REBOOT
    identity = "reboot"

    def queries(self, verify: bool) -> list[Call]:
        return [("system.pending", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        reason = "is worked out after the reboot that frees the desktop's memory"
        changes = [Change("~", f"service {name}", reason, leads_to_more=True) for name in self.waiting]
        return ([Change("~", "reboot", f"is needed for {', '.join(found[0])}")] if found[0] else []) + changes

    def apply(self, device: Device, found: list[Any]) -> None:
        if not device.run.reboot:
            raise HostError(
                "The services fit in memory only once the desktop has gone, so they were left as they are.\n"
                "Run jetfleet deploy --reboot."
            )
        device.outcome.reached_switch = True
        device.reboot()
        device.outcome.pending_reboot = []
        if self.waiting:
            raise PlanAgain("The desktop still runs after the reboot. Disable its display manager.")
        switch(
            device, [{"release": each, "process": "await"} for each in device.session.call("watch.live").values()], []
        )
        settings = System(device.settings.system)
        if lasting := settings.compare(device.session.call("server.batch", calls=settings.queries(False))):
            raise HostError(f"After the reboot, {lasting[0].resource} still {lasting[0].reason}.")


def _unit(name: str) -> str | None:
    template = {"max_clocks": "clocks.service.j2", "swap": "swap.service.j2"}.get(name)
    return render(template, file=swap.file()) if template else None


def _of_unit(name: str, unit: dict[str, Any]) -> str | None:
    if unit["text"] != _unit(name) or not unit["enabled"]:
        return "is not set up for the next boot"
    return None if unit["active"] else "has its unit stopped"


def _power_mode(wanted: str, found: dict[str, Any], is_pending: bool) -> str | None:
    if not (name := next((mode for mode in found["modes"] if mode.lower() == wanted.lower()), None)):
        modes = f"has {', '.join(found['modes'])}" if found["modes"] else "has no /etc/nvpmodel.conf"
        raise HostError(f"system.power_mode is {wanted}; this board {modes}.\nName one of its own modes.")
    if found["at_boot"] not in (name, None):
        return f"is {found['at_boot']}; wanted {name}"
    return None if found["current"] == name or is_pending else f"is {found['current']}; wanted {name}"


def _max_clocks(wanted: bool, found: dict[str, Any], is_pending: bool) -> str | None:
    if not found["known"]:
        raise HostError("system.max_clocks is set, and `jetson_clocks --show` reports no clocks on this board.")
    return _of_unit("max_clocks", found["unit"]) if found["locked"] else "has clocks that are not at their maximum"


def _swap(wanted: int, found: dict[str, Any], is_pending: bool) -> str | None:
    if found["size"] != wanted:
        return f"has {human_size(found['size']) if found['size'] else 'no file'}; wanted {human_size(wanted)}"
    if not found["in_use"]:
        return "has a file that is not in use"
    return "has zram on" if found["zram"] else _of_unit("swap", found["unit"])


def _headless(wanted: bool, found: dict[str, Any], is_pending: bool) -> str | None:
    return None if found["target"] == desktop.WITHOUT else f"boots to {found['target']}; wanted {desktop.WITHOUT}"


def _hold_l4t(wanted: bool, found: dict[str, Any], is_pending: bool) -> str | None:
    return f"leaves {len(found['free'])} packages free, such as {found['free'][0]}" if found["free"] else None


DIFFERENCES: dict[str, Any] = {
    "power_mode": _power_mode,
    "max_clocks": _max_clocks,
    "swap": _swap,
    "headless": _headless,
    "hold_l4t": _hold_l4t,
}
