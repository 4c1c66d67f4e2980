"""All of a board's services. They are one resource because they switch together, and absence is part of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import gateway
from jetfleet.operations.device import Device
from jetfleet.operations.release import Release, secrets_in
from jetfleet.operations.report import Change
from jetfleet.operations.resources import service_drift
from jetfleet.operations.resources.base import Call, PlanAgain, Resource, Stage
from jetfleet.operations.resources.image import Image
from jetfleet.operations.resources.service_drift import Drift
from jetfleet.operations.resources.stored import is_lost


class RolledBack(HostError):
    """A new release failed, and the one before it is serving."""


@dataclass(frozen=True)
class Services(Resource):
    releases: tuple[Release, ...] = ()
    awaited: tuple[str, ...] = ()
    """Services whose release can be worked out only when their image is on the board."""
    awaits_gpu: bool = False
    stage = Stage.SERVICES
    identity = "services"

    @classmethod
    def combine(cls, alike: Sequence["Services"]) -> "Services":
        releases = tuple(release for services in alike for release in services.releases)
        awaited = tuple(name for services in alike for name in services.awaited)
        return cls(releases, awaited, any(services.awaits_gpu for services in alike))

    @property
    def uses_gpu(self) -> bool:
        return self.awaits_gpu or any(release.gate.gpu for release in self.releases)

    def prerequisites(self) -> list[Resource]:
        return [part for release in self.releases for part in (release.user, *release.needs)]

    def queries(self, verify: bool) -> list[Call]:
        def query(release: Release) -> Call:
            arguments = {"name": release.service, "release": release.id, "port": release.port}
            return "services.observe", {**arguments, "check": release.record["gate"]["health"], "needs": release.paths}

        return [("releases.names", {}), *map(query, self.releases)]

    def compare(self, found: list[Any]) -> list[Change]:
        changes = [Change("-", f"service {name}", "is no longer in the inventory") for name in self._unwanted(found)]
        reason = "is worked out once its image is on the board"
        changes += [
            Change("~" if n in found[0] else "+", f"service {n}", reason, is_release=True) for n in self.awaited
        ]
        for release, state, drifts in self._drifts(found):
            _refuse_trespass(release, state, ours=found[0])
            reason, diff = "; ".join(drift.reason for drift in drifts), "".join(drift.diff for drift in drifts)
            is_release = state["current"] != release.id
            changes.append(
                Change("~" if state["current"] else "+", f"service {release.service}", reason, diff, is_release)
            )
        return changes

    def surveyed(self, device: Device, found: list[Any]) -> None:
        for state in found[1:]:
            device.run.secrets |= secrets_in(state["record"])

    def apply(self, device: Device, found: list[Any]) -> None:
        if self.awaited:
            raise PlanAgain(f"The image of {self.awaited[0]} could not be looked into. Run jetfleet doctor.")
        repairs, candidates, budget = [], [], device.outcome.budget
        for release, state, drifts in self._drifts(found):
            record = release.record | {"memory": budget and budget.services[release.service].taken}
            process = max((drift.process for drift in drifts), key=["keep", "await", "restart"].index)
            if state["current"] == release.id:
                repairs.append({"release": record, "process": process})
            else:
                candidates.append(record)
            for image in release.needs:
                if isinstance(image, Image) and (state["current"] != release.id or process == "restart"):
                    image.admit(device, release.user, release.variables)
        switch(device, repairs, candidates, self._unwanted(found))

    def turnover(self, found: list[Any]) -> tuple[list[str], list[str]]:
        """The services that get a new release, and those that go."""
        states = zip(self.releases, found[1:], strict=True)
        return [*self.awaited, *(r.service for r, state in states if state["current"] != r.id)], self._unwanted(found)

    def _unwanted(self, found: list[Any]) -> list[str]:
        wanted = (*self.awaited, *(release.service for release in self.releases))
        return [name for name in found[0] if name not in wanted]

    def _drifts(self, found: list[Any]) -> Iterator[tuple[Release, dict[str, Any], list[Drift]]]:
        for release, state in zip(self.releases, found[1:], strict=True):
            lost = [path for path, problems in state["needs"].items() if is_lost(problems)]
            if state["current"] != release.id:
                yield release, state, [service_drift.of_new_release(release, state)]
            elif drifts := service_drift.of_live_release(release, state, lost):
                yield release, state, drifts


def switch(device: Device, repairs: list[Any], candidates: list[Any], removals: list[str]) -> None:
    arguments = {"repairs": repairs, "candidates": candidates, "removals": removals, "who": device.run.who}
    outcome = device.outcome
    outcome.reached_switch = True
    result = device.job("switch", "services", "switch.apply", False, "switch.abandon", **arguments)
    outcome.answers.update({name: answer for name, answer in result["answers"].items() if answer})
    if result["errors"]:
        raise (RolledBack if result["rolled_back"] else HostError)("\n".join(result["errors"]))


def _refuse_trespass(release: Release, found: dict[str, Any], ours: list[str]) -> None:
    name, listener = release.service, found["listener"]
    if found["unit_file"] and name not in ours:
        raise HostError(f"jetfleet-{name}.service exists, and jetfleet did not make it.\nRename it, or the service.")
    if listener and listener["service"] not in ours and listener["user"] != gateway.USER:
        raise HostError(
            f"Port {release.port} is taken by {listener['name']} (pid {listener['pid']}).\n"
            f"Stop that, or set services.{name}.port to a free one."
        )
