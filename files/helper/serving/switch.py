"""Changing what a device serves. Runs as a job, so that it ends in a proven state with or without the workstation."""

from typing import Dict, List, Optional

from ..core import fs, jobs, layout, lock, process, secrets_seen, systemd
from ..core.errors import Failure
from ..core.history import RunRecord
from ..core.typed import Progress, unwatched
from . import (
    attempt,
    disk_reserve,
    gate,
    gateway,
    probation,
    readers,
    releases,
    services,
    timeline,
    trial,
    watcher,
    way_back,
    writers,
)
from .attempt import Result
from .formats import ReleaseRecord, Repair, Step
from .handover import DRAIN_SECONDS, Handover
from .releases import Service
from .trial import Rejected, Trial


def apply(progress: Progress, repairs: List[Repair], steps: List[Step], run: RunRecord, soak: int) -> Result:
    result = attempt.no_result()
    with lock.switching():
        expected = {step["service"]: step["leaving"] for step in steps}
        expected.update({each["release"]["service"]: each["release"]["id"] for each in repairs})
        for name in (name for name, release in expected.items() if Service(name).state()["current"] != release):
            raise Failure(f"service {name} has gone to another release since the plan. Run again.")
        Handover(progress).finish()  # whatever an earlier switch has left
        for step in steps:
            secrets_seen.remember(releases.secrets_of(step["release"]).values() if step["release"] else [])
            secrets_seen.remember(step["listener"]["keys"] if step["listener"] else [])
        actions = {each["release"]["service"]: each["process"] for each in repairs}
        for release in trial.in_starting_order([each["release"] for each in repairs]):
            try:
                result["answers"].update(repair(release, actions[release["service"]], progress))
            except Failure as failure:
                result["errors"].append(f"service {release['service']}: {failure}")
        if steps:
            _change(steps, run, soak, result, progress)
        else:
            gateway.apply(timeline.listeners())
    return result


def abandon(steps: List[Step], run: RunRecord) -> None:
    """For a job that was killed half-way."""
    for service in Trial(steps, run, unwatched).withdraw([]):
        process.attempt(["systemctl", "start", "--no-block", service.unit])
    Handover(unwatched).finish()


def _change(steps: List[Step], run: RunRecord, soak: int, result: Result, progress: Progress) -> None:
    change, is_undo = Trial(steps, run, progress), any(step["is_undo"] for step in steps)
    serving = [service for service in change.outgoing if _is_running(service)] if change.candidates else []
    for service in serving:
        _require_way_back(service, progress)
    # The service may be down just now, and the rest of the fleet still depends on how its new release does here.
    is_at_stake = bool(change.candidates) and not is_undo and any(map(Service.is_deployed, change.outgoing))
    entry = probation.entry_for(steps, run, is_at_stake) if is_at_stake or timeline.listeners() else None

    def set_up_watch() -> None:
        if entry:
            probation.write(entry, jobs.command_of(watcher.watch))

    error = attempt.take(change, result, bool(serving), set_up_watch)
    if error and entry:
        probation.drop(entry)
    # Neither a full disk nor a file that cannot be written is the release's fault.
    if (
        isinstance(error, Failure)
        and change.has_begun
        and is_at_stake
        and fs.free_bytes(layout.ROOT) > 2 * disk_reserve.SIZE
    ):
        attempt.hold(steps, error.service if isinstance(error, Rejected) else None, "it failed its health gate")
    if error:
        return
    for step in steps:
        if not step["is_held"] and not is_undo:
            fs.remove(Service(step["service"]).held_file)
    if entry:
        probation.start()
        result["is_watched"] = is_at_stake
        failure = probation.soak(entry, soak if is_at_stake else 0, progress)
        if failure:
            back = attempt.turn_back(entry, *failure, progress)
            result["answers"], result["rolled_back"] = {}, back["rolled_back"]
            result["errors"] += back["errors"]


def _require_way_back(service: Service, progress: Progress) -> None:
    """A service that does not answer has nothing to lose."""
    proven = service.current()
    lost = proven and way_back.mend(proven, service.user, progress)
    if proven and lost:
        trouble = services.condition(service, systemd.show(service.unit), proven["port"], proven["gate"])
        if trouble in (None, services.BUSY):
            raise Failure(
                f"service {service.name} is serving, and could not be started again: {lost[0]} is damaged. So it was "
                "not stopped.\nDeploy the settings that it runs, to repair it, or give it up: "
                f"systemctl stop {service.unit}"
            )


def repair(
    release: ReleaseRecord, wanted: str, progress: Progress, drain_seconds: Optional[int] = None
) -> Dict[str, str]:
    service = Service(release["service"])
    has_changed = service.install(release)
    unit = systemd.show(service.unit, services.PROPERTIES)
    if has_changed or unit["NeedDaemonReload"] == "yes" or services.loaded(unit) != release["id"]:
        systemd.reload()
    lost = way_back.mend(release, service.user, progress) if wanted == "restart" else []
    readers.set_all()
    writers.grant(release)
    if lost:
        raise Failure(
            f"{lost[0]} is damaged, and the board has no copy.\nDeploy the settings of release {release['id']}."
        )
    if wanted == "keep":
        return {}
    handover = Handover(progress)
    try:
        with disk_reserve.held(wanted == "restart" and _is_running(service)):
            if wanted == "restart":
                seconds = release.get("drain_seconds", DRAIN_SECONDS) if drain_seconds is None else drain_seconds
                handover.drain([service], {service.name: seconds})
                trial.restart(service)
            return {service.name: gate.prove(release, progress, is_repair=True)}
    finally:
        handover.finish()


def _is_running(service: Service) -> bool:
    return systemd.show(service.unit)["SubState"] == "running"
