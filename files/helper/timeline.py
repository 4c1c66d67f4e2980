"""What a service has been, switch by switch. It is kept in state.json, so that it moves together with the release.

A step has the `release` and the `door` that it led to, each None for none, and its `run` with that run's `order`.
"""

from typing import List, Optional

from . import fs, history, nginx, releases
from .fs import Json
from .releases import Service

KEPT = 20
# Stands for the last deploy of a board whose state has no timeline.
UNRECORDED = "unrecorded"
# The signature of a service that is not there.
REMOVED = "removed"


def of(service: Service) -> List[Json]:
    state = service.state()
    if "timeline" in state:
        return list(state["timeline"])
    door = nginx.configured_doors().get(service.name) if service.is_deployed() else None
    start = {"run": None, "order": -2, "release": state["previous"], "door": state["previous"] and door}
    if not state["current"]:
        return [dict(start, door=door)]
    is_latest = state["serial"] == max(Service(name).state()["serial"] for name in releases.names())
    starts = [entry for entry in history.read() if entry.get("event") == "started" and "run" not in entry]
    reasons = [c["reason"] for entry in starts for c in entry["changes"] if c["resource"] == "service " + service.name]
    switches = [reason for reason in reasons if reason.startswith(("new release", "back from"))]
    is_latest = is_latest and not "".join(switches[-1:]).startswith("back from")
    latest = {"run": UNRECORDED if is_latest else None, "order": int(is_latest) - 1}
    return [start, dict(latest, release=state["current"], door=door)]


def doors() -> Json:
    """How each exposed service is to be reached."""
    every = {name: of(Service(name))[-1]["door"] for name in releases.names()}
    return {name: door for name, door in every.items() if door}


def write_down() -> None:
    """Before the gateway's files change, as they are all that tells a door where there is no timeline."""
    for service in map(Service, releases.names()):
        if service.state()["current"] and "timeline" not in service.state():
            fs.write_json(service.state_file, dict(service.state(), timeline=of(service)), 0o600)


def after(service: Service, release: Optional[str], step: Json) -> Json:
    """The service's state once it has taken that step."""
    state = service.state()
    previous = state["previous"] if state["current"] in (release, None) else state["current"]
    return dict(state, current=release, previous=previous, timeline=[*of(service), dict(step, release=release)][-KEPT:])
