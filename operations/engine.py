"""One host's way through a run, as a pyinfra operation. Both front doors end up here."""

import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from pyinfra.api import FunctionCommand, Host, State, operation
from pyinfra.api.exceptions import PyinfraError
from pyinfra.context import ctx_host

from jetfleet.errors import HostError, InventoryError, JetfleetError, NoAnswer, Unreachable
from jetfleet.operations import survey
from jetfleet.operations.checks import preflight
from jetfleet.operations.checks.fleet import same_board
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change, Outcome
from jetfleet.operations.resources.base import Finding, PlanAgain, Stage
from jetfleet.operations.resources.service_set import RolledBack
from jetfleet.operations.run import Run
from jetfleet.operations.survey import Intent
from jetfleet.text import fingerprint, printable

# Memory is known after a reboot that ends the desktop.
# A toolkit's exact version is known once it is installed. Docker has to run before an image on the board can be found,
# and the image be there before it can be looked into.
MOST_ROUNDS = 5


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
    if run.outcomes[host.name].status != "converged" or run.outcomes[host.name].held:
        yield FunctionCommand(_apply, (run, intent), {})


def _apply(state: State, host: Host, run: Run, intent: Intent) -> bool:
    if run.outcomes[host.name].status == "drifted":
        run.builds.applying.add(host.name)
        with _recorded(host, run) as outcome, Device.open(host, run) as device:
            device.lock()
            # The plan may be old by now, and was made without the lock.
            shown = replace(outcome)
            findings = _survey(device, intent, outcome)
            _require_no_growth(shown, outcome)
            if outcome.changes:
                _change(device, intent, findings, outcome)
        run.builds.applying.discard(host.name)
    outcome = run.outcomes[host.name]
    run.reporter.finished(host.name, outcome)
    return not (outcome.error or outcome.held)


def _survey(device: Device, intent: Intent, outcome: Outcome) -> list[Finding]:
    facts = survey.board_facts(device)
    board = survey.identify(facts)
    outcome.board, outcome.warnings = str(board), list(board.warnings)
    outcome.kind, outcome.left, outcome.held, outcome.replaces_newer = survey.kind_of(board), [], [], []
    names = device.run.names_by_boot.setdefault(facts["boot"], set())
    names.add(device.name)
    if others := sorted(names - {device.name}):
        raise HostError(str(same_board(others)))
    findings = survey.differences(device, intent, board, facts)
    outcome.status = "drifted" if outcome.changes else "converged"
    if outcome.changes and (traps := [v for v in preflight.before(device, board, findings) if v.level == "fail"]):
        raise HostError("\n".join(map(str, traps)))
    return findings


def _require_no_growth(shown: Outcome, found: Outcome) -> None:
    """What was confirmed is what is done. Less than that is fine."""
    is_open = any(change.leads_to_more for change in shown.changes)

    def was_shown(change: Change) -> bool:
        alike = [each for each in shown.changes if each.resource == change.resource]
        if change.sign == "-":
            return any(each.sign == "-" for each in alike)
        return is_open or any(each.is_release or not change.is_release for each in alike)

    more = [f"{change.sign} {change.resource} ({change.reason})" for change in found.changes if not was_shown(change)]
    if more := more + [said for said in found.replaces_newer if said not in shown.replaces_newer]:
        raise HostError(
            f"Its plan has grown since it was shown, so nothing was changed: {'; '.join(more)}\n"
            "Another run may have changed the board. Run again to see the new plan."
        )


def announce(device: Device) -> None:
    """So that a rollback knows of this run even if the boards that it reached are off."""
    _record_start(device, "announced")


def _record_start(device: Device, event: str) -> None:
    changes = device.outcome.changes
    listed = [{"resource": c.resource, "reason": c.reason, "is_release": c.is_release} for c in changes]
    for change in listed:
        change["reason"] = printable(str(change["reason"]), device.run.secrets)
    settings = fingerprint(device.settings.model_dump(mode="json"))
    device.session.call("history.begin", run=device.run.origin.record, event=event, changes=listed, settings=settings)


def look_again(device: Device) -> None:
    """At the releases that this run has switched to."""
    run, names = device.run.origin.record["run"], device.outcome.on_probation
    if trouble := device.session.call("probation.trouble", run=run, names=names):
        raise (RolledBack if trouble["back"] else HostError)(trouble["error"])


def _change(device: Device, intent: Intent, findings: list[Finding], outcome: Outcome) -> None:
    _record_start(device, "started")
    origin = device.run.origin.record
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
            device.session.call("history.append", run=origin, entry={"event": "failed", "error": said})
        raise
    if not any(finding.resource.stage == Stage.TRACES for finding in findings):
        device.session.call("history.append", run=origin, entry={"event": "finished"})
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
    outcome = run.outcomes[host.name] = replace(earlier, error=None)
    try:
        yield outcome
    except Unreachable as error:
        outcome.status, outcome.error = "unreachable", str(error)
        outcome.is_off = isinstance(error, NoAnswer) and not outcome.reached_switch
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
    for texts in (outcome.warnings, outcome.pending_reboot, outcome.left, outcome.held, outcome.replaces_newer):
        texts[:] = map(clean, texts)
    outcome.answers = {name: clean(" ".join(answer.split())) for name, answer in outcome.answers.items()}
    outcome.error = outcome.error and clean(outcome.error)
