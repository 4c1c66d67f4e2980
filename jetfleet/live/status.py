from dataclasses import asdict
from typing import Any

from jetfleet.errors import JetfleetError, Unreachable
from jetfleet.jetson import tegrastats
from jetfleet.jetson.platform import readable
from jetfleet.operations import survey
from jetfleet.operations.device import Device
from jetfleet.operations.resources.base import Call
from jetfleet.operations.resources.opencode import OpenCode
from jetfleet.operations.resources.service_set import ServiceSet
from jetfleet.operations.resources.system import Reboot, System
from jetfleet.operations.resources.venv import VenvNames
from jetfleet.text import printable

NAMED = ServiceSet | System | Reboot | VenvNames | OpenCode
NOT_DEPLOYED = {"model": None, "release": None, "health": "not deployed", "uptime": None, "restarts": None}


def read(device: Device) -> dict[str, Any]:
    calls: list[Call] = [("board.observe", {}), ("watch.status", {})]
    facts, found = device.session.call("server.batch", calls=calls)
    services = {name: NOT_DEPLOYED | {"runtime": wanted.runtime} for name, wanted in device.settings.services.items()}
    for name, service in found["services"].items():
        services[name] = service | {"health": printable(service["health"], device.run.secrets)}
    platform, memory = readable(facts), found["memory"]
    return {
        "board": platform["module"],
        "jetpack": platform["jetpack"],
        "services": services,
        "memory": {"used": memory["MemTotal"] - memory["MemAvailable"], "total": memory["MemTotal"]},
        **asdict(tegrastats.parse(found["tegrastats"] or "")),
        "power_mode": found["power_mode"],
    }


def compare(device: Device) -> dict[str, Any]:
    """How far the board is from the inventory, leaving out what only needs a repair."""
    outcome, behind = device.outcome, []
    try:
        board = survey.identify(survey.board_facts(device))
        outcome.kind, outcome.warnings = survey.kind_of(board), []
        wanted = [each for each in survey.deployment(device, board) if isinstance(each, NAMED)]
        for finding in survey.examine(device, survey.combined(wanted)):
            changes = [c for c in finding.changes if c.is_release or not isinstance(finding.resource, ServiceSet)]
            behind += [f"{change.resource}: {change.reason}" for change in changes]
    except Unreachable:
        raise
    except JetfleetError as error:
        behind.append(f"the inventory cannot be deployed: {str(error).splitlines()[0]}")
    found = {"behind": behind + outcome.held, "left": outcome.left, "not_compared": outcome.not_compared}
    return {key: [printable(text, device.run.secrets) for text in texts] for key, texts in found.items()}
