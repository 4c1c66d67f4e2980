"""A large fleet beside a small one, under the usual limit of open files: python -m benchmarks.scale"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from unittest.mock import ANY

import click

from benchmarks.timing import Timed, cpu_of, lab_fleet, spread, table, timed
from tests.faults.rollouts import Served
from tests.lab.harness import eventually

FIRST = "deploy, first"
STEPS = {
    FIRST: ("deploy", "--yes"),
    "deploy, converged": ("deploy", "--yes"),
    "plan": ("plan",),
    # Asked all at once, boards that share a few cores are too slow for the endpoint's checks.
    "status": ("status", "--limit", "thor-*,orin-nano-*"),
    "plain pyinfra, converged": ("pyinfra", "-y"),
}
IDLE_SECONDS = 30


@dataclass(frozen=True)
class Measured:
    runs: dict[str, list[Timed]]
    idle_cores: float
    """What the boards take from the workstation's cores while no command runs."""


def measure(count: int, repeats: int, output: Path | None) -> Measured:
    runs: dict[str, list[Timed]] = {step: [] for step in STEPS}
    with lab_fleet() as fleet:
        served = Served(fleet, *["thor", "orin-nano"] * (count // 2), in_memory=False)
        # Every device's passes would be on the same few cores as the run that is timed.
        fleet.settings["upkeep"] = {"every": 3600}
        for step in [FIRST, *[step for step in STEPS if step != FIRST] * repeats]:
            runs[step].append(timed(["prlimit", "--nofile=1024", *fleet.command(*STEPS[step])], fleet.env))
            # status exits with 1 while the pool is empty.
            eventually(lambda: served.pool(expect=ANY)["ready"] == len(served.boards))
        idle = cpu_of(served.boards, lambda: time.sleep(IDLE_SECONDS))
        assert all(board.answers() for board in served.boards)
        with served.under_load(4, []) as load:
            eventually(lambda: load.sent > 20)
        assert not load.failures
    for step, results in runs.items() if output else ():
        Path(f"{output}/{count}-{step}.txt").write_text(results[-1].output)
    return Measured(runs, idle / IDLE_SECONDS)


def compare(title: str, small: Measured, large: Measured, figure: Callable[[Timed], float]) -> None:
    rows = []
    for step in STEPS:
        few, many = list(map(figure, small.runs[step])), list(map(figure, large.runs[step]))
        rows.append([step, spread(few), spread(many), f"{median(many) / median(few):.1f}"])
    table([title, "Few", "Many", "Times"], rows)


@click.command()
@click.option("--few", default=20, show_default=True)
@click.option("--many", default=200, show_default=True)
@click.option("--repeats", default=3, show_default=True)
@click.option("--output", type=click.Path(exists=True, path_type=Path), help="A folder for what the commands print.")
def main(few: int, many: int, repeats: int, output: Path | None) -> None:
    small, large = measure(few, repeats, output), measure(many, repeats, output)
    compare("Seconds", small, large, lambda run: run.seconds)
    compare("The workstation's CPU, seconds", small, large, lambda run: run.cpu_seconds)
    compare("Peak MB", small, large, lambda run: run.peak_megabytes)
    table(["Idle boards", "Few", "Many"], [["Cores", f"{small.idle_cores:.2f}", f"{large.idle_cores:.2f}"]])


if __name__ == "__main__":
    main()
