"""The other hosts of the inventory, for a resource that spans hosts."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import TypeVar

from gevent.pool import Pool
from pyinfra.api import Host

from jetfleet.engine.connection import Connection
from jetfleet.errors import HostError
from jetfleet.settings.schema import Settings

R = TypeVar("R")
AT_ONCE = 20


class Peers:
    def __init__(
        self,
        read: Callable[[], Mapping[str, tuple[str, Settings]]] = dict,
        connect: Callable[[str], Connection | None] = lambda name: None,
    ) -> None:
        """`connect` gives None for a host that this run leaves out, or that has failed in it."""
        self._read, self._connect = read, connect

    @cached_property
    def everyone(self) -> Mapping[str, tuple[str, Settings]]:
        """Each host's address and settings as the inventory has them, whatever --limit says."""
        return self._read()

    def addresses(self, name: str) -> tuple[str, ...]:
        """Empty for a host that this run has not reached."""
        connection = self._connect(name)
        return addresses_of(connection.host) if connection else ()

    def visit(self, names: Iterable[str], work: Callable[[Connection], R]) -> dict[str, R]:
        """For those that answer. Each gets a session of its own, as the host's own visit may be under way."""
        results = {}

        def on(name: str) -> None:
            if connection := self._connect(name):
                with suppress(HostError), closing(connection):
                    results[name] = work(connection)

        Pool(AT_ONCE).map(on, names)
        return results


def addresses_of(host: Host) -> tuple[str, ...]:
    """By which a client may know it. The last is the one that SSH has connected to."""
    known = (host.name, host.data.get("ssh_hostname"), getattr(getattr(host.connector, "client", 0), "hostname", 0))
    return tuple(str(name) for name in known if name)
