"""Driving pyinfra: connect, plan, and run the one operation on one wave of hosts at a time."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import compress

from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operation import add_op
from pyinfra.api.operations import run_ops

from jetfleet.errors import HostError, NoAnswer
from jetfleet.host_data import FOLDER_KEY
from jetfleet.operations import engine
from jetfleet.operations.device import Device
from jetfleet.operations.report import Outcome
from jetfleet.operations.run import Run
from jetfleet.operations.survey import Intent
from jetfleet.rollout.fleet import Fleet
from jetfleet.rollout.waves import Pace, Schedule, Wave


class Rollout:
    def __init__(self, fleet: Fleet, run: Run, parallel: int | None, connect_seconds: int) -> None:
        self.run = run
        self.pending: list[str] = []
        run.outcomes.update({target.name: Outcome("skipped") for target in fleet.targets})
        hosts = [(target.name, target.connection) for target in fleet.targets if target.name in run.settings]
        config = Config(PARALLEL=parallel or (None if hosts else 1), CONNECT_TIMEOUT=connect_seconds)
        self.state = State(check_for_changes=False)
        # Given to the constructor, an inventory with no hosts would count as none.
        self.state.init(Inventory((hosts, {FOLDER_KEY: str(fleet.folder)})), config)

    def connect(self, then: Callable[[Host], object], only: Collection[str] | None = None) -> None:
        hosts = [host for host in self.state.inventory if only is None or host.name in only]
        # All log in first. A question about a password would stall the hosts that are at work.
        reached = self.state.pool.map(self._connect, hosts)
        self.state.pool.map(then, compress(hosts, reached))

    def stay_connected(self, then: Callable[[Host], object], pause: float, lost: Callable[[str], object]) -> None:
        def again_and_again(host: Host) -> None:
            while True:
                if self._connect(host):
                    then(host)
                lost(host.name)
                time.sleep(pause)

        self.state.pool.map(again_and_again, self.state.inventory)

    def plan(self, intent: Intent, only: Collection[str] | None = None) -> None:
        self.connect(lambda host: engine.plan(host, self.run, intent), only)
        # A board may have been planned before a twin was found to be held.
        twins = [name for name in self._drifted() if self.run.holds.get(self.run.outcomes[name].kind)]
        self._on_each(twins, lambda host: engine.plan(host, self.run, intent))
        self.pending = self._drifted()

    def apply(self, intent: Intent, pace: Pace, announce: Callable[[Wave], None]) -> str | None:
        """Returns why it stopped early, if it did."""
        hosts = self.state.inventory.hosts
        add_op(self.state, engine.carry_out, self.run, intent, name="jetfleet", host=[hosts[n] for n in self.pending])
        schedule = Schedule(self.run.outcomes, self.pending, pace, self.run.builds.has_head_start, self._look_again)
        outcomes = self.run.outcomes
        at_stake = [
            name
            for name in self.pending
            if outcomes[name].serving and any(c.is_release for c in outcomes[name].changes)
        ]
        if self.run.origin.command == "deploy" and len(self.pending) > 1:
            self._on_each(at_stake, self._announce)
        try:
            for wave in schedule:
                announce(wave)
                self.run.canaries.update(wave.hosts if wave.is_canaries else ())
                self.state.active_hosts = {hosts[name] for name in wave.hosts}
                with suppress(PyinfraError):  # pyinfra's way of saying that the whole wave failed
                    run_ops(self.state)
        finally:
            self.pending = schedule.waiting
        return schedule.stopped_because

    def end(self) -> None:
        """Let go of the devices, and account for those whose work was cut short or never began."""
        self.state.pool.kill(timeout=2)
        for name, outcome in self.run.outcomes.items():
            if name in self.pending:
                self.run.outcomes[name] = replace(outcome, status="skipped")
            elif name in self.run.builds.applying:
                work = self.run.detached.get(name)
                still = f"Still running on the device: {work}." if work else "Nothing is left running on the device."
                outcome.status, outcome.error = "failed", f"Interrupted. {still}"

    def _drifted(self) -> list[str]:
        return [name for name, outcome in self.run.outcomes.items() if outcome.status == "drifted"]

    def _on_each(self, names: list[str], work: Callable[[Host], object]) -> None:
        self.state.pool.map(work, [self.state.inventory.hosts[name] for name in names])

    def _announce(self, host: Host) -> None:
        """If the board is out of reach now, its wave will find that out."""
        with suppress(HostError), Device.open(host, self.run) as device:
            engine.announce(device)

    def _look_again(self, names: list[str]) -> None:
        self._on_each(names, lambda host: engine.visit(host, self.run, engine.look_again))

    def _connect(self, host: Host) -> bool:
        try:
            host.connect(show_errors=False, raise_exceptions=True)
        except PyinfraError as error:
            self.run.outcomes[host.name] = Outcome(
                "unreachable", error=str(error), is_off=isinstance(error.__cause__, NoAnswer)
            )
            return False
        self.state.activate_host(host)
        return True
