"""Changing what a device serves. Runs as a job, so that it ends in a proven state with or without the workstation."""

from typing import Dict, List, Sequence

from . import fs, gate, gateway, history, process, releases, spare_room, systemd
from .errors import Failure, explain
from .fs import Json, Progress
from .releases import Service


def apply(repairs: List[Json], candidates: List[Json], removals: List[str], who: str, progress: Progress) -> Json:
    """Returns each proven service's answer, what went wrong, and whether the earlier releases are back."""
    answers: Dict[str, str] = {}
    errors, rolled_back = [], False
    for repair in repairs:
        try:
            answers.update(_repair(repair["release"], repair["process"], progress))
        except Failure as failure:
            errors.append(f"service {repair['release']['service']}: {failure}")
    gateway.follow()
    if candidates or removals:
        outgoing = _outgoing(candidates, removals)
        try:
            with spare_room.held(bool(candidates) and any(map(_is_running, outgoing))):
                proven = _try(candidates, outgoing, progress)
            _commit(candidates, removals, who)
            answers.update(proven)
        except Exception as error:
            errors.append(explain(error))
            rolled_back = _go_back(outgoing, errors, progress)
    return {"answers": answers, "errors": errors, "rolled_back": rolled_back}


def abandon(candidates: List[Json], removals: List[str], **_: object) -> None:
    """For a job that was killed half-way."""
    for service in _withdraw(_outgoing(candidates, removals)):
        process.attempt(["systemctl", "start", "--no-block", service.unit])


def _outgoing(candidates: List[Json], removals: List[str]) -> List[Service]:
    return [Service(name) for name in [release["service"] for release in candidates] + removals]


def _repair(release: Json, wanted: str, progress: Progress) -> Dict[str, str]:
    """`wanted` is what to do with the process: "keep", "await" or "restart"."""
    service = Service(release["service"])
    if service.install(release) or systemd.show(service.unit)["NeedDaemonReload"] == "yes":
        systemd.reload()
    if wanted == "keep":
        return {}
    with spare_room.held(wanted == "restart" and _is_running(service)):
        if wanted == "restart":
            _restart(service)
        return {service.name: gate.prove(release, progress)}


def _is_running(service: Service) -> bool:
    return systemd.show(service.unit)["SubState"] == "running"


def _restart(service: Service) -> None:
    systemd.stop(service.unit)
    # Why a start failed is in the journal, which the gate reports.
    process.attempt(["systemctl", "start", service.unit])


def _try(candidates: List[Json], outgoing: Sequence[Service], progress: Progress) -> Dict[str, str]:
    """All at once, because services trade ports and share memory."""
    for service in outgoing:
        proven = service.release("current")
        if proven:
            service.install(proven)
        service.clear_overrides()
    serial = 1 + max(Service(name).state()["serial"] for name in [*releases.names(), outgoing[0].name])
    for release in candidates:
        Service(release["service"]).write_release(release)
        Service(release["service"]).draft_promotion(release, serial)
    gateway.draft_backends(candidates, [service.name for service in outgoing])
    for release in candidates:
        fs.write_text(Service(release["service"]).trial_file, release["unit"])
    systemd.reload()
    gateway.pause_for(candidates)
    for service in outgoing:
        systemd.stop(service.unit)
    answers = {}
    for release in candidates:
        _restart(Service(release["service"]))
        try:
            answers[release["service"]] = gate.prove(release, progress)
        except Failure as failure:
            raise Failure(f"service {release['service']}: the new release failed: {failure}") from None
    return answers


def _withdraw(outgoing: Sequence[Service]) -> List[Service]:
    """End the trials. Returns the services that have a proven release to go back to."""
    for service in outgoing:
        if fs.describe(service.trial_file):
            process.attempt(["systemctl", "stop", service.unit])
            process.attempt(["systemctl", "reset-failed", service.unit])
            fs.remove(service.trial_file)
        service.drop_unproven()
    systemd.reload()
    gateway.follow()
    return [service for service in outgoing if fs.describe(service.unit_file)]


def _go_back(outgoing: Sequence[Service], errors: List[str], progress: Progress) -> bool:
    returning, all_back = _withdraw(outgoing), True
    for service in returning:
        process.attempt(["systemctl", "start", service.unit])
        proven = service.release("current")
        try:
            if proven:
                gate.prove(proven, progress)
                errors.append(f"service {service.name}: release {proven['id']} is serving again.")
        except Failure as failure:
            errors.append(f"service {service.name}: the release before it does not serve either: {failure}")
            all_back = False
    return all_back and bool(returning)


def _commit(candidates: List[Json], removals: List[str], who: str) -> None:
    for release in candidates:
        Service(release["service"]).promote(release)
    for name in removals:
        Service(name).remove()
    gateway.follow()
    systemd.reload()
    live = {release["service"]: dict(release["summary"], release=release["id"]) for release in candidates}
    history.append({"event": "switched", "who": who, "live": live, "removed": removals})
