"""The board's own settings. What each was before jetfleet set it is recorded, so that it can be put back."""

import os
import time
from typing import Any, List, Optional

from . import fs, layout, process, server, systemd, units
from .errors import Failure
from .fs import Json, Progress

SETTINGS = {"hold_l4t": "holds", "power_mode": "power", "max_clocks": "clocks", "swap": "swap", "headless": "desktop"}


def observe(wanted: List[str]) -> Json:
    before = _originals()
    found = {name: server.call(SETTINGS[name] + ".observe", {}) for name in wanted}
    return {"found": found, "before": before, "pending": pending()}


def change(setting: str, value: Any, unit: Optional[str], progress: Progress) -> None:
    """A value of None puts the setting back."""
    originals, module = _originals(), SETTINGS[setting]
    if value is None:
        server.call(module + ".undo", {"before": originals.pop(setting)})
        fs.write_json(layout.stored("system.json"), originals)
        return
    originals[setting] = server.call(module + ".original", {"known": originals.get(setting)})
    fs.write_json(layout.stored("system.json"), originals)
    server.call(module + ".apply", {"value": value, "unit": unit})


def pending() -> List[str]:
    """Settings that take hold at the next boot, which also clears this."""
    return fs.names_in(os.path.join(layout.RUN, "pending"))


def set_pending(name: str, is_pending: bool, note: str = "") -> None:
    if is_pending:
        fs.write_text(layout.volatile("pending", name), note)
    else:
        fs.remove(layout.volatile("pending", name))


def reboot() -> None:
    """In a moment, so that this request is answered first."""
    command = server.call("power.reboot_command", {})
    process.run("systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "sh", "-c", command)


def await_boot() -> None:
    """SSH answers before the services have been started."""
    deadline = time.monotonic() + 300
    while "starting" in process.attempt(["systemctl", "is-system-running"])[1] and time.monotonic() < deadline:
        time.sleep(0.2)


def unit_state(unit: str) -> Json:
    return {
        "text": fs.read_text(os.path.join(units.FOLDER, unit)),
        "enabled": os.path.islink(units.boot_link(unit)) and not units.overrides(unit),
        "active": systemd.show(unit)["ActiveState"] == "active",
    }


def start_unit(unit: str, text: str) -> None:
    fs.ensure_text(os.path.join(units.FOLDER, unit), text, 0o644)
    units.clear_overrides(unit)
    units.enable(unit)
    systemd.reload()
    if process.attempt(["systemctl", "restart", unit])[0]:
        journal = systemd.journal(systemd.show(unit)["InvocationID"])
        raise Failure(f"{unit} does not start:\n{process.tail(journal, 5)}")


def remove_unit(unit: str) -> None:
    systemd.stop(unit)
    units.remove(unit)
    systemd.reload()


def _originals() -> Json:
    return dict(fs.read_json(layout.stored("system.json")) or {})
