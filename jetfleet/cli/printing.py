"""Plans and summaries. Hosts with the same story are told once."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jetfleet.engine.report import Change, Outcome
from jetfleet.files.helper.core.fs import human_size
from jetfleet.rollout.logs import HostLogs
from jetfleet.text import printable

K = TypeVar("K", bound=Hashable)
STYLES = {
    "converged": "cyan",
    "drifted": "yellow",
    "changed": "green",
    "rolled_back": "magenta",
    "incomplete": "red",
    "held": "magenta",
    "failed": "red",
    "unreachable": "red",
    "skipped": "dim",
}
SIGN_STYLES = {"+": "green", "~": "yellow", "-": "red"}
WIDEST_RESOURCE = 30


def hosts(count: int) -> str:
    return f"{count} host{'' if count == 1 else 's'}"


def listed(names: list[str]) -> str:
    """Four or more in a row are written as a range of Ansible's: orin-[01:12]."""
    runs: list[list[re.Match[str]]] = []
    awaiting: dict[str, list[re.Match[str]]] = {}
    for name in names:
        parts = re.fullmatch(r"(.*?)([0-9]{0,9})([^0-9]*)", name, re.DOTALL)
        assert parts
        if not (run := awaiting.pop(name, [])):
            runs.append(run)
        run.append(parts)
        if parts[2]:
            awaiting[f"{parts[1]}{int(parts[2]) + 1:0{len(parts[2])}}{parts[3]}"] = run
    return ", ".join(
        f"{run[0][1]}[{run[0][2]}:{run[-1][2]}]{run[0][3]}" if len(run) > 3 else ", ".join(each[0] for each in run)
        for run in runs
    )


def hang(console: Console, lead: Text, body: str, style: str = "") -> None:
    """Wrapped under itself on a terminal. Piped, a line stays a line."""
    width = max(20, console.width - lead.cell_len)
    lines = Text(body, style).wrap(console, width) if console.is_terminal else Text(body, style).split()
    for number, line in enumerate(lines):
        line.rstrip()
        console.print(Text.assemble(" " * lead.cell_len if number else lead, line), soft_wrap=True)


def plan(console: Console, outcomes: dict[str, Outcome], diff: bool) -> None:
    for warning, names in _grouped(outcomes, lambda outcome: outcome.notices):
        hang(console, Text("warning: ", "yellow"), f"{listed(names)}: {warning}")
    drifted = _grouped(outcomes, lambda o: [tuple(_shown(c, diff) for c in o.changes)] if o.status == "drifted" else [])
    for changes, names in drifted:
        hang(console, Text(), listed(names), "bold")
        _changes(console, changes)
        console.print()
    for budget, names in _grouped(
        outcomes, lambda o: [_budget(o)] if o.budget and o.status == "drifted" and o.starting else []
    ):
        hang(console, Text("memory: ", "dim"), f"{listed(names)}: {budget}", "dim")
    left(console, outcomes)
    _pending(console, outcomes)
    for hold, names in _grouped(outcomes, lambda o: [o.hold] if o.hold and not o.error else []):
        hang(console, Text("held: ", STYLES["held"]), listed(names), "bold")
        hang(console, Text("  "), hold)
    for remainder, names in _grouped(outcomes, lambda o: [o.remainder] if o.remainder and not o.error else []):
        hang(console, Text("incomplete: ", STYLES["incomplete"]), listed(names), "bold")
        hang(console, Text("  "), remainder)
    errors(console, outcomes)
    words = {"drifted": "to change", "skipped": "without jetfleet settings"}
    counts = Counter(map(_planned_status, outcomes.values()))
    tally = ", ".join(f"{counts[status]} {words.get(status, status)}" for status in STYLES if counts[status])
    hang(console, Text(f"{hosts(len(outcomes))}: "), f"{tally}.")


def left(console: Console, outcomes: dict[str, Outcome]) -> None:
    for thing, names in _grouped(outcomes, lambda outcome: outcome.left):
        hang(console, Text("left as it is: ", "dim"), f"{listed(names)}: {thing}")


def errors(console: Console, outcomes: dict[str, Outcome]) -> None:
    for (status, error), names in _grouped(outcomes, lambda o: [(o.status, o.error)] if o.error else []):
        hang(console, Text(f"{status}: ", STYLES[status]), listed(names), "bold")
        hang(console, Text("  "), str(error))
        console.print()


def summary(console: Console, outcomes: dict[str, Outcome], stopped_because: str | None, logs: HostLogs) -> None:
    console.print()
    stories = _grouped(outcomes, lambda outcome: [(outcome.status, outcome.error)])
    for (status, error), names in sorted(stories, key=lambda story: list(STYLES).index(story[0][0])):
        hang(console, Text(f"{status.replace('_', ' '):13}", STYLES[status]), listed(names))
        if error:
            hang(console, Text("  "), error)
    _pending(console, outcomes)
    if stopped_because:
        hang(console, Text("Stopped: ", "bold"), f"{stopped_because}.")
    console.print(f"Logs: {logs.folder}/HOST.log", soft_wrap=True)


def table(console: Console, titles: list[str], rows: Iterable[Iterable[object]]) -> None:
    console.print(as_table(titles, rows))


def as_table(titles: list[str], rows: Iterable[Iterable[object]]) -> Table:
    """The cells may come from a device."""
    grid = Table(box=None, pad_edge=False, header_style="bold", collapse_padding=True)
    for title in titles:
        grid.add_column(title, overflow="fold")
    for row in rows:
        grid.add_row(*(c if isinstance(c, Text) else Text("-" if c is None else printable(str(c))) for c in row))
    return grid


def _planned_status(outcome: Outcome) -> str:
    if outcome.status == "converged" and outcome.held:
        return "held"
    if outcome.status == "converged" and outcome.not_undone:
        return "incomplete"
    return outcome.status


def _budget(outcome: Outcome) -> str:
    disk = f"; disk: {human_size(outcome.disk_needed)} more" if outcome.disk_needed else ""
    return f"{outcome.budget}{disk}"


def _pending(console: Console, outcomes: dict[str, Outcome]) -> None:
    for settings, names in _grouped(outcomes, lambda o: [", ".join(o.pending_reboot)] if o.pending_reboot else []):
        hang(console, Text("reboot pending: ", "yellow"), f"{listed(names)}, for {settings}. deploy --reboot does it.")


def _shown(change: Change, diff: bool) -> Change:
    return Change(change.sign, change.resource, change.reason, change.diff if diff else "")


def _changes(console: Console, changes: tuple[Change, ...]) -> None:
    width = max((len(c.resource) for c in changes if len(c.resource) <= WIDEST_RESOURCE), default=0)
    for change in changes:
        lead = Text.assemble("  ", (change.sign, SIGN_STYLES[change.sign]), f" {change.resource:{width}}  ")
        if len(change.resource) > width and console.is_terminal:
            hang(console, Text(lead.plain[:4], SIGN_STYLES[change.sign]), change.resource)
            lead = Text(" " * (width + 6))
        hang(console, lead, change.reason)
        for line in change.diff.splitlines():
            hang(console, Text(" " * 6), line, SIGN_STYLES.get(line[:1], ""))


def _grouped(outcomes: dict[str, Outcome], keys: Callable[[Outcome], Iterable[K]]) -> list[tuple[K, list[str]]]:
    groups = defaultdict(list)
    for name, outcome in outcomes.items():
        for key in keys(outcome):
            groups[key].append(name)
    return list(groups.items())
