"""From the inventory's services, and what a board has, to the one resource that switches them."""

from collections.abc import Sequence
from dataclasses import replace

from jetfleet.operations import aims
from jetfleet.operations.aims import Aim, Standings
from jetfleet.operations.device import Device
from jetfleet.operations.release import Release
from jetfleet.operations.resources.gateway import door_of
from jetfleet.operations.resources.service_set import ServiceSet
from jetfleet.operations.resources.services import Services
from jetfleet.text import fingerprint


def service_set(device: Device, parts: Sequence[Services], now: Standings) -> ServiceSet:
    settings, outcome = device.settings, device.outcome
    awaited = tuple(name for part in parts for name in part.awaited)
    former = {service.renamed_from for service in settings.services.values() if service.renamed_from}
    wanted = [_aim(device, release, now) for part in parts for release in part.releases]
    wanted += [Aim(name) for name in sorted({*settings.removed.services, *former}) if now[name].is_deployed]
    held = {} if device.run.retry else _held(device, wanted, now)
    free = [aim for aim in wanted if aim.service not in held]
    for name in (aim.service for aim in wanted if not aim.record and aims.is_displaced(aim.service, free, now)):
        held.pop(name, None)
    outcome.held = [f"service {name} is held: {why}." for name, why in held.items()]
    outcome.leave(
        f"service {name}. To remove it, set services.{name} to null, or run jetfleet remove."
        for name, standing in now.items()
        if standing.is_deployed and name not in (*settings.services, *(aim.service for aim in wanted))
    )
    chosen = [aims.staying(aim, now[aim.service]) if aim.service in held else aim for aim in wanted]
    for aim in (aim for aim in wanted if aim.service not in held and aim.differs(now[aim.service])):
        if newer := device.run.origin.newer_commit(now[aim.service].last or {}):
            outcome.replaces_newer.append(
                f"This replaces service {aim.service} as a newer commit, {newer}, deployed it."
            )
    return ServiceSet(tuple(filter(None, chosen)), now, awaited, any(part.awaits_gpu for part in parts))


def _aim(device: Device, release: Release, now: Standings) -> Aim:
    name, budget = release.service, device.outcome.budget
    service = device.settings.services[name]
    record = release.record | {"memory": budget and budget.services[name].taken}
    door = door_of(device, service.expose, release.api.routes if release.api else ()) if service.expose else None
    setup = fingerprint(getattr(service, "packages", ()), device.settings.system.model_dump())
    aim = Aim(name, record, door, release.needs, release.user, setup=setup)
    has_its_own = now[name].is_deployed and now[name].has_data
    has_data_to_take = service.renamed_from and now[service.renamed_from].has_data and not has_its_own
    return replace(aim, data_from=service.renamed_from) if has_data_to_take else aim


def _held(device: Device, wanted: list[Aim], now: Standings) -> dict[str, str]:
    """Why, by service. What one board is held from, the others of its kind are spared."""
    held, holds = aims.held_here(wanted, now), device.run.holds.setdefault(device.outcome.kind, {})
    for aim in (aim for aim in wanted if aim.differs(now[aim.service])):
        marks = [(aim.service, mark) for mark in aims.marks(aim, now[aim.service])]
        if aim.service in held:
            holds.update(dict.fromkeys(marks, device.name))
        elif twin := next((holds[mark] for mark in marks if holds.get(mark, device.name) != device.name), None):
            held[aim.service] = f"{twin}, a board of the same kind, has gone back from this change"
    return held
