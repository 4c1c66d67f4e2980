"""What a command runs on one host: planning it as a whole, and carrying it out in order."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pyinfra.api import Host
from pyinfra.api.exceptions import FactPreconditionError, PyinfraError
from pyinfra.api.operations import run_host_op

from jetfleet import pyinfra_adapter
from jetfleet.engine.growth import require_no_growth
from jetfleet.engine.report import Change, explained
from jetfleet.engine.resource import Resource
from jetfleet.engine.visit import Task, Visit
from jetfleet.errors import Blocked, HostError, JetfleetError
from jetfleet.files.helper.core.masking import without_logins
from jetfleet.link.session import transport_of
from jetfleet.rollout.deploy_file import DeployFile
from jetfleet.rollout.pyinfra_log import PyinfraLog
from jetfleet.text import printable

R = TypeVar("R")

MOST_LINES = 12
AFTER_THE_OTHERS = "is worked out after the operations before it"
# These say what an operation is about, and none of them is for a secret.
SUBJECTS = ("dest", "path", "service", "user", "group", "packages", "container")


class Program:
    """This one is a single task, with no deploy file."""

    def __init__(self, visit: Visit) -> None:
        self.visit, self.outcome = visit, visit.outcome
        self.leading: list[Resource] = []
        """The resources whose changes go first."""
        self._led: list[Change] = []

    def plan(self) -> None:
        self.outcome.clear_notes()
        try:
            self._plan()
        finally:
            self._sum_up()
        findings = [finding for task in self.visit.tasks if task.plan for finding in task.plan.findings]
        self.leading += [each.resource for each in findings if any(change.goes_first for change in each.changes)]
        self.outcome.status = "drifted" if self.outcome.changes else "converged"

    def apply(self) -> None:
        """The plan may be old by now, and was made without the lock. So it is made again, and must not have grown."""
        visit, outcome = self.visit, self.outcome
        shown, known = outcome.changes, outcome.replaces_newer
        if visit.tasks:
            visit.lock()
        else:
            transport_of(visit.device.host)
        self.plan()
        require_no_growth(shown, outcome.changes, [news for news in outcome.replaces_newer if news not in known])
        if not outcome.changes:
            return
        if visit.tasks:
            visit.begin()
        try:
            self._run()
        finally:
            self._sum_up()
        outcome.status = "changed" if outcome.changes else "converged"

    def lead(self) -> None:
        """Brings only `leading` up to date."""
        self._led += self.visit.lead(self.leading)

    def _plan(self) -> None:
        self.visit.replan(self.visit.tasks[0])

    def _run(self) -> None:
        self.visit.apply(self.visit.tasks[0])

    def _changes(self) -> list[Change]:
        return self.visit.tasks[0].changes

    def _sum_up(self) -> None:
        self.outcome.changes = list(dict.fromkeys(self._led + self._changes()))


class Operation:
    """One of a deploy file's. `task` is None for an operation that is not jetfleet's."""

    def __init__(self, host: Host, op_hash: str, task: Task | None, secrets: Iterable[str] = ()) -> None:
        self.hash, self.task, self.data = op_hash, task, pyinfra_adapter.operations_of(host)[op_hash]
        self.place = (
            f"{Path(str(host.state.current_deploy_filename)).name}:{pyinfra_adapter.line_of(host.state, op_hash)}"
        )
        function, given = pyinfra_adapter.arguments_of(self.data)
        subject = next((given[key] for key in SUBJECTS if given.get(key)), "")
        words = subject if isinstance(subject, list | tuple) else [subject]
        kind = (
            f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
            if function.__module__
            else function.__name__
        )
        name = self.data.global_arguments["name"] or " ".join([kind, *map(str, words)]).strip()
        self.name = printable(without_logins(name), secrets)
        does = (
            "has changes to make" if getattr(function, "is_idempotent", True) else "runs each time that it is reached"
        )
        self.change = Change("~", self.name, f"{does} ({self.place})")
        self.changes: list[Change] = []


class FileProgram(Program):
    def __init__(self, visit: Visit, operations: Sequence[Operation], file: DeployFile, log: PyinfraLog) -> None:
        super().__init__(visit)
        self._operations, self._file, self._log = operations, file, log

    def _plan(self) -> None:
        if self.visit.tasks:
            self.visit.plan(self.visit.tasks)
        has_earlier = False
        with pyinfra_adapter.predictions() as mark:
            for operation in self._operations:
                operation.changes = self._attempt(operation, partial(self._predict, operation, has_earlier))
                mark(operation.data.operation_meta, bool(operation.changes))
                has_earlier |= bool(operation.changes)
        self.outcome.own_operations = [each.hash for each in self._operations if each.changes and not each.task]
        self.outcome.warnings += [
            said for said in self._log.take(self.visit.device.name) if said not in self.outcome.warnings
        ]

    def _predict(self, operation: Operation, has_earlier: bool) -> list[Change]:
        try:
            if not all(condition() for condition in pyinfra_adapter.conditions_of(operation.data)):
                return []
        except Exception:
            if not has_earlier:
                raise
            # It asks what an earlier operation has printed, or the like.
            return [
                replace(
                    operation.change,
                    reason=f"runs if its condition holds ({operation.place})",
                    leads_to_more=bool(operation.task),
                )
            ]
        if operation.task:
            return self._of_task(operation, operation.task, has_earlier)
        try:
            return [operation.change] if operation.changes or pyinfra_adapter.would_change(operation.data) else []
        except FactPreconditionError:  # pyinfra raises it only once a run has begun
            return []
        except PyinfraError:
            if not has_earlier:
                raise
            self._log.take(self.visit.device.name)
            return [replace(operation.change, reason=f"{AFTER_THE_OTHERS} ({operation.place})")]

    def _of_task(self, operation: Operation, task: Task, has_earlier: bool) -> list[Change]:
        assert task.plan
        self.outcome.note(task.plan.notes)
        if not (error := task.plan.error):
            return task.changes
        if isinstance(error, Blocked) and has_earlier:
            reason = f"{AFTER_THE_OTHERS}. As things stand: {str(error).splitlines()[0]}"
            return [*task.changes, Change("~", operation.name, reason, leads_to_more=True)]
        if not operation.data.global_arguments["_ignore_errors"]:
            operation.changes = task.changes
            raise error
        self.outcome.warnings.append(f"{operation.name} fails, which is ignored: {error}")
        return []

    def _run(self) -> None:
        device, host = self.visit.device, self.visit.device.host
        for operation in self._operations:
            task, meta = operation.task, operation.data.operation_meta
            if operation.changes and not task:
                device.report(operation.name, "running")
            if not self._attempt(operation, partial(run_host_op, host.state, host, operation.hash)):
                operation.changes = task.changes if task else [operation.change]
                raise (task and task.error) or self._failure(operation, [])
            operation.changes = (task.changes if task else [operation.change]) if meta.did_change() else []
            said = self._log.take(device.name)
            if meta.did_error():
                why = explained(task.error) if task and task.error else "\n".join(said)
                self.outcome.warnings.append(f"{operation.name} failed, which is ignored: {why}")
            for line in said:
                device.report(operation.name, line)

    def _attempt(self, operation: Operation, work: Callable[[], R]) -> R:
        try:
            return work()
        except JetfleetError:
            raise
        except (Exception, SystemExit) as error:
            raise self._failure(operation, [self._file.explain(error)]) from None

    def _failure(self, operation: Operation, more: list[str]) -> HostError:
        said = [*self._log.take(self.visit.device.name), *more][-MOST_LINES:]
        return HostError("\n".join([f"{operation.name} ({operation.place}) failed:", *(f"  {line}" for line in said)]))

    def _changes(self) -> list[Change]:
        return [change for operation in self._operations for change in operation.changes]
