"""The ten minutes after a switch, in which a board whose new release keeps exiting goes back by itself.

Each switch has an entry in a folder, beside a copy of the helper. A unit watches them, also after a reboot, and removes
itself with the last.
"""

import glob
import os
import sys
import time
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

from . import crashes, fs, gateway, jobs, layout, lock, process, releases, server, systemd, timeline, trial, units
from .errors import Failure
from .fs import Json, Progress
from .releases import Service

SECONDS = 600
MOST_EXITS = 3
FOLDER = layout.stored("probation")
UNIT = "jetfleet.probation.service"
UNIT_TEXT = f"""{units.MARK} It removes itself ten minutes after a switch.
[Unit]
Description=jetfleet watch over a new release
RequiresMountsFor={FOLDER}
After={gateway.UNIT}
[Service]
Environment=LC_ALL=C.UTF-8
WorkingDirectory={FOLDER}
ExecStart={sys.executable} -EsBm helper.probation
Restart=on-failure
RestartSec=5
[Install]
WantedBy=multi-user.target
"""


def entry_for(steps: List[Json], run: Json, is_watched: bool) -> Json:
    """Made before the switch, as it holds the way back."""
    lenders = {step["data_from"]: step["service"] for step in steps if not step["from"]}
    # A release that is on probation itself, and has exited, is no way back.
    older = {
        step["service"]: step["release"]
        for entry in _entries()
        for step in steps_back(entry)
        if step["is_watched"] and crashes.exits(systemd.show(Service(step["service"]).unit))
    }
    back = [
        dict(
            step,
            release=older.get(step["service"]) or Service(step["service"]).release("current"),
            door=timeline.doors().get(step["service"]),
            data_from=lenders.get(step["service"]),
            reached={"release": step["release"] and step["release"]["id"], "door": step["door"]},
            is_watched=is_watched and bool(step["release"]) and trial.moves(step),
        )
        for step in steps
    ]
    return {"run": run, "back": back}


def write(entry: Json) -> None:
    os.makedirs(FOLDER, 0o700, exist_ok=True)
    jobs.copy_helper(FOLDER)
    os.sync()
    fs.write_json(_file_of(entry), entry, 0o600)
    fs.ensure_text(os.path.join(units.FOLDER, UNIT), UNIT_TEXT, 0o644)
    units.enable(UNIT)


def start() -> None:
    process.attempt(["systemctl", "start", UNIT])


def drop(entry: Json) -> None:
    fs.remove(_file_of(entry))
    if not _entries() and not systemd.invocation(UNIT):
        _remove()


def end() -> None:
    systemd.stop(UNIT)
    _remove()


def steps_back(entry: Json) -> List[Json]:
    """For the services that no later switch has moved. A door that one has changed stays as it is."""
    doors = timeline.doors()
    steps = [
        step if doors.get(step["service"]) == step["reached"]["door"] else dict(step, door=doors.get(step["service"]))
        for step in entry["back"]
        if Service(step["service"]).state()["current"] == step["reached"]["release"]
    ]
    others = set(releases.names()) - {step["service"] for step in steps}
    taken = {(Service(name).release("current") or {}).get("port") for name in others} - {None}
    return [
        step for step in steps if step["data_from"] not in others and (step["release"] or {}).get("port") not in taken
    ]


def soak(entry: Json, seconds: int, progress: Progress) -> Optional[Tuple[str, str]]:
    """The first service to exit within that time, and what there is to say about it."""
    began, watched = time.monotonic(), _watched(entry)
    while time.monotonic() < began + seconds:
        progress(f"watching {', '.join(service.name for service in watched)} for {seconds} s", 0, 0)
        time.sleep(0.5)
        for service in watched:
            invocation = service.verdict()["invocation"]
            if crashes.has_ended(systemd.show(service.unit), invocation):
                said = f"the new release exited {time.monotonic() - began:.0f} s after it had passed its gate."
                return service.name, f"{said}\nIts journal ends:\n{process.tail(systemd.journal(invocation))}"
    return None


def trouble(run: str, names: List[str]) -> Optional[Json]:
    """What has become of the releases that a run has switched to."""
    for service in map(Service, names):
        unit, steps = systemd.show(service.unit), [step for step in timeline.of(service) if step["run"] == run]
        if len(steps) > 1:
            return {
                "error": f"service {service.name}: the new release kept exiting, and the board has gone back.",
                "back": True,
            }
        if steps and steps[0]["release"] and (crashes.exits(unit) or unit["ActiveState"] in ("inactive", "failed")):
            return {"error": f"service {service.name}: the new release has exited since its gate.", "back": False}
    return None


def _file_of(entry: Json) -> str:
    return os.path.join(FOLDER, entry["run"]["run"] + ".json")


def _entries() -> List[Json]:
    return [entry for entry in map(fs.read_json, glob.glob(FOLDER + "/*.json")) if entry]


def _watched(entry: Json) -> List[Service]:
    return [Service(step["service"]) for step in steps_back(entry) if step["is_watched"]]


def _remove() -> None:
    units.remove(UNIT)
    fs.remove(FOLDER)


def _look_at(entry: Json, is_over: bool) -> None:
    watched = _watched(entry)
    failing = [service for service in watched if crashes.exits(systemd.show(service.unit)) >= MOST_EXITS]
    if failing:
        why = f"the new release exited {MOST_EXITS} times within {SECONDS // 60} minutes."
        arguments = {"entry": entry, "culprit": failing[0].name, "why": why, "progress": lambda *_: None}
        print(*server.call("switch.turn_back", arguments)["errors"], sep="\n", flush=True)
    elif is_over or not watched:
        fs.remove(_file_of(entry))


def _watch() -> None:
    """A board's clock cannot be trusted, so after a reboot the ten minutes begin again."""
    jobs.load_copy()
    seen: Dict[str, float] = {}
    # If the power went during a switch, the gateway may be ahead of the releases that came up.
    with lock.switching(), suppress(Failure):
        gateway.apply(timeline.doors())
    while True:
        with lock.switching():
            for entry in _entries():
                _look_at(entry, time.monotonic() > seen.setdefault(_file_of(entry), time.monotonic()) + SECONDS)
            if not _entries():
                _remove()
                # While it holds the lock, so that the next switch finds no watcher that is about to end.
                os._exit(0)
        time.sleep(2)


if __name__ == "__main__":
    _watch()
