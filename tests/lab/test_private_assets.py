"""Only its services can read an asset."""

from jetfleet.lab.content import write_files

READ = "runuser -u {} -- cat /opt/jetfleet/models/*/labels.txt 2>&1 || true"
# As an earlier jetfleet left a file asset.
OPEN_UP = """
python3 - <<'END'
import glob, json, os
(folder,) = glob.glob("/opt/jetfleet/models/*")
os.removexattr(folder, "system.posix_acl_access")
os.chmod(folder, 0o755)
manifest = json.load(open(folder + "/.manifest.json"))
del manifest["private"]
manifest["files"]["."] = {"mode": 0o755}
json.dump(manifest, open(folder + "/.manifest.json", "w"))
END
"""


def test_file_asset_is_private_and_an_open_one_is_closed_in_place(fleet, thor):
    write_files(fleet.folder, {"labels.txt": "cat"})
    fleet.detector(assets={"labels": "./labels.txt"})
    fleet.deploy()
    pid = thor.pid("det")
    user = thor.run(f"stat -c %U /proc/{pid}").strip()
    assert thor.run(READ.format(user)).strip() == "cat" and "Permission denied" in thor.run(READ.format("nobody"))

    thor.run(OPEN_UP)
    assert thor.run(READ.format("nobody")).strip() == "cat"
    file = thor.run("stat -c '%i %z' /opt/jetfleet/models/*/labels.txt")
    assert "asset labels" in fleet.deploy().changed

    assert thor.run(READ.format(user)).strip() == "cat" and "Permission denied" in thor.run(READ.format("nobody"))
    assert (thor.pid("det"), thor.run("stat -c '%i %z' /opt/jetfleet/models/*/labels.txt")) == (pid, file)
    assert fleet.plan().changed == []
