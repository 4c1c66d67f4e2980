"""One host's way through a run, as a pyinfra operation. Both front doors end up here."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pyinfra.api import FunctionCommand, Host, State, operation
from pyinfra.api.exceptions import PyinfraError
from pyinfra.context import ctx_host

from jetfleet.errors import HostError, InventoryError, JetfleetError, Unreachable
from jetfleet.operations import survey
from jetfleet.operations.checks import preflight
from jetfleet.operations.checks.fleet import same_board
from jetfleet.operations.device import Device
from jetfleet.operations.report import Outcome
from jetfleet.operations.resources.base import Finding, PlanAgain
from jetfleet.operations.resources.services import RolledBack
from jetfleet.operations.run import Run
from jetfleet.operations.survey import Intent
from jetfleet.text import printable

# A toolkit's exact version is known once it is installed. Docker has to run before an image on the board can be found,
# and the image be there before it can be looked into.
MOST_ROUNDS = 4


def plan(host: Host, run: Run, intent: Intent) -> Outcome:
    with _recorded(host, run) as outcome, Device.open(host, run) as device:
        _survey(device, intent, outcome)
    return outcome


def visit(host: Host, run: Run, work: Callable[[Device], None]) -> None:
    """For the commands that only look."""
    with _recorded(host, run), Device.open(host, run) as device:
        work(device)


@operation()
def carry_out(run: Run, intent: Intent, plan_is_fresh: bool = True) -> Generator[FunctionCommand, None, None]:
    """Follows `plan`. A refused host yields a failing command, because raising would end every host's run."""
    host = ctx_host.get()
    if host.state.is_executing:
        try:
            run.pins.save()
        except InventoryError as error:
            raise PyinfraError(str(error)) from None
        if not plan_is_fresh:
            plan(host, run, intent)
    if run.outcomes[host.name].status != "converged":
        yield FunctionCommand(_apply, (run, intent), {})


def _apply(state: State, host: Host, run: Run, intent: Intent) -> bool:
    if not run.outcomes[host.name].error:
        run.builds.applying.add(host.name)
        with _recorded(host, run) as outcome, Device.open(host, run) as device:
            device.lock()
            # The plan may be old by now, and was made without the lock.
            findings = _survey(device, intent, outcome)
            if outcome.changes:
                _change(device, intent, findings, outcome)
        run.builds.applying.discard(host.name)
    outcome = run.outcomes[host.name]
    run.reporter.finished(host.name, outcome)
    return not outcome.error


def _survey(device: Device, intent: Intent, outcome: Outcome) -> list[Finding]:
    facts = survey.board_facts(device)
    board = survey.identify(facts)
    outcome.board, outcome.warnings = str(board), list(board.warnings)
    outcome.kind = (board.module, f"{board.ram / 2**30:.0f}", board.l4t, board.toolkit.version)
    names = device.run.names_by_boot.setdefault(facts["boot"], set())
    names.add(device.name)
    if others := sorted(names - {device.name}):
        raise HostError(str(same_board(others)))
    findings = survey.differences(device, intent, board, facts)
    outcome.status = "drifted" if outcome.changes else "converged"
    if outcome.changes and (traps := [v for v in preflight.before(device, board, findings) if v.level == "fail"]):
        raise HostError("\n".join(map(str, traps)))
    return findings


def _change(device: Device, intent: Intent, findings: list[Finding], outcome: Outcome) -> None:
    changes = [{"resource": change.resource, "reason": change.reason} for change in outcome.changes]
    device.session.call("history.begin", who=device.run.who, changes=changes)
    try:
        for round_number in range(1, MOST_ROUNDS + 1):
            try:
                _apply_each(device, findings, outcome)
                break
            except PlanAgain:
                if round_number == MOST_ROUNDS:
                    raise
            done = [change for change in outcome.changes if not change.resource.startswith("service ")]
            findings = _survey(device, intent, outcome)
            outcome.changes = list(dict.fromkeys(done + outcome.changes))
            device.run.pins.save()
    except HostError as error:
        with suppress(Unreachable):
            said = printable(str(error), device.run.secrets).splitlines()[0]
            device.session.call("history.append", entry={"event": "failed", "who": device.run.who, "error": said})
        raise
    device.session.call("history.append", entry={"event": "finished", "who": device.run.who})
    outcome.status = "changed"


def _apply_each(device: Device, findings: list[Finding], outcome: Outcome) -> None:
    has_changed = False
    for finding in findings:
        # Earlier work can settle a difference or make one: a replaced model has to be loaded.
        current = survey.examine(device, [finding.resource])[0] if has_changed else finding
        named = {change.resource for change in outcome.changes}
        outcome.changes += [change for change in current.changes if change.resource not in named]
        if current.changes:
            current.resource.apply(device, current.found)
            has_changed = True


@contextmanager
def _recorded(host: Host, run: Run) -> Iterator[Outcome]:
    """Whatever goes wrong inside is this host's alone."""
    earlier = run.outcomes.get(host.name, Outcome("skipped"))
    outcome = run.outcomes[host.name] = replace(earlier, answers={}, error=None)
    try:
        yield outcome
    except Unreachable as error:
        outcome.status, outcome.error = "unreachable", str(error)
    except RolledBack as error:
        outcome.status, outcome.error = "rolled_back", str(error)
    except JetfleetError as error:
        outcome.status, outcome.error = "failed", str(error)
    except OSError as error:
        outcome.status, outcome.error = "failed", f"On the workstation: {error}"
    except Exception:
        outcome.status, outcome.error = "failed", f"Unexpected error:\n{traceback.format_exc()}"
    _make_printable(outcome, run.secrets)


def _make_printable(outcome: Outcome, secrets: set[str]) -> None:
    def clean(text: str) -> str:
        return printable(text, secrets)

    outcome.changes = [
        replace(change, resource=printable(change.resource), reason=clean(change.reason), diff=clean(change.diff))
        for change in outcome.changes
    ]
    outcome.board = outcome.board and printable(outcome.board)
    outcome.warnings = [printable(warning) for warning in outcome.warnings]
    outcome.pending_reboot = [printable(name) for name in outcome.pending_reboot]
    outcome.answers = {name: clean(" ".join(answer.split())) for name, answer in outcome.answers.items()}
    outcome.error = outcome.error and clean(outcome.error)
