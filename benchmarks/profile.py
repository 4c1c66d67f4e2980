"""Where the time of a converged run goes: python -m benchmarks.profile"""

import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import click

from benchmarks.contenders import FLOOR, JETFLEET, Contenders
from benchmarks.timing import cpu_of, lab_fleet, table

PYTHON = "sudo /usr/bin/python3 -IBc 'import json, subprocess'"
# Each adds to the one before it something that any look at a board's real state needs.
COMMANDS = {
    "The floor": "true",
    "With sudo": "sudo true",
    "With Python started": PYTHON,
    "With systemd asked about two units": f"{PYTHON}; systemctl show -p MainPID jetfleet-chat jetfleet-code",
}


def measure(contenders: Contenders, run: Callable[[], object]) -> tuple[float, float, float]:
    """Milliseconds of CPU on each board, seconds of CPU on the workstation, and seconds in all."""
    boards, began, children = contenders.fleet.boards, time.monotonic(), sum(os.times()[2:4])
    cpu = cpu_of(boards, run)
    seconds, here = time.monotonic() - began, sum(os.times()[2:4]) - children
    return 1000 * (cpu - here) / len(boards), here, seconds


@click.command()
@click.option("--devices", default=20, show_default=True)
@click.option("--runs", default=9, show_default=True)
def main(devices: int, runs: int) -> None:
    with lab_fleet() as fleet:
        boards = fleet.add(*["thor"] * devices, bare=True, in_memory=False)
        contenders = Contenders(fleet)
        steps = {name: partial(contenders.run, FLOOR, boards, command) for name, command in COMMANDS.items()}
        steps[JETFLEET] = partial(contenders.run, JETFLEET, boards)
        steps[JETFLEET]()
        rounds = [[measure(contenders, run) for run in steps.values()] for _ in range(runs)]
    medians = [[median(each) for each in zip(*found, strict=True)] for found in zip(*rounds, strict=True)]
    rows = [
        [name, f"{board:.0f} ms", f"{here:.2f} s", f"{seconds:.2f} s", f"{seconds / medians[0][2]:.2f}"]
        for name, (board, here, seconds) in zip(steps, medians, strict=True)
    ]
    table([f"{devices} devices", "CPU on each board", "CPU on the workstation", "Time", "Times the floor"], rows)


if __name__ == "__main__":
    main()
