"""What each service of a board is to become, given the inventory and what the board has been through. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper.timeline import REMOVED
from jetfleet.operations import records
from jetfleet.operations.records import Record
from jetfleet.operations.resources.stored import StoredFolder
from jetfleet.operations.resources.user import User
from jetfleet.text import fingerprint

Door = dict[str, Any]


@dataclass(frozen=True)
class Standing:
    """A service as the board has it now."""

    is_deployed: bool = False
    current: str | None = None
    record: Record | None = None
    last: Mapping[str, Any] | None = None
    """The last step of its timeline."""
    held: Mapping[str, Mapping[str, Any]] | None = None
    """By signature: `why`, and the service `beside` which it failed, if it was not at fault itself."""
    data: Mapping[str, Any] | None = None

    @property
    def door(self) -> Door | None:
        return self.last["door"] if self.last else None

    @property
    def has_data(self) -> bool:
        return bool(self.data and self.data["exists"])


class Standings(dict[str, Standing]):
    def __missing__(self, name: str) -> Standing:
        return Standing()


@dataclass(frozen=True)
class Aim:
    service: str
    record: Record | None = None
    """None for a service that is to go."""
    door: Door | None = None
    needs: tuple[StoredFolder, ...] = ()
    user: User | None = None
    data_from: str | None = None
    is_held: bool = False
    is_undo: bool = False
    setup: str | None = None
    """Stands for the settings around a release that may decide whether it starts, such as its apt packages."""

    def moves(self, now: Standing) -> bool:
        return self.record["id"] != now.current or bool(self.data_from) if self.record else now.is_deployed

    def differs(self, now: Standing) -> bool:
        return self.moves(now) or self.door != now.door or bool(self.data_from)

    def signature(self, now: Standing) -> str:
        """What a board is held from. Secrets are no part of it, unless they are all that is new."""
        if (plain := plain_signature(self.record, self.door)) != plain_signature(now.record, now.door):
            return plain
        return fingerprint(self.record and self.record["id"], self.door)

    def as_step(self, now: Standing) -> dict[str, Any]:
        signature = plain_signature(now.record, now.door) if self.is_undo else self.signature(now)
        own = {"service": self.service, "release": self.record, "door": self.door, "data_from": self.data_from}
        return own | {
            "setup": self.setup,
            "from": now.current,
            "signature": signature,
            "is_held": self.is_held,
            "is_undo": self.is_undo,
        }


def plain_signature(record: Record | None, door: Door | None) -> str:
    if not record:
        return REMOVED
    return fingerprint(records.identity(record, with_secrets=False), record["gate"]["seconds"], plain_door(door))


def plain_door(door: Door | None) -> Door | None:
    return door and door | {"keys": None, "certificate": bool(door["certificate"])}


def with_todays_secrets(old: Aim, values: Mapping[str, str], door: Door | None) -> Aim:
    """`values` and `door` are today's."""
    if old.door and door:
        renewed = {"certificate": door["certificate"]} if old.door["certificate"] and door["certificate"] else {}
        old = replace(old, door=old.door | {"keys": door["keys"]} | renewed)
    return replace(old, record=old.record and records.with_secrets(old.record, values))


def marks(aim: Aim, now: Standing) -> set[str]:
    """By which a twin knows the same change. Each host may have a variable of its own, and so another signature."""
    if not (aim.record and now.record):
        return {aim.signature(now)}
    before, after = (
        r["summary"] | records.variables(r) | dict.fromkeys(r["secrets"]) for r in (now.record, aim.record)
    )
    changed = {name: after.get(name) for name in before | after if before.get(name) != after.get(name)}
    return {aim.signature(now), *([fingerprint(changed, aim.record["gate"]["seconds"])] if changed else [])}


def held_here(aims: Sequence[Aim], now: Standings) -> dict[str, str]:
    """Why, by service."""
    found = {
        aim.service: hold
        for aim in aims
        if aim.differs(now[aim.service])
        and (hold := (now[aim.service].held or {}).get(aim.signature(now[aim.service])))
    }
    setups = {aim.service: aim.setup for aim in aims}
    found = {name: hold for name, hold in found.items() if hold["setup"] in (None, setups[name])}
    culprits = {name: str(hold["why"]) for name, hold in found.items() if not hold["beside"]}
    beside = {name: hold["beside"] for name, hold in found.items() if hold["beside"] in culprits}
    return culprits | {name: f"it was to change together with {other}" for name, other in beside.items()}


def is_displaced(name: str, aims: Iterable[Aim], now: Standings) -> bool:
    """Whether one of these wants its data or its port."""
    ports = _ports(now[name].record, now[name].door)
    return any(aim.data_from == name or ports & _ports(aim.record, aim.door) for aim in aims)


def staying(wanted: Aim, now: Standing) -> Aim | None:
    """A held service keeps its release, and gets repairs and today's secrets."""
    if not now.record:
        return None
    needs = tuple(need for need in wanted.needs if need.path in now.record["needs"])
    live = Aim(wanted.service, now.record, now.door, needs, wanted.user, is_held=True)
    renewed = with_todays_secrets(live, records.secrets(wanted.record), wanted.door)
    return live if renewed.signature(now) in (now.held or {}) else renewed


def require_movable_data(aim: Aim, now: Standings) -> None:
    old, new = str(aim.data_from), aim.service
    if mounts := [mount for name in (old, new) for mount in (now[name].data or {}).get("mounts", [])]:
        raise HostError(
            f"The data of {old} cannot move to {new} while {mounts[0]} is mounted.\n"
            "Unmount it, deploy, and mount it in the new place."
        )
    if now[new].has_data:
        raise HostError(
            f"Both {old} and {new} have data in /var/lib, so neither can take the other's place.\n"
            f"Move one away, or delete it: jetfleet remove INVENTORY {new} --purge"
        )


def require_free_ports(aims: Iterable[Aim], now: Standings) -> None:
    """Of services that stay as they are, whether or not they are running."""
    wanted = {aim.service: _ports(aim.record, aim.door) for aim in aims if not aim.is_held}
    for other, standing in now.items():
        taken = _ports(standing.record, standing.door) if other not in wanted else set()
        for name, port in ((name, port) for name, ports in wanted.items() for port in ports & taken):
            raise HostError(
                f"{name} wants port {port}, which the service {other} has on this board.\n"
                f"If it is the same service, set services.{name}.renamed_from to {other}. "
                f"To remove the other, set services.{other} to null. Or give {name} another port."
            )


def port_of(door: Door) -> int:
    return int(door["listen"].rpartition(":")[2])


def _ports(record: Record | None, door: Door | None) -> set[int]:
    return {port for port in (record and record["port"], door and port_of(door)) if port}
