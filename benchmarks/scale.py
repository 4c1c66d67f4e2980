"""A large fleet beside a small one, under the usual limit of open files: python -m benchmarks.scale"""

from pathlib import Path

import click

from benchmarks.timing import Timed, lab_fleet, table, timed
from tests.faults.rollouts import Served
from tests.lab.harness import eventually

STEPS = {
    "deploy, first": ("deploy", "--yes"),
    "deploy, converged": ("deploy", "--yes"),
    "plan": ("plan",),
    "status": ("status",),
    "plain pyinfra, converged": ("pyinfra", "-y"),
}


def measure(count: int, output: Path | None) -> dict[str, Timed]:
    with lab_fleet() as fleet:
        served = Served(fleet, *["thor", "orin-nano"] * (count // 2), in_memory=False)
        # Every device's passes would be on the same few cores as the run that is timed.
        fleet.settings["upkeep"] = {"every": 3600}
        found = {
            step: timed(["prlimit", "--nofile=1024", *fleet.command(*words)], fleet.env)
            for step, words in STEPS.items()
        }
        assert all(board.answers() for board in served.boards)
        with served.under_load(4, []) as load:
            eventually(lambda: load.sent > 20)
        assert not load.failures
    for step, result in found.items() if output else ():
        Path(f"{output}/{count}-{step}.txt").write_text(result.output)
    return found


@click.command()
@click.option("--few", default=20, show_default=True)
@click.option("--many", default=200, show_default=True)
@click.option("--output", type=click.Path(exists=True, path_type=Path), help="A folder for what the commands print.")
def main(few: int, many: int, output: Path | None) -> None:
    small, large = measure(few, output), measure(many, output)
    rows = [
        [step, f"{a.seconds:.1f}", f"{b.seconds:.1f}", f"{b.seconds / a.seconds:.1f}"]
        + [f"{result.peak_megabytes:.0f}" for result in (a, b)]
        for step, a, b in zip(STEPS, small.values(), large.values(), strict=True)
    ]
    table(["Command", f"Seconds, {few}", f"Seconds, {many}", "Times", f"MB, {few}", f"MB, {many}"], rows)


if __name__ == "__main__":
    main()
