"""What upkeep and a standing deploy cost when there is nothing to do: python -m benchmarks.upkeep"""

import time
from pathlib import Path
from statistics import median

from benchmarks.timing import cpu_of, lab_fleet, spread, table, timed
from tests.lab.harness import eventually

RUNS, DEAD, SECONDS = 9, 8, 66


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
        turns = [[1000 * cpu_of([board], work) for work in works.values()] for _ in range(RUNS)]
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
