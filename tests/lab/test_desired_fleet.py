"""Every operation sees what the whole fleet should be, whichever hosts the run has and in whatever order."""

import json

# The first host writes down what it sees of the others, while its own file is still running.
WATCHER = """
    import json

    def look(context):
        seen = {
            name: [settings.services["det"].env["VERSION"], context.peers.is_certain(name, "det")]
            for name, (_, settings) in context.peers.everyone.items()
        }
        with open("seen", "a") as file:
            file.write(json.dumps(seen) + "\\n")
        return []

    if host.data.get("watches"):
        jetson.ensure(look)
    family = jetson.board().family if host.data.get("asks") else "any"
    jetson.service("det", env={"VERSION": family})
"""


def test_first_host_sees_the_overrides_of_later_absent_and_left_out_hosts(fleet):
    first, second = fleet.add("thor", "orin-nano")
    fleet.detector()
    closed = {"ansible_host": second.address, "ansible_port": 9}
    fleet.hosts[first.name]["watches"] = True
    fleet.hosts[second.name]["asks"] = True
    fleet.hosts |= {"off": closed, "off-and-asked": closed | {"asks": True}}
    fleet.deploy_file(WATCHER)

    def seen():
        looks = (fleet.folder / "seen").read_text().splitlines()
        (fleet.folder / "seen").unlink()
        assert len(set(looks)) == 1
        return json.loads(looks[0])

    wanted = {first.name: ["any", True], second.name: ["orin", True], "off": ["any", True]}
    wanted["off-and-asked"] = ["1", False]
    fleet.pyinfra("--dry", "-y", "--parallel", "1", expect=1)
    assert seen() == wanted
    statuses = fleet.plan(expect=1).statuses
    assert list(statuses.values()) == ["drifted", "drifted", "unreachable", "unreachable"]
    assert seen() == wanted

    commands = second.commands_received()
    fleet.plan("--limit", first.name, expect=3)
    assert seen() == wanted | {second.name: ["1", False]}
    assert second.commands_received() == commands


def test_rollback_keeps_the_secret_that_the_deploy_file_gives(fleet, thor):
    fleet.env |= {"OF_INVENTORY": "inventory-7d1e", "OF_FILE": "deploy-file-42c9"}
    det = fleet.detector()
    det["env"]["TOKEN"] = {"env": "OF_INVENTORY"}
    fleet.deploy_file('jetson.service("det", env={"TOKEN": {"env": "OF_FILE"}})')
    fleet.deploy()
    det["env"]["VERSION"] = "2"
    fleet.deploy()

    fleet.jetfleet("rollback", "--yes")
    assert thor.version() == "1"
    assert thor.environment("det")["TOKEN"] == "deploy-file-42c9"
