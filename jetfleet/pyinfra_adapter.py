"""What jetfleet needs of pyinfra that is not part of pyinfra's API. The pin to one minor version is for this file."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyinfra
from pyinfra.api import Host, State, StringCommand
from pyinfra.api.operation import OperationMeta
from pyinfra.api.state import StateOperationHostData
from pyinfra.connectors.util import CommandOutput

from jetfleet.host_data import FOLDER_KEY


def command_line() -> dict[str, Any]:
    """pyinfra does not keep the inventory's name, so its command line is read again."""
    if "pyinfra_cli.cli" not in sys.modules or not pyinfra.is_cli:
        return {}
    from pyinfra_cli.cli import cli

    return dict(cli.make_context("pyinfra", sys.argv[1:], resilient_parsing=True).params)


def inventory_file() -> Path | None:
    name = command_line().get("inventory")
    return Path(name) if name and Path(name).is_file() else None


def inventory_folder(host: Host) -> Path:
    return Path(host.data.get(FOLDER_KEY) or (inventory_file() or Path("inventory")).parent)


def operations_of(host: Host) -> dict[str, StateOperationHostData]:
    """By hash, in the order of the deploy file."""
    return host.state.ops[host]


def hash_of(meta: OperationMeta) -> str:
    return meta._hash


def conditions_of(operation: StateOperationHostData) -> list[Callable[[], bool]]:
    conditions = operation.global_arguments.get("_if")
    return [conditions] if callable(conditions) else list(conditions or ())


def arguments_of(operation: StateOperationHostData) -> tuple[Callable[..., object], Mapping[str, Any]]:
    """The operation's function and this host's arguments. The names that pyinfra keeps are shared by all hosts."""
    given = inspect.getclosurevars(operation.command_generator).nonlocals
    return given["func"], inspect.signature(given["func"]).bind(*given["args"], **given["kwargs"]).arguments


def line_of(state: State, op_hash: str) -> int:
    """In the deploy file."""
    return state.get_op_meta(op_hash).op_order[1]


def would_change(operation: StateOperationHostData) -> bool:
    """Runs the operation up to its first command, which is dropped."""
    commands: Any = operation.command_generator()
    try:
        return next(commands, None) is not None
    finally:
        commands.close()


@contextmanager
def predictions() -> Iterator[Callable[[OperationMeta, bool], None]]:
    """Inside, an operation can be made to say whether it did change. What a change would print cannot be told."""
    marked = []

    def mark(meta: OperationMeta, changes: bool) -> None:
        marked.append(meta)
        meta._success, meta._commands = True, [StringCommand()] * changes
        meta._combined_output = None if changes else CommandOutput([])

    try:
        yield mark
    finally:
        for meta in marked:
            meta._success = meta._commands = meta._combined_output = None


def without_work() -> OperationMeta:
    """Stands for an operation that a host does not have."""
    pass_over(meta := OperationMeta("", False))
    return meta


def pass_over(meta: OperationMeta) -> None:
    meta.set_complete(True, [], CommandOutput([]))
