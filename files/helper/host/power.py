"""nvpmodel. Mode numbers differ from board to board, so modes go by name."""

import os
import re
from typing import Dict, List, Optional

from ..core import fs, layout, process, systemd
from ..core.errors import Failure
from ..core.typed import Progress, TypedDict
from . import board, clocks, system

SETTING = "power_mode"
CONFIG = "/etc/nvpmodel.conf"
STATUS = "/var/lib/nvpmodel/status"


class PowerModes(TypedDict):
    modes: List[str]
    current: Optional[str]
    at_boot: Optional[str]
    is_pending: bool


def modes() -> Dict[str, int]:
    found = re.findall(r"^\s*< *POWER_MODEL +ID=(\d+) +NAME=(\S+?) *>", fs.read_text(CONFIG) or "", re.MULTILINE)
    return {name: int(number) for number, name in found}


def current() -> Optional[str]:
    found = re.search(r"^NV Power Mode: *(\S+)", process.attempt(["nvpmodel", "-q"])[1], re.MULTILINE)
    return found.group(1) if found else None


def observe() -> PowerModes:
    known, chosen = modes(), re.search(r"pmode:(\d+)", _deferred() or fs.read_text(STATUS) or "")
    at_boot = [name for name, number in known.items() if chosen and number == int(chosen.group(1))]
    return {
        "modes": list(known),
        "current": current(),
        "at_boot": at_boot[0] if at_boot else None,
        "is_pending": SETTING in system.pending(),
    }


def apply(progress: Progress, mode: str) -> None:
    system.remember(SETTING, system.original(SETTING) or current())
    _set(mode)


def undo(progress: Progress) -> None:
    if system.original(SETTING) in modes():
        _set(system.original(SETTING))
    system.forget(SETTING)


def _set(value: str) -> None:
    number = next(number for name, number in modes().items() if name.lower() == value.lower())
    # Stopped later, it would restore the clocks of the mode before.
    has_max_clocks = systemd.show(clocks.UNIT)["ActiveState"] == "active"
    if has_max_clocks:
        systemd.stop(clocks.UNIT)
    # With nothing on its input it declines its own offer to reboot, and then stages nothing.
    code, output = process.attempt(["nvpmodel", "-m", str(number)])
    needs_reboot = "reboot required" in output.lower()
    # Thor's driver reads its GPU mask from a boot setting, which only nvpmodel's own reboot is known to write.
    is_deferred = "tegra26" in (fs.read_text(board.DEVICE_TREE + "/compatible") or "")
    if needs_reboot and not is_deferred:
        status = fs.read_text(STATUS) or ""
        fs.write_text(STATUS, re.sub(r"pmode:\d+", f"pmode:{number:04}", status if "pmode:" in status else "pmode:0"))
    system.set_pending(SETTING, needs_reboot, f"pmode:{number}" if is_deferred else "")
    if has_max_clocks:
        process.attempt(["systemctl", "start", clocks.UNIT])
    if code and not needs_reboot:
        raise Failure(f"nvpmodel could not set {value}:\n{process.tail(output.splitlines())}")


def reboot_command() -> str:
    deferred = _deferred()
    return (f"nvpmodel -m {int(deferred.partition(':')[2])} --force; " if deferred else "") + "systemctl reboot"


def _deferred() -> Optional[str]:
    return fs.read_text(os.path.join(layout.RUN, "pending", SETTING))
