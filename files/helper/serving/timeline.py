"""What a service has been, switch by switch. It is kept in state.json, so that it moves together with the release."""

from typing import Dict, List

from ..core import fs, history
from ..core.history import RunRecord
from . import nginx, releases
from .formats import Listener, Milestone, ServiceState, Step
from .releases import Service

KEPT = 20
# Stands for the last deploy of a board whose state has no timeline.
UNRECORDED = "unrecorded"
# The signature of a service that is not there.
REMOVED = "removed"


def of(service: Service) -> List[Milestone]:
    state = service.state()
    if "timeline" in state:
        return list(state["timeline"])
    listener = nginx.configured_listeners().get(service.name) if service.is_deployed() else None
    start: Milestone = {"run": None, "order": -2, "release": state["previous"], "listener": listener}
    if not state["current"]:
        return [start]
    is_latest = state["serial"] == max(Service(name).state()["serial"] for name in releases.names())
    starts = [entry for entry in history.read() if entry.get("event") == "started" and "run" not in entry]
    reasons = [c["reason"] for entry in starts for c in entry["changes"] if c["resource"] == "service " + service.name]
    switches = [reason for reason in reasons if reason.startswith(("new release", "back from"))]
    is_latest = is_latest and not "".join(switches[-1:]).startswith("back from")
    return [
        {**start, "listener": listener if state["previous"] else None},
        {**start, "run": UNRECORDED if is_latest else None, "order": int(is_latest) - 1, "release": state["current"]},
    ]


def listeners() -> Dict[str, Listener]:
    """How each exposed service is to be reached."""
    every = {name: of(Service(name))[-1]["listener"] for name in releases.names()}
    return {name: listener for name, listener in every.items() if listener}


def write_down() -> None:
    """Before the gateway's files change, as they are all that tells a listener where there is no timeline."""
    for service in map(Service, releases.names()):
        if service.state()["current"] and "timeline" not in service.state():
            fs.write_json(service.state_file, dict(service.state(), timeline=of(service)), 0o600)


def after(service: Service, step: Step, run: RunRecord) -> ServiceState:
    """The service's state once it has taken that step."""
    state, release = service.state(), step["release"]["id"] if step["release"] else None
    milestone: Milestone = {
        "run": run["run"],
        "order": run["order"],
        "command": run["command"],
        "commit": run["commit"],
        "committed": run["committed"],
        "release": release,
        "listener": step["listener"],
        "data_from": step["data_from"],
        "signature": step["signature"],
    }
    inventory = dict(run).get("inventory")
    if inventory:
        milestone["inventory"] = str(inventory)
    previous = state["previous"] if state["current"] in (release, None) else state["current"]
    return {**state, "current": release, "previous": previous, "timeline": [*of(service), milestone][-KEPT:]}
