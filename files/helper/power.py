"""nvpmodel. Mode numbers differ from board to board, so modes go by name."""

import os
import re
from typing import Dict, Optional

from . import board, clocks, fs, layout, process, system, systemd
from .errors import Failure
from .fs import Json

CONFIG = "/etc/nvpmodel.conf"
STATUS = "/var/lib/nvpmodel/status"


def modes() -> Dict[str, int]:
    found = re.findall(r"^\s*< *POWER_MODEL +ID=(\d+) +NAME=(\S+?) *>", fs.read_text(CONFIG) or "", re.MULTILINE)
    return {name: int(number) for number, name in found}


def current() -> Optional[str]:
    found = re.search(r"^NV Power Mode: *(\S+)", process.attempt(["nvpmodel", "-q"])[1], re.MULTILINE)
    return found.group(1) if found else None


def observe() -> Json:
    known, chosen = modes(), re.search(r"pmode:(\d+)", _deferred() or fs.read_text(STATUS) or "")
    at_boot = [name for name, number in known.items() if chosen and number == int(chosen.group(1))]
    return {"modes": list(known), "current": current(), "at_boot": at_boot[0] if at_boot else None}


def original(known: Optional[str]) -> Optional[str]:
    return known or current()


def apply(value: str, unit: None = None) -> None:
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
    system.set_pending("power_mode", needs_reboot, f"pmode:{number}" if is_deferred else "")
    if has_max_clocks:
        process.attempt(["systemctl", "start", clocks.UNIT])
    if code and not needs_reboot:
        raise Failure(f"nvpmodel could not set {value}:\n{process.tail(output.splitlines())}")


def undo(before: Optional[str]) -> None:
    if before in modes():
        apply(str(before))


def reboot_command() -> str:
    deferred = _deferred()
    return (f"nvpmodel -m {int(deferred.partition(':')[2])} --force; " if deferred else "") + "systemctl reboot"


def _deferred() -> Optional[str]:
    return fs.read_text(os.path.join(layout.RUN, "pending", "power_mode"))
