"""What pyinfra logs while it works on a host is kept for that host's outcome, and not printed across the live view."""

import logging
from collections import defaultdict

from pyinfra.context import ctx_host


class PyinfraLog(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self._lines: dict[str, list[str]] = defaultdict(list)
        logging.getLogger("pyinfra").addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        if (host := ctx_host.get()) is None:
            return record.levelno == logging.WARNING
        self._lines[host.name] += record.getMessage().removeprefix(host.print_prefix).splitlines()
        return False

    def take(self, host: str) -> list[str]:
        return self._lines.pop(host, [])
