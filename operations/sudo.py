"""Finding each host's sudo password, with one question for the whole fleet."""

from collections.abc import Iterator

from pyinfra.api import Host

from jetfleet.errors import HostError
from jetfleet.settings.schema import Settings
from jetfleet.ssh.prompts import FleetPassword, Terminal


class SudoPasswords:
    def __init__(self) -> None:
        self._terminal = Terminal()
        self._typed = FleetPassword("sudo", self._terminal)
        self._accepted: dict[str, str] = {}
        self._asked_for: set[str] = set()

    def candidates(self, host: Host, settings: Settings) -> Iterator[str]:
        """The next one is wanted only if the last was refused."""
        if host.name in self._accepted:
            yield self._accepted[host.name]
        given = settings.sudo_password.known if settings.sudo_password else host.data.get("_sudo_password")
        if given := given or host.state.config.SUDO_PASSWORD:
            yield given
            raise HostError("sudo refused the password that was given for this host.")
        client = getattr(host.connector, "client", None)
        if login_password := host.data.get("ssh_password") or getattr(client, "password", None):
            yield login_password
        if not self._terminal.is_there:
            raise HostError(
                "sudo wants a password, and there is no terminal to ask on.\nSet sudo_password: {env: NAME}."
            )
        self._asked_for.add(host.name)
        yield from self._typed.offers(host.name)
        raise HostError(
            "sudo refused the password that was typed.\nIf this host has its own, set sudo_password for it."
        )

    def accepted(self, host: Host, password: str) -> None:
        self._accepted[host.name] = password
        self._typed.has_worked |= host.name in self._asked_for
