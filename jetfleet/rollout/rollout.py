"""Planning every host, and then changing them one wave at a time."""

from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from pyinfra.api.state import StateStage

from jetfleet.engine.run import Run
from jetfleet.engine.visit import Visit
from jetfleet.errors import HostError
from jetfleet.operations.resources.endpoint import wanted_link
from jetfleet.operations.resources.serving.service_set import look_again
from jetfleet.rollout.hosts import Hosts
from jetfleet.rollout.program import Program
from jetfleet.rollout.waves import Pace, Schedule, Wave


class Rollout:
    def __init__(self, hosts: Hosts, run: Run) -> None:
        self._hosts, self._run = hosts, run
        self._outcomes = {name: visit.outcome for name, visit in hosts.visits.items()}
        self._programs: Mapping[str, Program] = {}
        self._in_flight: set[str] = set()
        self.pending: list[str] = []
        self.waves: list[Wave] = []

    def plan(self, programs: Mapping[str, Program]) -> None:
        self._programs = programs
        # As in a deploy, a board is not done until the endpoints serve what it does.
        if self._run.origin.command in ("rollback", "remove"):
            for program in programs.values():
                for task in program.visit.tasks:
                    task.wants = wanted_link.kept_in_step(task.wants)
        self._hosts.visit_each(programs, lambda visit: programs[visit.device.name].plan())
        # A board may have been planned before a twin was found to be held.
        twins = [name for name in self._drifted() if self._run.holds.get(self._outcomes[name].kind)]
        self._hosts.visit_each(twins, lambda visit: programs[visit.device.name].plan())
        self.pending = self._drifted()

    def apply(
        self, pace: Pace, soak: int, announce: Callable[[Wave], None], finished: Callable[[Visit], None]
    ) -> str | None:
        """Returns why it stopped early, if it did."""

        def lead(visit: Visit) -> None:
            with visit.recorded():
                self._programs[visit.device.name].lead()

        def change(visit: Visit) -> None:
            if visit.device.name in wave.only_leading:
                return lead(visit)
            self._in_flight.add(visit.device.name)
            with visit.recorded():
                self._programs[visit.device.name].apply()
            self._in_flight.discard(visit.device.name)
            visit.outcome.down = visit.outcome.down if visit.outcome.error else []
            finished(visit)

        hosts, outcomes = self._hosts, self._outcomes
        hosts.state.set_stage(StateStage.Execute)
        hosts.state.is_executing = True
        schedule = Schedule(outcomes, self.pending, pace, self._run.builds.has_head_start, self._look_again)
        if self._run.origin.command == "deploy" and len(self.pending) > 1:
            serving = [name for name in self.pending if outcomes[name].serving]
            hosts.on_each([name for name in serving if any(c.is_release for c in outcomes[name].changes)], _announce)
        try:
            for wave in schedule:
                announce(wave)
                self.waves.append(wave)
                for name in wave.hosts:
                    hosts.visits[name].device.soak = soak if wave.is_canaries else 0
                hosts.on_each(wave.hosts, change)
        finally:
            self.pending = schedule.waiting
        return schedule.stopped_because

    def end(self) -> None:
        """Lets go of the devices, and accounts for those whose work was cut short or never began."""
        self._hosts.state.pool.kill(timeout=2)
        for name, outcome in self._outcomes.items():
            if name in self.pending:
                outcome.status = "skipped"
            elif name in self._in_flight:
                work = self._hosts.visits[name].device.detached
                still = f"Still running on the device: {work}." if work else "Nothing is left running on the device."
                outcome.status, outcome.error = "failed", f"Interrupted. {still}"

    def _drifted(self) -> list[str]:
        return [name for name, outcome in self._outcomes.items() if outcome.status == "drifted"]

    def _look_again(self, names: list[str]) -> None:
        self._hosts.visit_each(names, lambda visit: look_again(visit.device))


def _announce(visit: Visit) -> None:
    """If the board is out of reach now, its wave will find that out."""
    with suppress(HostError), closing(visit):
        visit.announce()
