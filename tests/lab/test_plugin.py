"""The example plugin, installed from its own wheel."""

from jetfleet.lab.content import write_files
from tests import toolchains


def test_plugin_gets_drift_rollback_and_prune(fleet):
    board = fleet.add("tx2")
    board.use_python("3.6")
    fleet.env["PYTHONPATH"], fleet.has_plugins = toolchains.example_plugin(fleet.folder), True
    fleet.settings |= {"services": {"maps": {"runtime": "pages", "source": "./maps"}}, "banner": {"text": "Yard"}}

    def served(name="yard.txt"):
        return board.run(f"curl -sf 127.0.0.1:8000/{name}")

    write_files(fleet.folder, {"maps/yard.txt": "north"})
    fleet.pyinfra("-y")
    assert served() == "north" and served("SHA256SUMS").endswith("  yard.txt")
    assert board.run("cat /etc/motd.d/kiosk").startswith(f"Yard ({board.name}, JetPack 4.")

    board.run("rm /opt/jetfleet/sites/*/www/yard.txt; echo mine > /etc/motd.d/kiosk")
    assert fleet.deploy().changed == ["site maps", "banner", "service maps"] and served() == "north"

    for text in ("east", "south"):
        write_files(fleet.folder, {"maps/yard.txt": text})
        fleet.deploy()
    assert sorted(path.partition("/")[0] for path in fleet.jetfleet("prune", "--yes").changed) == ["apps", "sites"]
    assert fleet.jetfleet("rollback", "--yes").only["status"] == "rolled_back" and served() == "east"

    assert "banner" in fleet.jetfleet("remove", "--all", "--yes").changed
    assert not board.has("/etc/motd.d/kiosk") and not board.has("/opt/jetfleet")
