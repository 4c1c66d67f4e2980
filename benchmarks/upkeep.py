"""What upkeep and a standing deploy cost when there is nothing to do: python -m benchmarks.upkeep"""

import re
import resource
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from benchmarks.timing import lab_fleet, spread, table, timed
from tests.lab.harness import Board, eventually

RUNS, DEAD, SECONDS = 9, 8, 66


def cpu_of(board: Board, work: Callable[[], object]) -> float:
    """In milliseconds: the board's own, and that of what the workstation has started."""

    def now() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        on_board = re.findall(r"usage_usec (\d+)", (board.device.cgroup / "cpu.stat").read_text())
        return int(on_board[0]) / 1000 + 1000 * (children.ru_utime + children.ru_stime)

    before = now()
    work()
    return now() - before


def passes() -> None:
    with lab_fleet() as fleet:
        board, fleet.env["KEY"] = fleet.add("orin-nano"), "first-key-4f9a"
        fleet.chat["expose"] = {"port": 8443, "api_key": {"env": "KEY"}, "tls": "auto"}
        fleet.settings |= {"upkeep": {"every": 86400}, "system": {"power_mode": "15W", "max_clocks": True}}
        fleet.deploy()
        board.run("rm -f /opt/jetfleet/probation/*.json; sleep 3")
        works = {
            "A pass": lambda: board.run("systemctl start jetfleet.upkeep"),
            "jetfleet plan": lambda: timed(fleet.command("plan"), fleet.env),
        }
        turns = [[cpu_of(board, work) for work in works.values()] for _ in range(RUNS)]
        own, plans = zip(*turns, strict=True)
        rows = [[name, spread(times)] for name, times in zip(works, (own, plans), strict=True)]
        table(["", "CPU in ms, both sides"], [*rows, ["Ratio", f"{median(own) / median(plans):.2f}"]])


def dead_boards() -> None:
    with lab_fleet() as fleet:
        for board in fleet.add(*["thor"] * DEAD):
            board.device.power_off()
        watch = fleet.start("deploy", "--yes", "--watch")
        eventually(lambda: "Waiting for" in watch.output())

        def ticks() -> int:
            return sum(map(int, Path(f"/proc/{watch.pid}/stat").read_text().split()[13:17]))

        before = ticks()
        time.sleep(SECONDS)
        print(f"{DEAD} dead boards: {10 * (ticks() - before) / SECONDS:.1f} ms of CPU a second")


if __name__ == "__main__":
    passes()
    dead_boards()
