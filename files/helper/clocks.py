"""jetson_clocks, which a reboot undoes, held by a unit."""

import re

from . import process, system
from .fs import Json

UNIT = "jetfleet.clocks.service"
# jetson_clocks leaves alone the cores that the power mode has taken offline.
RANGE = re.compile(r"^(?:cpu|gpu)(?!.*Online=0).*MinFreq=(\d+) MaxFreq=(\d+)", re.MULTILINE | re.IGNORECASE)


def observe() -> Json:
    ranges = RANGE.findall(process.attempt(["jetson_clocks", "--show"])[1])
    return {"unit": system.unit_state(UNIT), "known": bool(ranges), "locked": all(low == high for low, high in ranges)}


def original(known: object) -> bool:
    """The unit keeps the clocks that it found."""
    return True


def apply(value: bool, unit: str) -> None:
    system.start_unit(UNIT, unit)


def undo(before: object) -> None:
    system.remove_unit(UNIT)
