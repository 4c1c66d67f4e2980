"""jetfleet beside its peers: python -m benchmarks.speed"""

import re
import sys
from collections.abc import Callable
from statistics import median

import click

from benchmarks import delay
from benchmarks.contenders import (
    ANSIBLE,
    BUILT_IN,
    FLOOR,
    JETFLEET,
    MITOGEN,
    OUR_FILE,
    PLAIN,
    THEIR_FILE,
    Contenders,
)
from benchmarks.timing import lab_fleet, spread, table
from tests.lab.harness import Board

OURS, PEERS = (JETFLEET, PLAIN), (BUILT_IN, MITOGEN, ANSIBLE)
EVERYONE = (FLOOR, *OURS, *PEERS)
UNSHARED, KEPT = "jetfleet deploy, each board building", "jetfleet deploy, the build on the workstation"


def compare(title: str, names: tuple[str, ...], runs: int, seconds: Callable[[str], float]) -> None:
    """Round by round, so that a slow spell of the machine falls on all of them."""
    times: dict[str, list[float]] = {name: [] for name in names}
    for _ in range(runs):
        for name in names:
            times[name].append(seconds(name))
            print(f"{title}: {name}: {times[name][-1]:.2f} s", file=sys.stderr)
    rows = [[name, spread(found), f"{median(found) / median(times[JETFLEET]):.2f}"] for name, found in times.items()]
    table([title, "Seconds", "Times jetfleet's"], rows)


def converged(contenders: Contenders, name: str) -> float:
    boards = contenders.fleet.boards
    probe = "systemctl show -p MainPID 'jetfleet-*' 'peer-*' | sort"
    before, result = boards[-1].run(probe), contenders.run(name, boards)
    assert boards[-1].run(probe) == before and not re.search(r"changed=[1-9]|to change", result.output), result.output
    return result.seconds


def repair(contenders: Contenders, boards: list[Board], name: str) -> float:
    file = OUR_FILE if name in OURS else THEIR_FILE
    for board in boards:
        board.run(f"sed -i s/2048/512/ {file}")
    seconds = contenders.run(name, boards).seconds
    assert all("2048" in board.run(f"cat {file}") for board in boards)
    return seconds


def first_deploy(contenders: Contenders, boards: list[Board], name: str) -> float:
    contenders.wipe(boards, workstation=name != KEPT)
    for board in boards:
        own = {"cmake_flags": [f"-DBOARD={board.name}"]} if name == UNSHARED else {}
        contenders.fleet.on(board, services={"chat": own, "code": own})
    seconds = contenders.run(JETFLEET if name in (UNSHARED, KEPT) else name, boards).seconds
    for board in boards:
        board.run(f"curl -sf 127.0.0.1:{8101 if name in PEERS else 8001}/health")
    return seconds


@click.command()
@click.option("--devices", default=20, show_default=True, help="For a converged run.")
@click.option("--changing", default=5, show_default=True, help="Of those, for a repair and a first deploy.")
@click.option("--runs", default=3, show_default=True)
def main(devices: int, changing: int, runs: int) -> None:
    with lab_fleet() as fleet:
        boards = fleet.add(*["thor"] * devices, bare=True, in_memory=False)
        contenders, some = Contenders(fleet), boards[:changing]
        names = (UNSHARED, JETFLEET, KEPT, PLAIN, *PEERS)
        compare(f"First deploy, {changing} devices", names, runs, lambda name: first_deploy(contenders, some, name))

        for name in (JETFLEET, MITOGEN, BUILT_IN, MITOGEN):
            contenders.run(name, boards)
        compare(f"Converged, {devices} devices", EVERYONE, runs, lambda name: converged(contenders, name))
        with delay.round_trip(fleet.lab, 0.05):
            compare("The same with 50 ms of delay", EVERYONE, runs, lambda name: converged(contenders, name))
        compare(f"One file repaired, {changing} devices", EVERYONE[1:], runs, lambda n: repair(contenders, some, n))


if __name__ == "__main__":
    main()
