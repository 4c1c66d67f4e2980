"""The budget says whether the services fit on the board. This says whether they fit beside what else runs on it."""

from collections.abc import Iterable, Iterator
from typing import Any

from jetfleet.files.helper.fs import human_size
from jetfleet.jetson.platform import Platform
from jetfleet.operations.budget import DESKTOP, SYSTEM
from jetfleet.operations.checks.verdict import Verdict
from jetfleet.operations.device import Device


def for_new_releases(device: Device, board: Platform, starting: list[str], going: list[str]) -> Iterator[Verdict]:
    budget = device.outcome.budget
    if not budget or not (needed := sum(budget.services[name].taken for name in starting)):
        return
    for drop_caches in (False, True):
        found = device.session.call("memory.observe", drop_caches=drop_caches)
        outgoing = [service for name, service in found["services"].items() if name in starting + going]
        room = found["available"] + sum(map(_held, outgoing))
        if needed <= room or not _is_known(found, outgoing):
            return
    yield Verdict(
        "memory",
        "fail",
        f"{' and '.join(starting)} would take {human_size(needed)}, and {human_size(room)} is available. "
        + _holders(found, board),
        "Run jetfleet deploy --reboot, so that the desktop goes first."
        if board.has_desktop and device.settings.system.headless
        else "Stop what is not needed, choose a smaller model or context, or set check_memory: false.",
    )


def held_by_others(device: Device, board: Platform) -> Iterator[Verdict]:
    found = device.session.call("memory.observe")
    if _is_known(found, found["services"].values()) and _others(found, board) > max(board.ram // 2, SYSTEM + DESKTOP):
        message = f"Only {human_size(found['available'])} is available. {_holders(found, board)}"
        yield Verdict("memory", "warn", message, "Stop what is not needed.")


def _is_known(found: dict[str, Any], services: Iterable[dict[str, Any]]) -> bool:
    """An earlier run's build takes what it can, and ends before any switch."""
    return not found["is_building"] and all(service["budgeted"] is not None for service in services)


def _held(service: dict[str, Any]) -> int:
    return int(max(service["resident"], service["budgeted"] or 0))


def _others(found: dict[str, Any], board: Platform) -> int:
    return max(0, int(board.ram - found["available"] - sum(map(_held, found["services"].values()))))


def _holders(found: dict[str, Any], board: Platform) -> str:
    largest = ", ".join(
        f"{other['name']} (pid {other['pid']}, {human_size(other['bytes'])})" for other in found["others"]
    )
    return f"Other programs hold {human_size(_others(found, board))}. Not counting the GPU, the largest are {largest}."
