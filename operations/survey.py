"""Looking at a device: what it is, what is wanted on it, and how the two differ. Changes nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from jetfleet.errors import HostError
from jetfleet.files.helper import layout
from jetfleet.files.helper.fs import human_size
from jetfleet.jetson.platform import NotSupported, Platform, detect, has_other_toolkit
from jetfleet.operations import unread_secrets
from jetfleet.operations.budget import Budget
from jetfleet.operations.device import Device
from jetfleet.operations.opencode_config import own_keys
from jetfleet.operations.resources.base import Finding, Resource, with_prerequisites
from jetfleet.operations.resources.obstacles import NoObstacles
from jetfleet.operations.resources.opencode import OpenCode, OpenCodeProgram
from jetfleet.operations.resources.service_set import standings
from jetfleet.operations.resources.services import Services
from jetfleet.operations.resources.stored import StoredFolder
from jetfleet.operations.resources.system import Reboot, System
from jetfleet.operations.resources.venv import VenvNames
from jetfleet.operations.runtimes.base import Context, Part, Runtime
from jetfleet.operations.runtimes.python import named_venv
from jetfleet.operations.wanted_services import service_set
from jetfleet.settings.schema import Settings

Intent = Callable[[Device, Platform], list[Resource]]
"""What a command wants on a board."""


def deployment(device: Device, board: Platform) -> list[Resource]:
    now, outcome = standings(device), device.outcome
    device.filled_in, outcome.not_compared = unread_secrets.filled_in(device.run.settings[device.name], now)
    settings = device.settings
    if unmet := list(settings.requires.unmet(board)):
        raise HostError("\n".join([*unmet, "Flash the board to match, or change requires."]))
    services = runtimes_of(settings)
    context = partial(Context, board=board, settings=settings, pins=device.run.pins, look=device.session.call)
    if refusals := [refusal for name, service in services.items() if (refusal := service.refusal(context(name)))]:
        raise HostError("\n".join(refusals))
    outcome.warnings += [said for name, service in services.items() for said in service.warnings(context(name))]
    if services:
        demands = {name: service.demand(context(name)) for name, service in services.items()}
        loses_desktop = board.has_desktop and settings.system.headless
        budget = outcome.budget = Budget(board.ram, board.has_desktop and not loses_desktop, demands)
        if settings.check_memory and (refusal := budget.refusal()):
            raise HostError(refusal)
        is_tight = settings.check_memory and replace(budget, has_desktop=True).refusal()
        if loses_desktop and (is_tight or device.run.reboot):
            return [System(settings.system), Reboot(tuple(services))]
    parts: list[Part] = [System(settings.system), VenvNames({}, settings.removed.venvs), _opencode(settings, board)]
    parts += [Reboot()] if device.run.reboot else []
    for name, venv in settings.venvs.items():
        parts += named_venv(context(name), venv)
    for name, service in services.items():
        parts += service.resources(context(name))
    resources = [part for part in parts if isinstance(part, Resource)]
    resources.append(service_set(device, [part for part in parts if isinstance(part, Services)], now))
    paths = {each.path for each in with_prerequisites(resources) if isinstance(each, StoredFolder)}
    return [NoObstacles(tuple(services), tuple(sorted(paths))), *resources]


def pinning(device: Device, board: Platform) -> list[Resource]:
    """Makes the pins that a deployment would, and wants nothing."""
    deployment(device, board)
    return []


def needs_board_to_pin(settings: Settings) -> bool:
    return bool(settings.venvs) or any(service.pins_by_board for service in runtimes_of(settings).values())


def runtimes_of(settings: Settings) -> dict[str, Runtime]:
    return cast(dict[str, Runtime], settings.services)


def _opencode(settings: Settings, board: Platform) -> OpenCode:
    if not (wanted := settings.opencode):
        return OpenCode(is_named="opencode" in settings.model_fields_set)
    service = runtimes_of(settings)[wanted.service]
    keys = own_keys(wanted.service, service, f"http://127.0.0.1:{service.port}", service.key() or "none", wanted)
    return OpenCode(wanted.user, OpenCodeProgram(board.machine), keys)


def kind_of(board: Platform) -> tuple[str, ...]:
    """Boards of one kind share a canary."""
    return board.module, f"{board.ram / 2**30:.0f}", board.l4t, board.toolkit.version


def board_facts(device: Device) -> dict[str, Any]:
    facts: dict[str, Any] = device.session.call("board.observe")
    return facts | {"driver": device.session.call("gpu.driver_version") if has_other_toolkit(facts) else None}


def identify(facts: dict[str, Any]) -> Platform:
    try:
        board = detect(facts)
    except NotSupported as refusal:
        raise HostError(str(refusal)) from None
    if facts["format"] > layout.FORMAT:
        raise HostError(
            f"{layout.ROOT} has format {facts['format']}; this jetfleet reads {layout.FORMAT}. Upgrade jetfleet."
        )
    return board


def differences(device: Device, intent: Intent, board: Platform, facts: dict[str, Any]) -> list[Finding]:
    findings = examine(device, combined(with_prerequisites(intent(device, board))))
    device.outcome.changes = [change for finding in findings for change in finding.changes]
    _require_disk(device, findings, facts["free_disk"])
    return findings


def combined(resources: Iterable[Resource]) -> list[Resource]:
    """In the same order on every host, so that hosts which wait for each other's builds cannot wait in a circle."""
    alike = defaultdict(list)
    for resource in resources:
        alike[resource.stage, resource.identity].append(resource)
    return [type(group[0]).combine(group) for _, group in sorted(alike.items())]


def examine(device: Device, resources: list[Resource]) -> list[Finding]:
    """One request, however many resources there are."""
    queries = [resource.queries(device.run.verify) for resource in resources]
    answers = iter(device.session.call("server.batch", calls=[call for calls in queries for call in calls]))
    findings = []
    for resource, calls in zip(resources, queries, strict=True):
        found = [next(answers) for _ in calls]
        findings.append(Finding(resource, found, resource.compare(found)))
        resource.surveyed(device, found)
    return findings


def _require_disk(device: Device, findings: list[Finding], free: int) -> None:
    needs = {f.changes[0].resource: size for f in findings if f.changes and (size := f.resource.disk_needed(f.found))}
    total = sum(f.resource.disk_needed(f.found) for f in findings if f.changes)
    device.outcome.disk_needed, device.outcome.free_disk = total, free
    if total > free:
        parts = ", ".join(f"{human_size(size)} for {name}" for name, size in needs.items())
        raise HostError(
            f"The disk of {layout.ROOT} has {human_size(free)} free; wanted {human_size(total)} ({parts}).\n"
            f"Run jetfleet prune, or mount a larger disk at {layout.ROOT}."
        )
