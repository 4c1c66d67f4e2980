"""What the hosts of one run share."""

from contextlib import suppress
from dataclasses import dataclass, field

from gevent.lock import Semaphore

from jetfleet.errors import InventoryError
from jetfleet.operations.exchange import BuildExchange
from jetfleet.operations.origin import Origin
from jetfleet.operations.report import Outcome, Reporter
from jetfleet.operations.sudo import SudoPasswords
from jetfleet.pins import upfront
from jetfleet.pins.pins import Pins
from jetfleet.settings.expose import Expose, Tls
from jetfleet.settings.schema import Settings
from jetfleet.settings.values import Secret

PUSHES_AT_ONCE = 4


@dataclass
class Run:
    settings: dict[str, Settings]
    pins: Pins
    reporter: Reporter
    origin: Origin
    verify: bool = False
    reboot: bool = False
    retry: bool = False
    soak: int = 0
    canaries: set[str] = field(default_factory=set)
    holds: dict[tuple[str, ...], dict[tuple[str, str], str]] = field(default_factory=dict)
    """By kind of board, service and mark of a change: a host that is held from it."""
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

    def __post_init__(self) -> None:
        self.pins.secrets = self.secrets

    def soak_of(self, host: str) -> int:
        return self.soak if host in self.canaries else 0

    def prepare(self, only_looks: bool = False) -> None:
        """Read the secrets and pin what floats, so that a mistake in either stops the run before any change."""
        self.note_secrets(needed=not only_looks)
        upfront.resolve(self.pins, self.settings.values())

    def note_secrets(self, needed: bool = False) -> None:
        """Those that can be read are masked from now on."""
        for settings in {id(settings): settings for settings in self.settings.values()}.values():
            for secret in settings.find(Secret):
                value = secret.value if needed else secret.known
                # No device prints the sudo password. Masking "nvidia" wherever it occurs would give it away.
                if value and secret is not settings.sudo_password:
                    self.secrets.add(value)
            for expose in settings.find(Expose):
                with suppress(*(() if needed else (InventoryError,))):
                    self.secrets.update(expose.keys, expose.tls.key_lines if isinstance(expose.tls, Tls) else ())
