"""A repair that races a deploy, a rollback or a power cut. Data has to stay, and the board to settle."""

import random
import time
import traceback

from tests.lab.harness import Fleet, eventually

UNIT = "/etc/systemd/system/jetfleet-det.service"
DAMAGE = (
    "systemctl stop jetfleet-det",
    f"systemctl stop jetfleet-det; rm -f {UNIT}; systemctl daemon-reload",
    "systemctl stop jetfleet.gateway jetfleet-det",
    "sed -i s/VERSION/EDITED/ /opt/jetfleet/services/det/releases/*/.env.jetson; systemctl restart jetfleet-det",
)
RIVALS = ("a deploy", "a rollback", "a power cut")


def race(fleet, board, rival, chance):
    det = fleet.settings["services"]["det"]
    old = det["env"]["VERSION"]
    new = det["env"]["VERSION"] = str(int(old) + 1)
    if rival != "a deploy":
        fleet.deploy()
    command = {"a deploy": "deploy", "a rollback": "rollback"}.get(rival)
    board.run(chance.choice(DAMAGE))
    running = command and fleet.start(command, "--yes")
    time.sleep(chance.uniform(0, 1.5))
    board.run("systemctl start --no-block jetfleet.upkeep")
    if running:
        # A plan that the repair has made untrue is refused, which changes nothing.
        assert running.wait() == 0 or "Run again" in running.output(), running.output()
        fleet.jetfleet(command, "--yes") if running.returncode else None
    else:
        time.sleep(chance.uniform(0, 1.5))
        board.power_cycle()
    wanted = det["env"]["VERSION"] = old if rival == "a rollback" else new
    eventually(lambda: board.version() == wanted and board.run("ss -Hltn sport = 8443"))
    board.run("systemctl start jetfleet.upkeep")
    assert fleet.plan().changed == [] and board.run("cat /var/lib/jetfleet-det/file") == "precious"
    det["env"]["VERSION"] = str(int(new) + 1)
    fleet.deploy()


def run(lab, folder, seeds):
    """Yields a record of each race, and ends at the first that fails."""
    with Fleet(lab, folder) as fleet:
        board, fleet.env["KEY"] = fleet.add("thor", with_proxies=True), "race-key-51d7"
        fleet.detector(expose={"port": 8443, "api_key": {"env": "KEY"}, "tls": False, "routes": ["/"]})
        fleet.settings["upkeep"] = {"every": 2}
        fleet.deploy()
        board.run("runuser -u jetfleet-det -- sh -c 'echo precious > /var/lib/jetfleet-det/file'")
        for seed in seeds:
            record = {"scenario": f"a repair and {RIVALS[seed % 3]}", "seed": seed, "error": None}
            try:
                race(fleet, board, RIVALS[seed % 3], random.Random(seed))
            except AssertionError:
                yield record | {"error": traceback.format_exc() + board.journal("-u jetfleet.upkeep -n 8")}
                return
            yield record
