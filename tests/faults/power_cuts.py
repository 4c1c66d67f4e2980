"""Killing an emulated board, which loses all that has not reached its disk, in the middle of each kind of work."""

import hashlib
import random
import subprocess
import time
import traceback
from itertools import cycle

from tests.lab.harness import Fleet, eventually

# What a run prints as it reaches each kind of work. A rollback needs a deploy before it.
SIGNS = {"a download": "Canaries", "a switch": "starting det", "a rollback": "Canaries", "a repair": ""}
DAMAGE = "systemctl disable --now jetfleet-det; rm /etc/systemd/system/jetfleet-det.service; sync"
DATA = "runuser -u jetfleet-det -- sh -c 'cd /var/lib/jetfleet-det; echo precious > file; sync file .'"


def furnish(fleet):
    board, fleet.env["KEY"] = fleet.add("arm64", bare=True), "power-key-9e02"
    fleet.lab.shelves.add_arm64_wheels({"markupsafe": "3.0.2"})
    det = fleet.detector(requirements=["markupsafe==3.0.2"], backend="cpu")
    det["env"]["FIRST"] = "import markupsafe._speedups"
    det["expose"] = {"port": 8443, "api_key": {"env": "KEY"}, "tls": "auto", "routes": ["/"]}
    fleet.settings["upkeep"] = {"every": 30}
    fleet.deploy()
    board.run(DATA)
    return board


def through_the_gateway(board):
    return board.attempt("curl -skfm 20 -H 'x-api-key: power-key-9e02' https://127.0.0.1:8443/").stdout


def upgrade(fleet, version):
    det, content = fleet.settings["services"]["det"], random.Random(version).randbytes(8 << 20)
    (fleet.lab.shelves.folder / f"map-{version}").write_bytes(content)
    det["assets"] = {
        "map": {"url": f"{fleet.lab.shelves.url}/map-{version}", "sha256": hashlib.sha256(content).hexdigest()}
    }
    det["env"]["VERSION"] = version


def begin(fleet, board, work, version):
    """Returns, once the work has begun, the process that waits for its end."""
    if work == "a repair":
        board.run(f"systemctl stop jetfleet.upkeep.timer; {DAMAGE}")
        fleet.started.append(subprocess.Popen(board.device.command(["systemctl", "start", "jetfleet.upkeep"])))
        return fleet.started[-1]
    if work != "a rollback":
        upgrade(fleet, version)
    running = fleet.start("rollback" if work == "a rollback" else "deploy", "--yes")
    eventually(lambda: SIGNS[work] in running.output(), 300)
    return running


def rehearse(fleet, board):
    """The seconds that each kind of work takes on this machine."""
    seconds = {}
    for number, work in enumerate(SIGNS):
        running, began = begin(fleet, board, work, f"uncut-{number}"), time.monotonic()
        assert running.wait() == 0
        seconds[work] = time.monotonic() - began
    fleet.deploy("--retry")
    return seconds | {"a download": seconds["a download"] - seconds["a switch"]}


def cut(fleet, board, work, version, after, served):
    """`served` has the versions so far. Returns whether the work had ended, which then has to have lasted."""
    outcome = {"a rollback": served[-2], "a repair": served[-1]}.get(work, version)
    running = begin(fleet, board, work, version)
    time.sleep(after)
    has_ended = running.poll() == 0
    board.device.power_off()
    running.kill()
    board.power_cycle()

    found = eventually(lambda: through_the_gateway(board), 300)
    assert found in (outcome, *[served[-1]] * (not has_ended)), found
    assert board.run("cat /var/lib/jetfleet-det/file") == "precious"
    served += [version] * (outcome == version)
    fleet.deploy("--retry", "--verify")
    assert through_the_gateway(board) == served[-1] and fleet.plan("--verify").changed == []
    return has_ended


def run(lab, folder, seeds):
    """Yields a record of each cut, and ends at the first that fails."""
    with Fleet(lab, folder) as fleet:
        board = furnish(fleet)
        seconds, served = rehearse(fleet, board), ["uncut-0", "uncut-1"]
        for seed, work in zip(seeds, cycle(SIGNS)):
            record = {"scenario": f"arm64: {work}", "seed": seed, "error": None}
            after = random.Random(seed).uniform(0, 1.15 * seconds[work])
            try:
                has_ended = cut(fleet, board, work, f"cut-{seed}", after, served)
            except AssertionError:
                yield record | {"error": traceback.format_exc() + board.attempt("journalctl -qn 25 -o cat").stdout}
                return
            yield record | {"exit": 0 if has_ended else None}
