"""What upkeep has been told to leave alone, and for how long."""

import re
import time
from typing import Dict, List

from ..core import fs, process
from ..core.errors import Failure
from ..core.typed import TypedDict
from ..serving import releases
from . import installation

FILE = installation.FOLDER + "/paused.json"
ALL = "*"
USUAL = "1h"
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
LONGEST = 30 * UNITS["d"]


class Pause(TypedDict):
    who: str
    seconds: float
    boot: str
    uptime: float
    time: float


def seconds_of(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,7})([smhd])", text)
    if not found or not 0 < int(found.group(1)) * UNITS[found.group(2)] <= LONGEST:
        raise ValueError(f"{text!r} is no time such as 30m, 2h or 1d, of up to 30d")
    return int(found.group(1)) * UNITS[found.group(2)]


def pause(names: List[str], seconds: int, who: str) -> List[str]:
    """With no names, all of the board. Returns the pauses that it then has."""
    if not installation.settings():
        raise Failure("This board has no upkeep, so there is nothing to pause.")
    for name in set(names) - set(releases.names()):
        raise Failure(f"This board has no service {name}.")
    fs.write_json(FILE, {**_running(), **dict.fromkeys(names or [ALL], _from_now(seconds, who))})
    return described()


def resume(names: List[str]) -> List[str]:
    """With no names, every pause ends."""
    if _running():
        fs.write_json(FILE, {name: each for name, each in _running().items() if names and name not in names})
    return described()


def covers(name: str) -> bool:
    return bool({name, ALL} & set(_running()))


def count_down() -> None:
    """So that a boot with its clock behind goes on from what was left."""
    if fs.read_json(FILE):
        fs.write_json(FILE, {name: _from_now(_left(each), each["who"]) for name, each in _running().items()})


def described() -> List[str]:
    return [
        f"{'the whole board' if name == ALL else name} for {-int(-_left(each) // 60)} min more, by {each['who']}"
        for name, each in sorted(_running().items())
    ]


def _from_now(seconds: float, who: str) -> Pause:
    boot, now = process.now()
    return Pause(who=who, seconds=seconds, boot=boot, uptime=now / 1e6, time=time.time())


def _running() -> Dict[str, Pause]:
    return {name: each for name, each in (fs.read_json(FILE) or {}).items() if _left(each) > 0}


def _left(pause: Pause) -> float:
    boot, now = process.now()
    passed = now / 1e6 - pause["uptime"] if boot == pause["boot"] else max(0, time.time() - pause["time"])
    return pause["seconds"] - passed
