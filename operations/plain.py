"""The plain pyinfra front door."""

import sys
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import pyinfra
from gevent.lock import Semaphore
from pyinfra import logger
from pyinfra.api import Host, State
from pyinfra.api.exceptions import PyinfraError
from pyinfra.api.operation import OperationMeta
from pyinfra.context import ctx_host

from jetfleet.errors import InventoryError
from jetfleet.host_data import FOLDER_KEY
from jetfleet.inventory import python
from jetfleet.inventory.target import private_files, settings_of
from jetfleet.operations import engine, survey
from jetfleet.operations.origin import Origin
from jetfleet.operations.report import Outcome, Reporter, change_lines
from jetfleet.operations.run import Run
from jetfleet.operations.runtimes import RUNTIMES
from jetfleet.pins.pins import Pins
from jetfleet.settings.parse import Parser

# pyinfra runs a deploy file once for each host, and has no place for what they share.
_runs: "WeakKeyDictionary[State, Run | PyinfraError]" = WeakKeyDictionary()
_starting = Semaphore()


def converge(**pyinfra_arguments: Any) -> OperationMeta | None:
    """Bring the current host to what its `jetfleet` settings say. One operation, so no host waits for another."""
    host = ctx_host.get()
    run = _run_of(host)
    if host.name not in run.settings:
        host.log("has no jetfleet settings, and is left alone")
        return None
    _show_plan(host, engine.plan(host, run, survey.deployment))
    arguments = {"name": "jetfleet", **pyinfra_arguments}
    return engine.carry_out(run=run, intent=survey.deployment, plan_is_fresh=not host.op_hash_order, **arguments)


def _run_of(host: Host) -> Run:
    with _starting:
        if host.state not in _runs:
            try:
                _runs[host.state] = _start(host)
            except InventoryError as error:
                _runs[host.state] = PyinfraError(str(error))
    if isinstance(run := _runs[host.state], PyinfraError):
        raise run
    return run


def _start(host: Host) -> Run:
    state, given = host.state, _command_line()
    path = Path(given["inventory"]) if given and Path(given["inventory"]).is_file() else None
    if path and not given["group_data"]:
        python.check_group_data(state.inventory, path, Path(state.cwd or "").resolve())
    folder = Path(host.data.get(FOLDER_KEY) or (path.parent if path else "."))
    targets = python.targets_of(state.inventory, path)
    settings = settings_of(targets, Parser(RUNTIMES), folder)
    chosen = {each.name: settings[each.name] for each in state.active_hosts if each.name in settings}
    run = Run(chosen, Pins(folder, private=private_files(targets, settings.values())), _Log(state), Origin(folder))
    run.prepare(only_looks=bool(given.get("dry")))
    return run


def _command_line() -> dict[str, Any]:
    """pyinfra does not keep the inventory's name, so it is read again."""
    if not pyinfra.is_cli:
        return {}
    from pyinfra_cli.cli import cli

    return dict(cli.make_context("pyinfra", sys.argv[1:], resilient_parsing=True).params)


def _show_plan(host: Host, outcome: Outcome) -> None:
    if outcome.board:
        host.log(outcome.board)
    if outcome.budget:
        host.log(f"memory: {outcome.budget}")
    for warning in outcome.notices:
        host.log(warning, logger.warning)
    for thing in outcome.left:
        host.log(f"left as it is: {thing}")
    _show_pending(host, outcome)
    for line in change_lines(outcome.changes, diff=host.state.config.DIFF):
        host.log(line)
    if (trouble := outcome.error or outcome.hold) and not host.op_hash_order:
        _show_error(host, trouble)
    elif outcome.error:
        host.log(f"As things stand, before this deploy's earlier operations: {outcome.error}", logger.warning)


def _show_pending(host: Host, outcome: Outcome) -> None:
    if outcome.pending_reboot:
        host.log(
            f"A reboot is pending, for {', '.join(outcome.pending_reboot)}. jetfleet deploy --reboot does it.",
            logger.warning,
        )


def _show_error(host: Host, error: str) -> None:
    for line in error.splitlines():
        host.log(line, logger.error)
    # Without this, pyinfra exits 0 under --dry and --no-wait.
    host.state.failed_hosts.add(host)


class _Log(Reporter):
    def __init__(self, state: State) -> None:
        super().__init__()
        self._hosts = state.inventory.hosts

    def line(self, host: str, text: str) -> None:
        self._hosts[host].log(text)

    def finished(self, host: str, outcome: Outcome) -> None:
        for service, answer in outcome.answers.items():
            self.line(host, f'service {service} answered: "{answer}"')
        _show_pending(self._hosts[host], outcome)
        if trouble := outcome.error or outcome.hold:
            _show_error(self._hosts[host], trouble)
