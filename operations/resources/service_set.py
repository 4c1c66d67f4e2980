"""A board's services and their gateway. They are one resource because they switch, and go back, together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import nginx
from jetfleet.files.helper.store import is_lost
from jetfleet.operations import aims, records
from jetfleet.operations.aims import Aim, Door, Standings
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources import service_drift
from jetfleet.operations.resources.base import Call, PlanAgain, Resource, Stage
from jetfleet.operations.resources.image import Image
from jetfleet.operations.resources.packages import Packages
from jetfleet.operations.resources.service_drift import Drift
from jetfleet.operations.resources.user import User


class RolledBack(HostError):
    """A new release failed, and the one before it is serving."""


@dataclass(frozen=True)
class ServiceSet(Resource):
    """A service that has no aim stays as it is."""

    aims: tuple[Aim, ...]
    now: Standings
    awaited: tuple[str, ...] = ()
    awaits_gpu: bool = False
    stage = Stage.SERVICES
    identity = "services"

    @property
    def uses_gpu(self) -> bool:
        return self.awaits_gpu or any(record["gate"]["gpu"] for aim, record in self._served if not aim.is_undo)

    @property
    def turnover(self) -> tuple[list[str], list[str]]:
        """The services that get a new release, and those that go."""
        moving = [aim for aim in self.aims if aim.moves(self.now[aim.service])]
        return [*self.awaited, *(a.service for a in moving if a.record)], [a.service for a in moving if not a.record]

    def prerequisites(self) -> list[Resource]:
        parts: list[Resource] = [part for aim in self.aims for part in (aim.user, *aim.needs) if part]
        if any(aim.door and aim.user for aim in self.aims):
            parts += [Packages(("nginx-light", *["openssl"] * any(door["names"] for door in self._doors.values())))]
            parts += [User(nginx.USER)]
        return parts

    def queries(self, verify: bool) -> list[Call]:
        calls: list[Call] = [("gateway.observe", {"listens": [aims.port_of(door) for door in self._doors.values()]})]
        for aim, record in self._served:
            asked = {key: record[key] for key in ("port", "gate", "needs")}
            calls.append(("services.observe", {"name": aim.service, "release": record["id"], **asked}))
        return calls

    def compare(self, found: list[Any]) -> list[Change]:
        aims.require_free_ports(self.aims, self.now)
        for aim in (aim for aim in self.aims if aim.data_from):
            aims.require_movable_data(aim, self.now)
        changes = list(self._of_gateway(found[0]))
        successors = {aim.data_from: aim.service for aim in self.aims}
        for name in self.turnover[1]:
            fate = f"its data goes to {successors[name]}" if name in successors else "its data stays"
            changes.append(Change("-", f"service {name}", f"is removed; {fate}", is_release=True))
        for aim in (aim for aim in self.aims if aim.data_from and not aim.record):
            changes.append(Change("~", f"data of {aim.data_from}", f"goes back to {aim.service}", is_release=True))
        for name in self.awaited:
            reason, sign = "is worked out once its image is on the board", self._sign(name)
            changes.append(Change(sign, f"service {name}", reason, is_release=True, leads_to_more=True))
        for aim, state, drifts in self._drifts(found):
            self._refuse_trespass(aim, state)
            reason, diff = "; ".join(drift.reason for drift in drifts), "".join(drift.diff for drift in drifts)
            is_release = aim.moves(self.now[aim.service])
            changes.append(Change(self._sign(aim.service), f"service {aim.service}", reason, diff, is_release))
        return changes

    def surveyed(self, device: Device, found: list[Any]) -> None:
        device.outcome.serving = [name for name, standing in self.now.items() if standing.is_deployed]
        device.outcome.starting = self.turnover[0]

    def apply(self, device: Device, found: list[Any]) -> None:
        if self.awaited:
            raise PlanAgain(f"The image of {self.awaited[0]} could not be looked into. Run jetfleet doctor.")
        repairs = []
        for aim, _, drifts in self._drifts(found):
            process = max((drift.process for drift in drifts), key=["keep", "await", "restart"].index)
            is_new = aim.moves(self.now[aim.service])
            repairs += [] if is_new else [{"release": aim.record, "process": process}]
            for image in (need for need in aim.needs if isinstance(need, Image)):
                if aim.user and aim.record and (is_new or process == "restart"):
                    image.admit(device, aim.user, records.variables(aim.record))
        steps = [aim.as_step(self.now[aim.service]) for aim in self.aims if aim.differs(self.now[aim.service])]
        switch(device, repairs, steps)

    @property
    def _served(self) -> list[tuple[Aim, records.Record]]:
        return [(aim, aim.record) for aim in self.aims if aim.record]

    @property
    def _doors(self) -> dict[str, Door]:
        every = {name: standing.door for name, standing in self.now.items()} | {a.service: a.door for a in self.aims}
        return {name: door for name, door in every.items() if door}

    def _sign(self, name: str) -> Any:
        return "~" if self.now[name].is_deployed else "+"

    def _of_gateway(self, found: dict[str, Any]) -> Iterator[Change]:
        doors, before = self._doors, {name: standing.door for name, standing in self.now.items() if standing.door}
        for (name, door), listener in zip(doors.items(), found["listeners"], strict=True):
            if listener and not self._is_ours(listener):
                raise HostError(_taken(aims.port_of(door), listener, f"services.{name}.expose.port"))
        if not doors:
            yield from [Change("-", "gateway", "no service is exposed any more", "", bool(before))] * found["exists"]
        elif not found["exists"] and not before:
            ports = ", ".join(f"{name} on {door['listen']}" for name, door in doors.items())
            yield Change("+", "gateway", f"is not set up ({ports})", is_release=True)
        elif reasons := [*_door_changes(before, doors), *found["troubles"]]:
            yield Change("~", "gateway", "; ".join(reasons), is_release=doors != before)

    def _drifts(self, found: list[Any]) -> Iterator[tuple[Aim, dict[str, Any], list[Drift]]]:
        for (aim, record), state in zip(self._served, found[1:], strict=True):
            if aim.moves(self.now[aim.service]):
                drift = service_drift.of_new_release(record, state, aim.is_undo)
                moved = f"; takes over the data of {aim.data_from}" if aim.data_from else ""
                yield aim, state, [replace(drift, reason=drift.reason + moved)]
            elif not aim.is_undo:
                labels = {path: path for path in record["needs"] if aim.is_held} | {n.path: n.label for n in aim.needs}
                lost = [path for path, problems in state["needs"].items() if is_lost(problems)]
                if drifts := service_drift.of_live_release(record, state, lost, labels):
                    yield aim, state, drifts

    def _is_ours(self, listener: dict[str, Any]) -> bool:
        return listener["service"] in self.now or listener["user"] == nginx.USER

    def _refuse_trespass(self, aim: Aim, found: dict[str, Any]) -> None:
        name, listener = aim.service, found["listener"]
        if found["unit_file"] and name not in self.now:
            raise HostError(
                f"jetfleet-{name}.service exists, and jetfleet did not make it.\nRename it, or the service."
            )
        if listener and aim.record and not self._is_ours(listener):
            raise HostError(_taken(aim.record["port"], listener, f"services.{name}.port"))


def standings(device: Device) -> Standings:
    found = device.session.call("services.standing")
    device.run.origin.comes_after(found["order"])
    now = Standings({name: aims.Standing(**each) for name, each in found["services"].items()})
    for standing in now.values():
        device.run.secrets.update(records.secrets(standing.record).values(), (standing.door or {}).get("keys", ()))
    return now


def switch(device: Device, repairs: list[Any], steps: list[Any]) -> None:
    run, outcome = device.run, device.outcome
    arguments = {"repairs": repairs, "steps": steps, "run": run.origin.record, "soak": run.soak_of(device.name)}
    outcome.reached_switch = True
    result = device.job("switch", "services", "switch.apply", False, "switch.abandon", **arguments)
    outcome.answers.update({name: answer for name, answer in result["answers"].items() if answer})
    outcome.on_probation = [step["service"] for step in steps] if result["is_watched"] else []
    if result["errors"]:
        raise (RolledBack if result["rolled_back"] else HostError)("\n".join(result["errors"]))


def _taken(port: int, listener: dict[str, Any], setting: str) -> str:
    holder = f"{listener['name']} (pid {listener['pid']})"
    return f"Port {port} is taken by {holder}.\nStop that, or set {setting} to a free one."


def _door_changes(before: dict[str, Door], after: dict[str, Door]) -> Iterator[str]:
    words = {"listen": "port or address", "keys": "api_key", "certificate": "tls", "names": "tls"}
    for name in sorted(before | after):
        if name not in after:
            yield f"{name} is no longer exposed"
        elif name not in before:
            yield f"{name} is not exposed yet ({after[name]['listen']})"
        elif changed := [words.get(key, key) for key in after[name] if before[name].get(key) != after[name][key]]:
            yield f"{name} gets another {', '.join(dict.fromkeys(changed))}"
