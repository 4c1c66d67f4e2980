"""Changing what a device serves. Runs as a job, so that it ends in a proven state with or without the workstation.

Beside what a trial needs, a step has the release that it starts `from`, and a `signature`. The board is held from that
signature if the step fails, or for a step that `is_undo`, if it succeeds. One that `is_held` only brings new secrets.
"""

from contextlib import suppress
from typing import Dict, List, Optional

from . import (
    fs,
    gate,
    gateway,
    history,
    layout,
    lock,
    probation,
    process,
    readers,
    secrets_seen,
    services,
    spare_room,
    systemd,
    timeline,
    trial,
    way_back,
)
from .errors import Failure, explain
from .fs import Json, Progress
from .releases import Service
from .timeline import REMOVED
from .trial import Rejected, Trial


def apply(repairs: List[Json], steps: List[Json], run: Json, soak: int, progress: Progress) -> Json:
    """Returns each proven service's answer, what went wrong, and whether the earlier releases are back."""
    result: Json = {"answers": {}, "errors": [], "rolled_back": False, "is_watched": False}
    with lock.switching():
        expected = [*steps, *({"service": r["release"]["service"], "from": r["release"]["id"]} for r in repairs)]
        for step in (step for step in expected if Service(step["service"]).state()["current"] != step["from"]):
            raise Failure(f"service {step['service']} has gone to another release since the plan. Run again.")
        for step in steps:
            secrets_seen.remember(secrets_seen.of_release(step["release"]) if step["release"] else [])
            secrets_seen.remember(step["door"]["keys"] if step["door"] else [])
        for repair in repairs:
            try:
                result["answers"].update(_repair(repair["release"], repair["process"], progress))
            except Failure as failure:
                result["errors"].append(f"service {repair['release']['service']}: {failure}")
        if steps:
            _change(steps, run, soak, result, progress)
        else:
            gateway.apply(timeline.doors())
    return result


def abandon(steps: List[Json], run: Json, **_: object) -> None:
    """For a job that was killed half-way."""
    for service in Trial(steps, run, lambda *_: None).withdraw([]):
        process.attempt(["systemctl", "start", "--no-block", service.unit])


def turn_back(entry: Json, culprit: str, why: str, progress: Progress) -> Json:
    """From a switch that was committed, and is on probation."""
    result: Json = {"answers": {}, "errors": [f"service {culprit}: {why}"], "rolled_back": False}
    steps = probation.steps_back(entry)
    _hold(steps, culprit, why.splitlines()[0])
    history.append(entry["run"], {"event": "went back", "error": result["errors"][0].splitlines()[0]})
    if _take(Trial(steps, entry["run"], progress), result, True) is None:
        back = [step["release"] for step in steps if step["release"]]
        result["errors"] += [f"service {each['service']}: release {each['id']} is serving again." for each in back]
        result["rolled_back"] = True
    probation.drop(entry)  # only now, so that after a power cut the watch goes on
    return dict(result, answers={})


def _change(steps: List[Json], run: Json, soak: int, result: Json, progress: Progress) -> None:
    change, is_undo = Trial(steps, run, progress), any(step["is_undo"] for step in steps)
    serving = [service for service in change.outgoing if _is_running(service)] if change.candidates else []
    for service in serving:
        _require_way_back(service, progress)
    # The service may be down just now, and the rest of the fleet still depends on how its new release does here.
    is_at_stake = bool(change.candidates) and not is_undo and any(map(Service.is_deployed, change.outgoing))
    entry = probation.entry_for(steps, run, is_at_stake) if is_at_stake or timeline.doors() else None
    error = _take(change, result, bool(serving), entry)
    # Neither a full disk nor a file that cannot be written is the release's fault.
    if isinstance(error, Failure) and is_at_stake and fs.free_bytes(layout.ROOT) > 2 * spare_room.SIZE:
        _hold(steps, error.service if isinstance(error, Rejected) else None, "it failed its health gate")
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
            back = turn_back(entry, *failure, progress)
            result.update(back, errors=result["errors"] + back["errors"])


def _take(change: Trial, result: Json, is_serving: bool, entry: Optional[Json] = None) -> Optional[Exception]:
    try:
        with spare_room.held(is_serving):
            change.prepare()
            if entry:
                probation.write(entry)
            answers = change.attempt()
        # First, so that no moment has the board gone back and not held.
        _hold([step for step in change.steps if step["is_undo"]], None, f"run {change.run['run']} rolled it back")
        change.commit()
    except Exception as error:
        result["errors"].append(explain(error))
        result["rolled_back"] = change.go_back(result["errors"])
        if entry:
            probation.drop(entry)
        return error
    result["answers"].update(answers)
    return None


def _hold(steps: List[Json], culprit: Optional[str], why: str) -> None:
    """The others are held only for as long as the culprit is, since they may depend on changing with it."""
    for step in steps:
        file = Service(step["service"]).held_file
        held = fs.read_json(file) if step["is_held"] or step["is_undo"] else None
        # With no culprit all are at fault, but for a removal that only made room.
        others = [each["service"] for each in steps if each["signature"] != REMOVED and step["signature"] == REMOVED]
        beside = None if culprit == step["service"] else culprit or next(iter(others), None)
        signatures = {**(held or {}), step["signature"]: {"why": why, "beside": beside, "setup": step["setup"]}}
        with suppress(OSError):
            fs.write_json(file, signatures, 0o600)


def _require_way_back(service: Service, progress: Progress) -> None:
    """A service that does not answer has nothing to lose."""
    proven = service.release("current")
    lost = proven and way_back.mend(proven, service.user, progress)
    if proven and lost:
        trouble = services.condition(service, systemd.show(service.unit), proven["port"], proven["gate"])
        if trouble in (None, services.BUSY):
            raise Failure(
                f"service {service.name} is serving, and could not be started again: {lost[0]} is damaged. So it was "
                "not stopped.\nDeploy the settings that it runs, to repair it, or give it up: "
                f"systemctl stop {service.unit}"
            )


def _repair(release: Json, wanted: str, progress: Progress) -> Dict[str, str]:
    """`wanted` is what to do with the process: "keep", "await" or "restart"."""
    service = Service(release["service"])
    has_changed = service.install(release)
    unit = systemd.show(service.unit, services.PROPERTIES)
    if has_changed or unit["NeedDaemonReload"] == "yes" or services.loaded(unit) != release["id"]:
        systemd.reload()
    lost = way_back.mend(release, service.user, progress) if wanted == "restart" else []
    readers.set_all()
    if lost:
        raise Failure(
            f"{lost[0]} is damaged, and the board has no copy.\nDeploy the settings of release {release['id']}."
        )
    if wanted == "keep":
        return {}
    with spare_room.held(wanted == "restart" and _is_running(service)):
        if wanted == "restart":
            trial.restart(service)
        return {service.name: gate.prove(release, progress, is_repair=True)}


def _is_running(service: Service) -> bool:
    return systemd.show(service.unit)["SubState"] == "running"
