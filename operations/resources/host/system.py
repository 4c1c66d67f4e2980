"""The board's own settings. Each is a resource, and `Off` puts back what the board had."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from jetfleet.engine.connection import Job
from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Demands, Found, Phase, Resource
from jetfleet.errors import HostError
from jetfleet.files.helper.core.fs import human_size
from jetfleet.files.helper.core.typed import Progress
from jetfleet.files.helper.host import clocks, desktop, holds, power, swap, system
from jetfleet.link.wire import Query, query
from jetfleet.rendering import render


@dataclass(frozen=True)
class Setting(Resource[Found]):
    value: Any

    name: ClassVar[str]
    undo: ClassVar[Callable[[Progress], None]]
    phase = Phase.SYSTEM
    is_setting = True

    @property
    def key(self) -> str:
        return f"system {KINDS.index(type(self))}"

    @abstractmethod
    def difference(self, found: Found, /) -> str | None: ...

    @abstractmethod
    def set(self, device: Device, job: Job) -> None: ...

    def compare(self, found: Found) -> list[Change]:
        return [Change("~", f"system {self.name}", reason)] if (reason := self.difference(found)) else []

    def apply(self, device: Device, found: Found) -> None:
        self.set(device, Job("system", f"system {self.name}"))
        device.outcome.pending_reboot = device.call(system.pending)


class HoldL4T(Setting[list[str]]):
    name, undo = holds.SETTING, holds.undo

    def observe(self, verify: bool) -> Query[list[str]]:
        return query(holds.free)

    def difference(self, free: list[str]) -> str | None:
        return f"leaves {len(free)} packages free, such as {free[0]}" if free else None

    def set(self, device: Device, job: Job) -> None:
        device.job(job, holds.apply)


class PowerMode(Setting[power.PowerModes]):
    name, undo = power.SETTING, power.undo

    def observe(self, verify: bool) -> Query[power.PowerModes]:
        return query(power.observe)

    def difference(self, found: power.PowerModes) -> str | None:
        if not (name := next((mode for mode in found["modes"] if mode.lower() == self.value.lower()), None)):
            modes = f"has {', '.join(found['modes'])}" if found["modes"] else "has no /etc/nvpmodel.conf"
            raise HostError(f"system.power_mode is {self.value}; this board {modes}.\nName one of its own modes.")
        if found["at_boot"] not in (name, None):
            return f"is {found['at_boot']}; wanted {name}"
        return None if found["current"] == name or found["is_pending"] else f"is {found['current']}; wanted {name}"

    def set(self, device: Device, job: Job) -> None:
        device.job(job, power.apply, self.value)


class MaxClocks(Setting[clocks.Clocks]):
    name, undo = clocks.SETTING, clocks.undo

    def observe(self, verify: bool) -> Query[clocks.Clocks]:
        return query(clocks.observe)

    def difference(self, found: clocks.Clocks) -> str | None:
        if not found["known"]:
            raise HostError("system.max_clocks is set, and `jetson_clocks --show` reports no clocks on this board.")
        return _of_unit(found["unit"], self.unit()) if found["locked"] else "has clocks that are not at their maximum"

    def set(self, device: Device, job: Job) -> None:
        device.job(job, clocks.apply, self.unit())

    def unit(self) -> str:
        return render("clocks.service.j2")


class Swap(Setting[swap.Swap]):
    name, undo = swap.SETTING, swap.undo

    def observe(self, verify: bool) -> Query[swap.Swap]:
        return query(swap.observe)

    def difference(self, found: swap.Swap) -> str | None:
        if found["size"] != self.value:
            return f"has {human_size(found['size']) if found['size'] else 'no file'}; wanted {human_size(self.value)}"
        if not found["in_use"]:
            return "has a file that is not in use"
        return "has zram on" if found["zram"] else _of_unit(found["unit"], self.unit())

    def demands(self, found: swap.Swap) -> Demands:
        return Demands(disk=max(0, self.value - found["size"]))

    def set(self, device: Device, job: Job) -> None:
        device.job(job, swap.apply, self.value, self.unit())

    def unit(self) -> str:
        return render("swap.service.j2", file=swap.file())


class Headless(Setting[str]):
    name, undo = desktop.SETTING, desktop.undo

    def observe(self, verify: bool) -> Query[str]:
        return query(desktop.boot_target)

    def difference(self, target: str) -> str | None:
        return None if target == desktop.WITHOUT else f"boots to {target}; wanted {desktop.WITHOUT}"

    def set(self, device: Device, job: Job) -> None:
        device.job(job, desktop.apply)


# In the order in which they are applied. The clocks' maximum depends on the power mode.
KINDS: tuple[type[Setting], ...] = (HoldL4T, PowerMode, MaxClocks, Swap, Headless)


@dataclass(frozen=True)
class Off(Resource[list[str]]):
    kind: type[Setting]

    phase = Phase.SYSTEM
    is_setting = True

    @property
    def key(self) -> str:
        return f"system {KINDS.index(self.kind)}"

    def observe(self, verify: bool) -> Query[list[str]]:
        return query(system.changed)

    def compare(self, changed: list[str]) -> list[Change]:
        change = Change("-", f"system {self.kind.name}", "is turned off, and goes back to what it was")
        return [change] if self.kind.name in changed else []

    def apply(self, device: Device, changed: list[str]) -> None:
        device.job(Job("system", f"system {self.kind.name}"), self.kind.undo)
        device.outcome.pending_reboot = device.call(system.pending)


def _of_unit(found: system.UnitState, text: str) -> str | None:
    if found["text"] != text or not found["enabled"]:
        return "is not set up for the next boot"
    return None if found["active"] else "has its unit stopped"
