"""What the hosts of one run share."""

import getpass
import socket
from contextlib import suppress
from dataclasses import dataclass, field

from gevent.lock import Semaphore

from jetfleet.errors import InventoryError
from jetfleet.operations.exchange import BuildExchange
from jetfleet.operations.report import Outcome, Reporter
from jetfleet.operations.sudo import SudoPasswords
from jetfleet.pins import upfront
from jetfleet.pins.pins import Pins
from jetfleet.settings.expose import Expose
from jetfleet.settings.schema import Settings
from jetfleet.settings.values import Secret

PUSHES_AT_ONCE = 4


@dataclass
class Run:
    settings: dict[str, Settings]
    pins: Pins
    reporter: Reporter
    verify: bool = False
    reboot: bool = False
    who: str = field(default_factory=lambda: f"{getpass.getuser()}@{socket.gethostname()}")
    secrets: set[str] = field(default_factory=set)
    sudo: SudoPasswords = field(default_factory=SudoPasswords)
    builds: BuildExchange = field(default_factory=BuildExchange)
    push_slots: Semaphore = field(default_factory=lambda: Semaphore(PUSHES_AT_ONCE))
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    names_by_boot: dict[str, set[str]] = field(default_factory=dict)
    installs: dict[tuple[str, ...], int] = field(default_factory=dict)
    """The bytes of each apt install that was rehearsed, by host and packages."""
    detached: dict[str, str] = field(default_factory=dict)
    """For each host, the work that would go on there if this run ended now."""

    def prepare(self) -> None:
        """Read the secrets and pin what floats, so that a mistake in either stops the run before any change."""
        self.read_secrets()
        upfront.resolve(self.pins, self.settings.values())

    def note_secrets(self) -> None:
        """For the commands that do without them: those that can be read are masked."""
        for service in (service for settings in self.settings.values() for service in settings.services.values()):
            for secret in service.find(Secret):
                with suppress(InventoryError):
                    self.secrets.add(secret.value)

    def read_secrets(self) -> None:
        for settings in self.settings.values():
            every = {secret.value for secret in settings.find(Secret)}
            # No device prints the sudo password. Masking "nvidia" wherever it occurs would give it away.
            self.secrets |= every - {settings.sudo_password.value if settings.sudo_password else None}
            for expose in settings.find(Expose):
                self.secrets |= {expose.key, *(expose.tls.pem.splitlines()[1:-1] if expose.tls else ())}
