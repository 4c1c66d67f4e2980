"""Killing an emulated board, which loses all that has not reached its disk, in the middle of each kind of work."""

import hashlib
import random
import time
import traceback

from tests.lab.harness import Fleet, eventually

# By work: what a run prints as it reaches it, and the seconds that it then takes, roughly.
MOMENTS = {
    "a download": ("asset", 4),
    "a switch": ("starting det", 10),
    "a rollback": ("Undoing run", 25),
    "a repair": ("", 12),
}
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


def cut(fleet, board, work, seed):
    old, new, (sign, seconds) = board.version(), f"cut-{seed}", MOMENTS[work]
    upgrade(fleet, new)
    if work in ("a rollback", "a repair"):
        fleet.deploy()
    if work == "a repair":
        board.run("systemctl disable --now jetfleet-det; rm /etc/systemd/system/jetfleet-det.service; sync")
        board.run("systemctl start --no-block jetfleet.upkeep")
        running = None
    else:
        running = fleet.start("rollback" if work == "a rollback" else "deploy", "--yes")
        eventually(lambda: sign in running.output().partition("to change.")[2 * (work != "a rollback")], 300)
    time.sleep(random.Random(seed).uniform(0, seconds))
    board.power_cycle()
    if running:
        running.kill()

    eventually(lambda: through_the_gateway(board) in ([new] if work == "a repair" else [old, new]), 300)
    assert board.run("cat /var/lib/jetfleet-det/file") == "precious"
    fleet.deploy("--retry", "--verify")
    assert through_the_gateway(board) == new and fleet.plan("--verify").changed == []


def run(lab, folder, seeds):
    """Yields a record of each cut, and ends at the first that fails."""
    with Fleet(lab, folder) as fleet:
        board = furnish(fleet)
        for seed in seeds:
            work = list(MOMENTS)[seed % len(MOMENTS)]
            record = {"scenario": f"arm64: {work}", "seed": seed, "error": None}
            try:
                cut(fleet, board, work, seed)
            except AssertionError:
                yield record | {"error": traceback.format_exc() + board.attempt("journalctl -qn 25 -o cat").stdout}
                return
            yield record
