"""Puts jetfleet's ways of connecting and of answering sudo behind pyinfra's SSH connector, for jetfleet's hosts.

Plain pyinfra connects before it reads a deploy file, so this takes hold on import. pyinfra imports it through an entry
point on every run, which is why it imports so little itself.
"""

import sys
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

from pyinfra.api.exceptions import ConnectError
from pyinfra.connectors.ssh import SSHConnector

from jetfleet.errors import InventoryError, Unreachable
from jetfleet.host_data import FOLDER_KEY, KEY, OBSTACLE_KEY, Hidden, Password

if TYPE_CHECKING:
    from pyinfra.api import State, StringCommand

    from jetfleet.ssh.client import Connections

__all__ = ["SSHConnector"]

_connections: "WeakKeyDictionary[State, Connections]" = WeakKeyDictionary()
_pyinfras_connect, _pyinfras_run = SSHConnector._connect, SSHConnector.run_shell_command


def _connect(self: SSHConnector) -> None:
    data = self.host.data.dict()
    if KEY not in data and FOLDER_KEY not in data:
        return _pyinfras_connect(self)
    if obstacle := data.get(OBSTACLE_KEY):
        raise ConnectError(obstacle)
    try:
        for name, value in data.items():
            if isinstance(value, Hidden):
                data[name] = self.host.host_data[name] = Password(value.read())
    except InventoryError as error:
        raise ConnectError(str(error)) from None
    from jetfleet.ssh.client import Connections

    if self.state not in _connections:
        _connections[self.state] = Connections(self.state.config.CONNECT_TIMEOUT)
    try:
        self.client = cast(Any, _connections[self.state].open(self.host.name, data))
    except Unreachable as error:
        raise ConnectError(str(error)) from error


def _run_shell_command(
    self: SSHConnector, command: "StringCommand", print_output: bool = False, print_input: bool = False, **given: Any
) -> Any:
    given |= {"print_output": print_output, "print_input": print_input}
    # A deploy file may use jetfleet's operations on a host that has no settings.
    is_ours = "jetfleet.operations" in sys.modules or any(self.host.data.get(key) for key in (KEY, FOLDER_KEY))
    if not (given.get("_sudo") and is_ours):
        return _pyinfras_run(self, command, **given)
    from jetfleet.ssh import sudo_command

    return sudo_command.run(_pyinfras_run, self, command, given)


SSHConnector._connect = _connect  # type: ignore[method-assign]
SSHConnector.run_shell_command = _run_shell_command  # type: ignore[method-assign]
