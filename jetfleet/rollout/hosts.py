"""A fleet's hosts in pyinfra: connecting to them, finding out what each is to run, and working on them side by side."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import gevent
from pyinfra.api import Config, Host, Inventory, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.state import StateStage
from pyinfra.context import ctx_config, ctx_host, ctx_inventory, ctx_state

from jetfleet import pyinfra_adapter
from jetfleet.engine.context import Scope
from jetfleet.engine.desired import DesiredHost
from jetfleet.engine.exits import keep_exits_in_their_greenlets
from jetfleet.engine.run import Run
from jetfleet.engine.visit import Visit
from jetfleet.errors import HostError, InventoryError
from jetfleet.inventory.for_pyinfra import groups_of
from jetfleet.inventory.target import Target, some_of
from jetfleet.link.session import transport_of
from jetfleet.operations.deployment import Deployment
from jetfleet.operations.dry_run import DryRun
from jetfleet.operations.of_settings import converging
from jetfleet.rollout.deploy_file import DeployFile
from jetfleet.rollout.fleet import Fleet
from jetfleet.rollout.program import FileProgram, Operation, Program
from jetfleet.rollout.pyinfra_log import PyinfraLog


class _State(State):
    def fail_hosts(self, hosts_to_fail: object, activated_count: int | None = None) -> None:
        """pyinfra would let the operation go on with the fact's default, and count the host against all others."""
        raise PyinfraError("A fact could not be read.")


class Hosts:
    def __init__(self, fleet: Fleet, run: Run, file: DeployFile | None, parallel: int | None, seconds: int) -> None:
        """`seconds` is how long a connection may take."""
        self.state, self._file, self._log = _State(check_for_changes=False), file, PyinfraLog()
        keep_exits_in_their_greenlets()
        config = Config(CONNECT_TIMEOUT=seconds)
        ctx_state.set(self.state)
        ctx_config.set(config)
        if file:
            file.enter(self.state)
        config.PARALLEL = parallel or config.PARALLEL
        # A deploy file may ask about hosts that --limit has left out, and an endpoint has to follow its boards.
        groups = groups_of(fleet.everyone if file else fleet.targets_and_endpoints, fleet.folder)
        inventory = Inventory((groups.pop("all"), {}), **{name: (members, {}) for name, members in groups.items()})
        ctx_inventory.set(inventory)
        self.state.init(inventory, config)
        self.state.set_stage(StateStage.Prepare)
        self._deployment = Deployment(
            self.state, run, {target.name: target for target in fleet.targets}, fleet.parser, fleet.everyone
        )
        self.state.callback_handlers.append(self._deployment)
        run.pins.ask_boards = self._deployment.pins_on_boards
        self.desired = self._deployment.desired
        if file:
            self._deployment.work_out = partial(_in_its_folder, file, DryRun(self._deployment, file.run_quietly))
        self.visits = {target.name: self._deployment.visit(inventory.hosts[target.name]) for target in fleet.targets}
        self.state.activated_hosts.update(visit.device.host for visit in self.visits.values())
        self.state.active_hosts.update(self.state.activated_hosts)
        self._declared: dict[str, HostError | InventoryError | None] = {}
        self._unread: InventoryError | None = None

    def do_without_file(self, error: InventoryError) -> None:
        """There is a deploy file that cannot be run, so no host's settings are certain."""
        self._unread = error
        self._deployment.work_out = lambda missing: [self._deployment.desired_host(t.name, error) for t in missing]

    def on_each(self, names: Iterable[str], work: Callable[[Visit], object]) -> None:
        def in_its_context(visit: Visit) -> None:
            ctx_host.set(visit.device.host)
            ctx_config.set(self.state.config.copy())
            work(visit)

        visits = [self.visits[name] for name in names]
        for visit, result in zip(visits, self.state.pool.map(in_its_context, visits), strict=True):
            # gevent takes this exception for a result.
            if isinstance(result, gevent.GreenletExit):
                visit.outcome.fail(HostError("GreenletExit was raised before the work was done."))

    def visit_each(self, names: Iterable[str], work: Callable[[Visit], object]) -> None:
        """What goes wrong ends up in that host's outcome."""

        def recorded(visit: Visit) -> None:
            with visit.recorded():
                work(visit)

        self.on_each(names, recorded)

    def connect(self, names: Collection[str]) -> list[str]:
        """Returns those that were reached. All log in first, as a question about a password would stall the others."""

        def log_in(visit: Visit) -> None:
            if error := self._deployment.failed_logins.pop(visit.device.name, None):
                raise error
            transport_of(visit.device.host)

        self.visit_each(names, log_in)
        return [name for name in names if not self.visits[name].outcome.error]

    def keep_visiting(
        self, names: Iterable[str], work: Callable[[Visit], object], pause: float, lost: Callable[[str], object]
    ) -> None:
        def again_and_again(visit: Visit) -> None:
            while True:
                with visit.recorded():
                    work(visit)
                lost(visit.device.name)
                time.sleep(pause)

        self.on_each(names, again_and_again)

    def run_file(self, names: Iterable[str]) -> None:
        """Finds out each host's operations and settings, once. It connects only where the file asks about a board."""
        self.on_each([name for name in names if name not in self._declared], self._declare)

    def declare(self, names: Collection[str]) -> list[str]:
        """Returns the hosts for which the deploy file has run to its end. The others have failed."""
        self.run_file(names)
        mistakes = dict[str, list[str]]()
        for name, error in ((name, error) for name in names if (error := self._declared[name])):
            if isinstance(error, InventoryError):
                mistakes.setdefault(str(error), []).append(name)
            else:
                self.visits[name].outcome.fail(error)
                self.visits[name].outcome.make_printable(self._deployment.run.secrets)
        if mistakes:
            raise InventoryError("\n".join(f"{said} (for {some_of(hosts)})" for said, hosts in mistakes.items()))
        return [name for name in names if not self._declared[name]]

    def require_services(self, wanted: Collection[str]) -> None:
        if not wanted:
            return
        known = [task.settings for visit in self.visits.values() for task in visit.tasks]
        known += self.desired.settings(self.visits).values()
        names = sorted({name for settings in known for name in (*settings.services, *settings.removed.services)})
        for name in (name for name in wanted if name not in names):
            raise InventoryError(f"--service {name} is no service of these hosts. They have: {', '.join(names)}.")

    def taken_up(self, names: Collection[str], by_any_operation: bool) -> list[str]:
        """Those of these hosts without settings for which the deploy file has work all the same."""
        self.run_file(names if self._file else ())

        def has_work(visit: Visit) -> bool:
            may_have_ours = visit.tasks or visit.outcome.board or self._declared.get(visit.device.name)
            return bool(may_have_ours or (by_any_operation and pyinfra_adapter.operations_of(visit.device.host)))

        return [name for name in names if has_work(self.visits[name])]

    def program(self, name: str) -> Program:
        visit, host = self.visits[name], self.visits[name].device.host
        if not self._file:
            return Program(visit)
        tasks = self._deployment.tasks
        operations = [
            Operation(host, key, tasks.get((name, key)), visit.run.secrets)
            for key in pyinfra_adapter.operations_of(host)
        ]
        if services := visit.run.flags.services:
            visit.tasks[:] = [task for task in visit.tasks if task.is_check or task.scope.narrowed(services).only]
            for other in (each for each in operations if each.task not in visit.tasks):
                pyinfra_adapter.pass_over(other.data.operation_meta)
            operations = [each for each in operations if each.task in visit.tasks]
        return FileProgram(visit, operations, self._file, self._log)

    def _declare(self, visit: Visit) -> None:
        name = visit.device.name
        self._declared[name] = None
        try:
            if self._file:
                self._file.run()
                self._require_own_pace(visit.device.host)
            elif self._deployment.targets[name].is_managed:
                visit.tasks.append(converging(visit.device.settings, Scope()))
        except (HostError, InventoryError) as error:
            self._declared[name] = error
            visit.close()
        desired = self._deployment.desired_host(name, self._declared[name] or self._unread)
        self.desired.record(desired)
        if desired.settings:
            visit.device.settings = desired.settings

    def _require_own_pace(self, host: Host) -> None:
        for key in pyinfra_adapter.operations_of(host):
            arguments = self.state.get_op_meta(key).global_arguments
            if arguments["_serial"] or arguments["_parallel"] not in (0, None, self.state.config.PARALLEL):
                raise InventoryError(
                    f"{Operation(host, key, None).place}: _serial and _parallel mean nothing here, where each host "
                    "of a wave goes at its own pace.\nTake it out, and use --batch."
                )


def _in_its_folder(file: DeployFile, dry_run: DryRun, targets: Sequence[Target]) -> list[DesiredHost]:
    with file.in_its_folder():
        return dry_run.work_out(targets)
