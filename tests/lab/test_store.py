"""The store and the services' data: what a failed release leaves, what tidying keeps, and disks that fill or go."""

import os

import pytest

from tests.lab.harness import DETECTOR, eventually

BALANCE = "/var/lib/jetfleet-det/balance"
OWN_DISK = """
mkdir /srv/disk /opt/jetfleet
mount -t tmpfs -o size=90m,mode=755 tmpfs /srv/disk
echo '/srv/disk /opt/jetfleet none bind,nofail' >> /etc/fstab
systemctl daemon-reload
mount /opt/jetfleet
"""


def test_failed_migration_is_set_back_and_what_it_wrote_is_set_aside(fleet, thor):
    det = fleet.detector(env={"VERSION": "1", "FIRST": f"open('{BALANCE}', 'a')"})
    fleet.deploy()
    thor.run(f"echo 12.50 > {BALANCE}")

    det["env"]["FIRST"] = f"print(1250, file=open('{BALANCE}', 'w'), flush=True); exit(1)"
    error = fleet.deploy(expect=1).only["error"]

    assert thor.run(f"cat {BALANCE}") == "12.50" and thor.version() == "1"
    aside = thor.run("ls -d /var/lib/jetfleet.set-aside/det/*")
    assert aside in error and thor.run(f"cat {aside}/balance") == "1250"
    assert "/var/lib/jetfleet.set-aside/det" in fleet.plan(expect=1).only["left"][0]
    fleet.jetfleet("remove", "det", "--purge", "--yes")
    assert not thor.has("/var/lib/jetfleet*")


def test_rename_is_rolled_back_after_the_old_name_was_purged_and_pruned(fleet, thor):
    det = fleet.detector()
    fleet.deploy()
    (fleet.folder / "app/news").touch()
    fleet.settings["services"] = {"camera": det | {"renamed_from": "det", "env": {"VERSION": "2"}}}
    fleet.deploy()
    thor.run("systemctl stop jetfleet.probation; rm -r /opt/jetfleet/probation")

    fleet.jetfleet("remove", "det", "--purge", "--yes")
    fleet.jetfleet("prune", "--yes")
    fleet.jetfleet("rollback", "--yes")

    assert (thor.version(), thor.pid("camera")) == ("1", 0)


def test_store_whose_disk_is_absent_or_read_only_is_named_and_left_alone(fleet, thor):
    thor.run(OWN_DISK)
    det = fleet.detector()
    fleet.deploy()

    thor.run("mount -o remount,bind,ro /opt/jetfleet")
    assert "read-only" in fleet.plan(expect=1).only["error"]
    assert "read-only" in fleet.jetfleet("status", expect=1).stdout

    thor.run("systemctl stop jetfleet-det; umount /opt/jetfleet")
    det["env"] = {"VERSION": "2"}
    for command in (["deploy", "--yes"], ["rollback", "--yes"], ["remove", "--all", "--yes"], ["status"], ["doctor"]):
        assert "the disk at /opt/jetfleet, which is not mounted" in fleet.jetfleet(*command, expect=1).output
    assert thor.run("ls -A /opt/jetfleet") == ""


@pytest.mark.slow
def test_deploy_that_lacks_disk_frees_what_prune_would_and_says_so(fleet, thor):
    thor.run(OWN_DISK)
    det, freed = fleet.detector(), []
    for version in "123456":
        (fleet.folder / "app/weights").write_bytes(os.urandom(8_000_000))
        det["env"] = {"VERSION": version}
        freed += [name for name in fleet.deploy().changed if name.startswith("apps/")]
    assert freed and thor.version() == "6"
    fleet.jetfleet("rollback", "--yes")
    assert thor.version() == "5"


@pytest.mark.slow
def test_volume_starts_with_the_images_content_once(fleet):
    orin = fleet.add("orin-nano", with_docker=True)
    start = {"Entrypoint": ["python3", "/app.py"], "Volumes": {"/data": {}, "/empty": {}}}
    for tag in "12":
        fleet.lab.registry.add(f"acme/seeded:{tag}", {"app.py": DETECTOR, "data/deep/seed.txt": tag}, start)
    det = {"runtime": "container", "image": "acme/seeded:1", "backend": "cpu", "env": {"VERSION": "1"}}
    fleet.settings["services"] = {"det": det}
    fleet.deploy()
    inside = "docker exec jetfleet-det python3 -c"
    assert orin.run(f"""{inside} 'print(open("/data/deep/seed.txt").read())'""") == "1"
    orin.run(f"""{inside} 'open("/data/deep/seed.txt", "w").write("mine"); open("/empty/file", "w")'""")

    det["image"] = "acme/seeded:2"
    fleet.deploy()

    assert orin.run(f"""{inside} 'print(open("/data/deep/seed.txt").read())'""") == "mine"
    assert orin.run("docker volume ls -q; docker ps -aq --filter status=created") == ""


@pytest.mark.slow
def test_plan_says_first_that_large_data_is_not_set_back(fleet, thor):
    det = fleet.detector()
    fleet.deploy()
    thor.run("runuser -u jetfleet-det -- sh -c 'cd /var/lib/jetfleet-det; seq 20001 | xargs touch'")
    assert fleet.plan().only["warnings"] == []
    det["env"] = {"VERSION": "2"}
    (warning,) = fleet.plan(expect=3).only["warnings"]
    assert "more than 20,000 files" in warning


@pytest.mark.slow
def test_failed_rename_gives_the_data_back_as_it_was(fleet, thor):
    det = fleet.detector()
    fleet.deploy()
    thor.run(f"runuser -u jetfleet-det -- sh -c 'echo 12.50 | tee {BALANCE} {BALANCE}.old'")
    migration = "print(1250, file=open('/var/lib/jetfleet-camera/balance', 'w'), flush=True); exit(1)"
    fleet.settings["services"] = {"camera": det | {"renamed_from": "det", "env": {"FIRST": migration}}}
    fleet.deploy(expect=1)
    assert thor.run(f"runuser -u jetfleet-det -- cat {BALANCE}") == "12.50"
    assert thor.run("find /var/lib/jetfleet.set-aside -type f -printf %f") == "balance"


@pytest.mark.slow
def test_power_cut_during_a_migration_boots_on_the_data_as_it_was(fleet, thor):
    det = fleet.detector()
    fleet.deploy()
    thor.run(f"runuser -u jetfleet-det -- sh -c 'echo 12.50 > {BALANCE}'")
    det["env"] = {"FIRST": f"print(1250, file=open('{BALANCE}', 'w'), flush=True); time.sleep(600)"}
    fleet.start("deploy", "--yes")
    eventually(lambda: thor.run(f"cat {BALANCE}") == "1250")
    thor.power_cycle()
    eventually(lambda: thor.version() == "1")
    assert thor.run(f"cat {BALANCE}") == "12.50"


@pytest.mark.slow
def test_board_goes_back_by_itself_after_a_purge_and_a_prune(fleet, thor):
    det = fleet.detector()
    fleet.deploy()
    (fleet.folder / "app/news").touch()
    fleet.settings["services"] = {"camera": det | {"renamed_from": "det", "env": {"VERSION": "2", "EXIT_AFTER": "12"}}}
    fleet.deploy()
    fleet.jetfleet("remove", "det", "--purge", "--yes")
    fleet.jetfleet("prune", "--yes")
    eventually(lambda: thor.version() == "1", 150)


@pytest.mark.slow
def test_board_goes_back_past_two_bad_releases_after_a_prune(fleet, thor):
    det = fleet.detector()
    for version, exits in (("1", {}), ("2", {"EXIT_AFTER": "12"}), ("3", {"EXIT_AFTER": "12"})):
        (fleet.folder / "app/news").write_text(version)
        det["env"] = {"VERSION": version, **exits}
        fleet.deploy()
        if version == "2":
            eventually(lambda: thor.run("systemctl show -p NRestarts --value jetfleet-det") != "0")
    fleet.jetfleet("prune", "--yes")
    eventually(lambda: thor.version() == "1", 150)


@pytest.mark.slow
def test_upkeep_starts_a_service_on_a_read_only_store_but_not_without_its_data(fleet, thor):
    thor.run(OWN_DISK)
    fleet.detector()
    fleet.settings["upkeep"] = {"every": 86400}
    fleet.deploy()

    thor.run("systemctl stop jetfleet-det; mount -o remount,bind,ro /opt/jetfleet; systemctl start jetfleet.upkeep")
    assert thor.version() == "1"
    assert "read-only" in thor.run("jetfleet-upkeep status")

    thor.run("mount -o remount,bind,rw /opt/jetfleet; systemctl stop jetfleet-det")
    thor.run("echo 'LABEL=films /var/lib/jetfleet-det/films ext4 nofail' >> /etc/fstab")
    thor.run("systemctl start jetfleet.upkeep")
    assert thor.pid("det") == 0
    assert "the disk at /var/lib/jetfleet-det/films" in thor.run("jetfleet-upkeep status")


@pytest.mark.slow
def test_data_on_a_disk_of_its_own_is_set_back_and_a_disk_inside_it_is_left(fleet, thor):
    home = "/var/lib/jetfleet-det"
    thor.run(f"mkdir {home} /srv/films; mount -t tmpfs -o size=20m tmpfs {home}")
    det = fleet.detector()
    fleet.deploy()
    thor.run(f"runuser -u jetfleet-det -- sh -c 'echo 12.50 > {BALANCE}; mkdir -p {home}/media/films'")
    thor.run(f"chown jetfleet-det /srv/films; mount --bind /srv/films {home}/media/films")
    before = thor.run(f"stat -c '%U %a %y' {BALANCE}")
    writes = f"[print(1250, file=open(path, 'w'), flush=True) for path in ('{BALANCE}', '{home}/media/films/new')]"
    det["env"] = {"FIRST": f"{writes}; exit(1)"}

    assert f"{home}/media/films is not copied" in fleet.deploy(expect=1).only["warnings"][0]

    assert (thor.run(f"cat {BALANCE}"), thor.run(f"stat -c '%U %a %y' {BALANCE}")) == ("12.50", before)
    assert thor.run("cat /srv/films/new /var/lib/jetfleet.set-aside/det/*/balance").split() == ["1250", "1250"]
