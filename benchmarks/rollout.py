"""Failed requests in rollouts, and what the endpoint costs: python -m benchmarks.rollout"""

import re
import time
from collections.abc import Callable
from contextlib import closing
from statistics import median

import click

from benchmarks.timing import lab_fleet, table
from jetfleet.lab.boards import DEBIAN_13
from jetfleet.lab.load import Address, Load
from tests.faults.rollouts import Served
from tests.lab.harness import eventually

STREAMS = 200


def rollouts() -> int:
    with lab_fleet() as fleet:
        served, rows = Served(fleet, *["thor", "orin-nano"] * 3), []
        served.chat["env"]["LAB_SLOTS"] = "16"
        fleet.deploy()
        leaving = served.boards[-1]
        steps: dict[str, Callable[[], object]] = {
            "A model change": lambda: (served.change_model("Second"), fleet.deploy()),
            "A rollback": lambda: fleet.jetfleet("rollback", "--yes"),
            "A failed release": lambda: (served.change_model("Other"), served.fail_a_release()),
            "A workstation killed in a model change, and the run after": lambda: served.kill_the_workstation("Wave 1"),
            "A key rotation": served.rotate_keys,
            "An added board": lambda: served.add_a_board("thor"),
            "A removed board": lambda: served.remove(leaving),
        }
        with served.under_load(22, []) as pooled, served.under_load(0, served.boards[:-1] * 4) as direct:
            for name, step in steps.items():
                before = [(load.sent, len(load.failures)) for load in (pooled, direct)]
                step()
                now = [(load.sent, len(load.failures)) for load in (pooled, direct)]
                rows.append([name, *(f"{b[1] - a[1]} of {b[0] - a[0]}" for a, b in zip(before, now, strict=True))])
        rows.append(["All", *(f"{len(load.failures)} of {load.sent}" for load in (pooled, direct))])
        table(["Failed requests", "Through the endpoint", "Through single gateways"], rows)
        print(*pooled.failures, *direct.failures, sep="\n")
        return len(pooled.failures + direct.failures)


def first_token(addresses: list[Address]) -> list[float]:
    """In milliseconds, taking turns. Each request has a new connection."""
    times: list[list[float]] = [[] for _ in addresses]
    for number in range(200):
        for address, own in zip(addresses, times, strict=True):
            with closing(address.connect()) as connection:
                own.append(address.stream(connection, f"Question {number}", 1))
    return [1000 * median(own) for own in times]


def rate(addresses: list[Address]) -> float:
    with Load(addresses) as load:
        time.sleep(2)
        sent, began = load.sent, time.monotonic()
        time.sleep(15)
        found = (load.sent - sent) / (time.monotonic() - began)
    assert not load.failures, load.failures
    return found


def costs() -> None:
    with lab_fleet() as fleet:
        # All have one OpenSSL, as Debian 12's takes twice as long for a handshake.
        served = Served(fleet, *["thor"] * 8, debian=DEBIAN_13)
        served.chat["env"] = {"LAB_TOKEN_SECONDS": "0.03", "LAB_SLOTS": "1"}
        fleet.deploy()
        pooled, direct, board = served.address(served.server), served.address(served.boards[0]), served.boards[0]
        eventually(lambda: served.pool()["ready"] == 8)
        alone, through = first_token([direct, pooled])
        one, eight = rate([direct] * 2), rate([pooled] * 16)

        with Load([pooled] * STREAMS, tokens=8) as load:
            eventually(lambda: load.sent > STREAMS)
            status = served.server.run("for pid in $(pgrep -x haproxy); do cat /proc/$pid/status; done")
        peak = sum(map(int, re.findall(r"VmHWM:\s*(\d+)", status))) * 1024 / 1e6

        with Load([pooled] * 16) as cut:
            eventually(lambda: cut.sent > 50)
            on_it = int(board.run("ss -Htn state established sport = 8000 | wc -l"))
            board.device.set_link(up=False)
            board.device.power_off()
            time.sleep(25)
        rows = [
            ["Median first token, direct and through the endpoint", f"{alone:.1f} and {through:.1f} ms"],
            ["Answers a second, one board and eight", f"{one:.2f} and {eight:.2f}: {eight / one:.2f} times"],
            [f"Peak memory of all its processes, with {STREAMS} streams", f"{peak:.0f} MB"],
            [
                "A board loses power",
                f"{len(cut.failures)} of {cut.sent} failed; it had {on_it} streams just before",
            ],
        ]
        table(["The endpoint", "Result"], rows)
        print(*load.failures, *cut.failures, sep="\n")


@click.command()
@click.option("--part", multiple=True, type=click.Choice(["rollouts", "costs"]), default=["rollouts", "costs"])
def main(part: tuple[str, ...]) -> None:
    if "costs" in part:
        costs()
    if "rollouts" in part and rollouts():
        raise SystemExit(1)


if __name__ == "__main__":
    main()
