"""Which boards a standing deploy takes next, and when it has to hold back. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

RECHECK_SECONDS = 3600


@dataclass
class Ledger:
    """Each round is an ordinary deploy of some boards. This carries its canaries, holds and budget to the next."""

    hosts: list[str]
    budget: int
    interval: float
    due_at: dict[str, float] = field(default_factory=dict)
    failures: dict[str, int] = field(default_factory=dict)
    """How often in a row, by host."""
    stoppers: set[str] = field(default_factory=set)
    """The canaries that have failed."""
    held: set[str] = field(default_factory=set)

    @property
    def in_the_way(self) -> set[str]:
        """While there are any, only they are tried."""
        return self.stoppers or (set(self.failures) if len(self.failures) > self.budget else set())

    def due(self, now: float) -> list[str]:
        return [
            host for host in self.hosts if host in (self.in_the_way or [host]) and self.due_at.get(host, now) <= now
        ]

    def allowance(self, taken: Collection[str]) -> int:
        return max(0, self.budget - len(self.failures.keys() - set(taken)))

    def note(self, results: Mapping[str, Mapping[str, Any]], canaries: Collection[str], now: float) -> None:
        for host, result in results.items():
            status = result["status"]
            if status == "skipped" or (status == "unreachable" and not result["reached_switch"]):
                continue
            (self.held.add if status in ("held", "rolled_back") else self.held.discard)(host)
            if status in ("converged", "changed"):
                self.failures.pop(host, None)
                self.stoppers.discard(host)
            elif status != "held":
                self.failures[host] = self.failures.get(host, 0) + 1
                self.stoppers |= {host} & set(canaries)
            is_retried = host in self.failures and host not in self.held
            wait = self.interval * 2 ** min(self.failures[host], 20) if is_retried else RECHECK_SECONDS
            self.due_at[host] = now + min(wait, RECHECK_SECONDS)
