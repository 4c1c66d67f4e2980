"""What a run tells the person watching, and what it found for each host."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from jetfleet.files.helper.fs import human_size
from jetfleet.operations.budget import Budget

Status = Literal["converged", "drifted", "changed", "rolled_back", "held", "failed", "unreachable", "skipped"]


@dataclass(frozen=True)
class Change:
    sign: Literal["+", "~", "-"]
    resource: str
    reason: str
    diff: str = ""
    is_release: bool = False
    """Whether it changes what is served or how, and is no repair."""
    leads_to_more: bool = False
    """Whether the rest of the plan can be worked out only after it."""


@dataclass
class Outcome:
    status: Status
    board: str | None = None
    kind: tuple[str, ...] = ()
    """Boards of one kind share a canary."""
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    reached_switch: bool = False
    budget: Budget | None = None
    disk_needed: int = 0
    free_disk: int = 0
    pending_reboot: list[str] = field(default_factory=list)
    """The settings that wait for one."""
    is_off: bool = False
    serving: list[str] = field(default_factory=list)
    starting: list[str] = field(default_factory=list)
    """The services that get a new release."""
    on_probation: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """What the board has and the inventory does not name, each with how to remove it."""
    replaces_newer: list[str] = field(default_factory=list)
    not_compared: list[str] = field(default_factory=list)

    def leave(self, things: Iterable[str]) -> None:
        self.left = list(dict.fromkeys([*self.left, *things]))

    @property
    def notices(self) -> list[str]:
        unread = f"Not compared, as these secrets cannot be read here: {', '.join(self.not_compared)}."
        return [*self.warnings, *self.replaces_newer, *([unread] if self.not_compared else [])]

    @property
    def hold(self) -> str | None:
        return "\n".join([*self.held, "Change the inventory, or run jetfleet deploy --retry."]) if self.held else None


@dataclass(frozen=True)
class Step:
    subject: str
    action: str
    done: int = 0
    total: int = 0

    @property
    def amount(self) -> str:
        if not self.total:
            return human_size(self.done) if self.done else ""
        percent = f"{min(100, 100 * self.done // self.total)}%"
        return percent if self.action == "compiling" else f"{percent} of {human_size(self.total)}"

    def __str__(self) -> str:
        return f"{self.subject}: {self.action} {self.amount}".rstrip()


class Reporter(ABC):
    """Turns steps into lines: one for each new action, and one every so often within it."""

    def __init__(self, seconds_between_lines: float = 10) -> None:
        self._interval = seconds_between_lines
        self._last: dict[str, tuple[Step, float]] = {}

    def step(self, host: str, step: Step) -> None:
        last, when = self._last.get(host, (Step("", ""), 0))
        is_new = (last.subject, last.action) != (step.subject, step.action)
        if is_new or (step != last and time.monotonic() - when > self._interval):
            self._last[host] = (step, time.monotonic())
            self.line(host, str(step))

    @abstractmethod
    def line(self, host: str, text: str) -> None: ...

    @abstractmethod
    def finished(self, host: str, outcome: Outcome) -> None: ...


def change_lines(changes: list[Change], diff: bool = False) -> list[str]:
    width = min(28, max((len(change.resource) for change in changes), default=0))
    lines = []
    for change in changes:
        lines.append(f"{change.sign} {change.resource:{width}}  {change.reason}")
        lines += [f"    {line}" for line in change.diff.splitlines() if diff]
    return lines
