"""A command's course: plan, ask, roll out, sum up, and the exit code."""

import signal
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, TypeVar

import click
import gevent
import gevent.socket
from rich.console import Console

from jetfleet.cli import options, printing
from jetfleet.cli.view import View
from jetfleet.operations import engine
from jetfleet.operations.device import Device
from jetfleet.operations.origin import Origin
from jetfleet.operations.report import Outcome, Status
from jetfleet.operations.run import Run
from jetfleet.operations.survey import Intent
from jetfleet.pins.pins import Pins
from jetfleet.rollout.fleet import Fleet
from jetfleet.rollout.rollout import Rollout
from jetfleet.rollout.waves import Pace
from jetfleet.settings.schema import Settings

T = TypeVar("T")
PIPE_WIDTH = 1000


class Conductor:
    def __init__(
        self,
        fleet: Fleet,
        as_json: bool,
        parallel: int | None = None,
        diff: bool = False,
        verify: bool = False,
        must_ask: bool = False,
        upgrade: bool = False,
        reboot: bool = False,
        every_host: bool = False,
        all_at_once: bool = False,
        connect_seconds: int = 10,
        retry: bool = False,
        soak: int = 0,
        ignore_unreachable: bool = False,
    ) -> None:
        if must_ask and not sys.stdin.isatty():
            raise click.UsageError("There is no terminal to ask on. Add --yes to go ahead without asking.")
        self.fleet = fleet
        self.as_json = as_json
        self.diff = diff
        self.must_ask = must_ask
        self.console = Console(stderr=as_json, markup=False, highlight=False, emoji=False)
        if not self.console.is_terminal:
            self.console.width = PIPE_WIDTH
        self.view = View(self.console)
        defaults = dict.fromkeys((target.name for target in fleet.targets if every_host), Settings())
        self.ignore_unreachable = ignore_unreachable
        pins = Pins(fleet.folder, upgrade, fleet.private)
        origin = Origin(fleet.folder, str(click.get_current_context().info_name))
        self.run = Run(defaults | fleet.settings, pins, self.view, origin, verify, reboot, retry, soak)
        self.rollout = Rollout(fleet, self.run, len(fleet.targets) if all_at_once else parallel, connect_seconds)
        self.interrupted = False

    def plan(self, intent: Intent) -> int:
        with self._rollout() as rollout:
            rollout.plan(intent)
            if not self.as_json:
                printing.plan(self.console, self.run.outcomes, self.diff)
        return self._conclude()

    def look(self, intent: Intent, only: Collection[str] | None = None) -> None:
        """Plans, and prints nothing."""
        with self._rollout() as rollout:
            rollout.plan(intent, only)

    def visit(self, work: Callable[[Device], T]) -> dict[str, T]:
        """What it returned for each host, in the inventory's order. What went wrong is in the hosts' outcomes."""
        results: dict[str, T] = {}
        self.run.note_secrets()
        with self._rollout() as rollout:
            rollout.connect(lambda h: engine.visit(h, self.run, lambda d: results.update({d.name: work(d)})))
        if self.interrupted:
            raise click.Abort
        return {name: results[name] for name in self.run.outcomes if name in results}

    def keep_visiting(self, work: Callable[[Device], None], pause: float, lost: Callable[[str], object]) -> None:
        """Until Ctrl-C. Each host is on its own, and one that was lost is tried again."""
        with self._rollout() as rollout:
            rollout.stay_connected(lambda host: engine.visit(host, self.run, work), pause, lost)
        raise click.Abort

    def with_errors(self, results: dict[str, Any]) -> dict[str, Any]:
        return {name: results.get(name, {}) | {"error": self.run.outcomes[name].error} for name in self.run.settings}

    def show_errors(self) -> None:
        printing.errors(self.console, self.run.outcomes)

    def change(self, intent: Intent, pace: Pace, success: Status = "changed") -> int:
        stopped_because, began = None, False
        with self._rollout() as rollout:
            try:
                rollout.plan(intent)
                printing.plan(self.console, self.run.outcomes, self.diff)
                if rollout.pending and self.must_ask:
                    _confirm(f"Change {printing.hosts(len(rollout.pending))}?")
                self.run.pins.save()
                if began := bool(rollout.pending):
                    with self.view.showing(self.run.outcomes, rollout.pending):
                        stopped_because = rollout.apply(intent, pace, self.view.wave)
            finally:
                rollout.end()
        for outcome in self.run.outcomes.values():
            outcome.status = success if outcome.status == "changed" else outcome.status
        self._settle_holds()
        if began:
            because = "interrupted" if self.interrupted else stopped_because
            printing.summary(self.console, self.run.outcomes, because, self.view.logs)
        return self._conclude()

    @contextmanager
    def _rollout(self) -> Iterator[Rollout]:
        signal.signal(signal.SIGINT, _interrupt_main)
        try:
            yield self.rollout
        except (KeyboardInterrupt, click.Abort):
            self.interrupted = True

    def _settle_holds(self) -> None:
        for outcome in (outcome for outcome in self.run.outcomes.values() if outcome.held and not outcome.error):
            outcome.status, outcome.error = "held", outcome.hold

    def _conclude(self) -> int:
        outcomes = self.run.outcomes
        self._settle_holds()
        if self.as_json:
            options.print_json({"hosts": {name: self._as_json(name, outcome) for name, outcome in outcomes.items()}})
        return self.exit_code()

    def exit_code(self) -> int:
        outcomes = self.run.outcomes
        if self.interrupted:
            return options.INTERRUPTED
        if any(outcome.error and not (outcome.is_off and self.ignore_unreachable) for outcome in outcomes.values()):
            return options.FAILED
        return options.DRIFT if any(outcome.status == "drifted" for outcome in outcomes.values()) else options.WELL

    def _as_json(self, host: str, outcome: Outcome) -> dict[str, Any]:
        log = self.view.logs.path(host)
        return {
            "status": outcome.status,
            "board": outcome.board,
            "changes": [
                {"resource": change.resource, "reason": change.reason} | ({"diff": change.diff} if self.diff else {})
                for change in outcome.changes
            ],
            "warnings": outcome.notices,
            "left": outcome.left,
            "memory": outcome.budget and outcome.budget.as_json(),
            "disk": {"needed": outcome.disk_needed, "free": outcome.free_disk},
            "pending_reboot": outcome.pending_reboot,
            "answers": outcome.answers,
            "error": outcome.error,
            "log": str(log) if log.exists() else None,
        }


def _confirm(question: str) -> None:
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    gevent.socket.wait_read(sys.stdin.fileno())  # the connections' keepalives go on meanwhile
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        click.echo("Nothing was changed.", err=True)
        raise click.Abort


def _interrupt_main(_signal: int, frame: FrameType | None) -> None:
    """Python would raise in whichever greenlet is running, and end only that host or that connection."""
    hub = gevent.get_hub()
    if gevent.getcurrent() is hub.parent:
        raise KeyboardInterrupt
    hub.loop.run_callback_threadsafe(hub.parent.throw, KeyboardInterrupt())
    if frame and frame.f_globals["__name__"] == "getpass":  # a prompt holds the whole loop up
        raise gevent.GreenletExit
