"""Puts jetfleet's way of connecting behind pyinfra's SSH connector, for the hosts that are jetfleet's.

Plain pyinfra connects before it reads a deploy file, so this takes hold on import. pyinfra imports it through an entry
point on every run, which is why it imports so little itself.
"""

from typing import TYPE_CHECKING, Any, cast
from weakref import WeakKeyDictionary

from pyinfra.api.exceptions import ConnectError
from pyinfra.connectors.ssh import SSHConnector

from jetfleet.errors import Unreachable
from jetfleet.host_data import FOLDER_KEY, KEY, OBSTACLE_KEY, Hidden

if TYPE_CHECKING:
    from pyinfra.api import State

    from jetfleet.ssh.client import Connections

__all__ = ["SSHConnector"]

_connections: "WeakKeyDictionary[State, Connections]" = WeakKeyDictionary()
_pyinfras_own = SSHConnector._connect


def _connect(self: SSHConnector) -> None:
    data = self.host.data.dict()
    if KEY not in data and FOLDER_KEY not in data:
        return _pyinfras_own(self)
    if obstacle := data.get(OBSTACLE_KEY):
        raise ConnectError(obstacle)
    for name, value in data.items():
        if isinstance(value, Hidden):
            data[name] = self.host.host_data[name] = value.password
    from jetfleet.ssh.client import Connections

    if self.state not in _connections:
        _connections[self.state] = Connections(self.state.config.CONNECT_TIMEOUT)
    try:
        self.client = cast(Any, _connections[self.state].open(self.host.name, data))
    except Unreachable as error:
        raise ConnectError(str(error)) from error


SSHConnector._connect = _connect  # type: ignore[method-assign]
