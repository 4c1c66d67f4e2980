"""The ten minutes after a switch, in which a board whose new release keeps exiting goes back by itself.

Each switch has an entry in a folder, beside a copy of the helper. A unit watches them, also after a reboot, and removes
itself with the last.
"""

import glob
import os
import time
from typing import List, Optional, Sequence, Tuple

from ..core import fs, jobs, layout, process, systemd, units
from ..core.history import RunRecord
from ..core.typed import Progress, TypedDict
from . import crashes, gateway, releases, timeline, trial
from .formats import Listener, Step
from .handover import IN_PLACE
from .releases import Service

SECONDS = 600
MOST_EXITS = 3
FOLDER = layout.stored("probation")
UNIT = "jetfleet.probation.service"
UNIT_TEXT = """{mark} It removes itself ten minutes after a switch.
[Unit]
Description=jetfleet watch over a new release
RequiresMountsFor={folder}
After={gateway}

[Service]
Environment=LC_ALL=C.UTF-8
WorkingDirectory={folder}
ExecStart={watch}
Restart=on-failure
RestartSec=5

[Install]
WantedBy=multi-user.target
"""


class StepBack(Step):
    reached_release: Optional[str]
    reached_listener: Optional[Listener]
    is_watched: bool


class Entry(TypedDict):
    run: RunRecord
    back: List[StepBack]


class Trouble(TypedDict):
    error: str
    has_gone_back: bool


def entry_for(steps: Sequence[Step], run: RunRecord, is_watched: bool) -> Entry:
    """Made before the switch, as it holds the way back."""
    lenders = {step["data_from"]: step["service"] for step in steps if not step["leaving"]}
    # A release that is on probation itself, and has exited, is no way back.
    older = {
        step["service"]: step["release"]
        for entry in entries()
        for step in steps_back(entry)
        if step["is_watched"] and crashes.exits(systemd.show(Service(step["service"]).unit))
    }
    back: List[StepBack] = [
        {
            **step,
            "release": older.get(step["service"]) or Service(step["service"]).current(),
            "listener": timeline.listeners().get(step["service"]),
            "way": IN_PLACE,
            "data_from": lenders.get(step["service"]),
            "reached_release": step["release"]["id"] if step["release"] else None,
            "reached_listener": step["listener"],
            "is_watched": is_watched and bool(step["release"]) and trial.moves(step),
        }
        for step in steps
    ]
    return {"run": run, "back": back}


def write(entry: Entry, watch: str) -> None:
    """`watch` is the command that keeps the watch."""
    os.makedirs(FOLDER, 0o700, exist_ok=True)
    jobs.copy_helper(FOLDER)
    os.sync()
    fs.write_json(file_of(entry), entry, 0o600)
    units.install(UNIT, UNIT_TEXT.format(mark=units.MARK, folder=FOLDER, gateway=gateway.UNIT, watch=watch))


def start() -> None:
    process.attempt(["systemctl", "start", UNIT])


def drop(entry: Entry) -> None:
    fs.remove(file_of(entry))
    if not entries() and not systemd.invocation(UNIT):
        remove()


def end() -> None:
    systemd.stop(UNIT)
    remove()


def steps_back(entry: Entry) -> List[StepBack]:
    """For the services that no later switch has moved. A listener that one has changed stays as it is."""
    steps: List[StepBack] = []
    for step in entry["back"]:
        listener = timeline.listeners().get(step["service"])
        if Service(step["service"]).state()["current"] == step["reached_release"]:
            steps.append(step if listener == step["reached_listener"] else {**step, "listener": listener})
    others = set(releases.names()) - {step["service"] for step in steps}
    taken = {Service(name).port() for name in others} - {None}
    return [s for s in steps if s["data_from"] not in others and not (s["release"] and s["release"]["port"] in taken)]


def soak(entry: Entry, seconds: int, progress: Progress) -> Optional[Tuple[str, str]]:
    """The first service to exit within that time, and what there is to say about it."""
    began, services = time.monotonic(), watched(entry)
    while time.monotonic() < began + seconds:
        progress(f"watching {', '.join(service.name for service in services)} for {seconds} s", 0, 0)
        time.sleep(0.5)
        for service in services:
            invocation = service.verdict()["invocation"]
            if crashes.has_ended(systemd.show(service.unit), invocation):
                said = f"the new release exited {time.monotonic() - began:.0f} s after it had passed its gate."
                ending = process.tail(systemd.last_words(service.unit, invocation))
                return service.name, f"{said}\nIts journal ends:\n{ending}"
    return None


def trouble(run: str, names: List[str]) -> Optional[Trouble]:
    """What has become of the releases that a run has switched to."""
    for service in map(Service, names):
        unit, steps = systemd.show(service.unit), [step for step in timeline.of(service) if step["run"] == run]
        subject = f"service {service.name}: the new release"
        if len(steps) > 1:
            return {"error": f"{subject} kept exiting, and the board has gone back.", "has_gone_back": True}
        if steps and steps[0]["release"] and (crashes.exits(unit) or unit["ActiveState"] in ("inactive", "failed")):
            return {"error": f"{subject} has exited since its gate.", "has_gone_back": False}
    return None


def file_of(entry: Entry) -> str:
    """A run may switch several times, each time other services."""
    return os.path.join(FOLDER, f"{entry['run']['run']}-{entry['back'][0]['service']}.json")


def entries() -> List[Entry]:
    return [entry for entry in map(fs.read_json, glob.glob(FOLDER + "/*.json")) if entry]


def watched(entry: Entry) -> List[Service]:
    return [Service(step["service"]) for step in steps_back(entry) if step["is_watched"]]


def remove() -> None:
    units.remove(UNIT)
    fs.remove(FOLDER)
