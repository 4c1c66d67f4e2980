"""A store or a service's data whose disk is absent is named, and never made again on the root disk."""

import os
from types import SimpleNamespace

import pytest
from helper.core import layout, process
from helper.host import disks


class Board:
    def __init__(self, top):
        self.top = top

    def mount(self, *points, kind="ext4"):
        with open(disks.MOUNTINFO, "a") as table:
            for point in points:
                escaped = f"{self.top}/{point}".replace(" ", "\\040")
                table.write(f"36 35 98:0 / {escaped} rw,noatime master:1 - {kind} /dev/sda1 rw\n")

    def unmount_all(self):
        open(disks.MOUNTINFO, "w").close()

    def fstab(self, text):
        (self.top / "fstab").write_text(text.replace("@", str(self.top)))


@pytest.fixture
def board(tmp_path, monkeypatch):
    for folder in ("opt/jetfleet", "var/lib", "units", "mnt"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(layout, "ROOT", str(tmp_path / "opt/jetfleet"))
    places = {"FSTAB": "fstab", "MOUNTINFO": "mountinfo", "HOMES": "var/lib/jetfleet-", "NOTE": "var/lib/note"}
    for name, path in places.items():
        monkeypatch.setattr(disks, name, str(tmp_path / path))
    monkeypatch.setattr(disks, "MOUNT_UNITS", (str(tmp_path / "units"),))
    return Board(tmp_path)


@pytest.mark.parametrize(
    ("point", "subject"),
    [
        ("opt/jetfleet", "The store"),
        ("opt", "The store"),
        ("opt/jetfleet/models", "The store"),
        ("var/lib/jetfleet-shop", "The data of service shop"),
        ("var/lib/jetfleet-shop/old films", "The data of service shop"),
    ],
)
def test_disk_in_fstab_has_to_be_mounted(board, point, subject):
    board.fstab("UUID=1 @/{}/ ext4 defaults,nofail 0 2\n".format(point.replace(" ", "\\040")))
    assert disks.trouble().startswith(subject)
    assert f"the disk at {board.top}/{point}, which is not mounted" in disks.trouble()
    board.mount(point)
    assert disks.trouble() is None


def test_other_lines_of_fstab_do_not_matter(board):
    board.fstab(
        "/dev/root / ext4 defaults 0 1\n# UUID=1 @/opt ext4 nofail\n\n/swapfile none swap sw 0 0\nhalf\n"
        "UUID=2 @/mnt ext4 nofail\nUUID=3 @/opt/jetfleet2 ext4 nofail\n"
    )
    assert disks.trouble() is None


def test_mount_unit_counts_as_fstab_does(board):
    (board.top / "units/store.mount").write_text(f"[Mount]\nWhat=/dev/sda1\nWhere = {layout.ROOT}\n")
    assert "store.mount" in disks.trouble()
    board.mount("opt/jetfleet")
    assert disks.trouble() is None


def test_bind_mount_needs_the_disk_behind_it(board):
    board.fstab("UUID=1 @/mnt ext4 nofail\n@/mnt/store @/opt/jetfleet none bind,nofail\n")
    board.mount("opt/jetfleet")
    assert f"the disk at {board.top}/mnt," in disks.trouble()


@pytest.mark.parametrize("link", ["opt", "opt/jetfleet", "opt/jetfleet/models", "var/lib/jetfleet-shop"])
def test_link_needs_its_target_and_the_disk_that_holds_it(board, link):
    if link.count("/") < 2 and link.startswith("opt"):
        os.rmdir(layout.ROOT)
    if link == "opt":
        (board.top / "opt").rmdir()
    (board.top / link).symlink_to(board.top / "mnt/moved")
    assert f"{board.top}/{link}, which is a link to" in disks.trouble()
    (board.top / "mnt/moved").mkdir()
    assert disks.trouble() is None
    board.fstab("UUID=1 @/mnt ext4 nofail\n")
    assert f"the disk at {board.top}/mnt," in disks.trouble()


def test_disk_that_was_mounted_by_hand_is_missed_until_the_store_is_back(board):
    board.mount("opt/jetfleet")
    disks.note_store_mounts()
    assert disks.trouble() is None
    board.unmount_all()
    assert disks.NOTE in disks.trouble()
    (board.top / "opt/jetfleet/format.json").touch()
    assert disks.trouble() is None


def test_automount_counts_only_once_its_disk_has_come(board, monkeypatch):
    board.fstab("UUID=1 @/opt/jetfleet ext4 nofail,x-systemd.automount\n")
    board.mount("opt/jetfleet", kind="autofs")
    assert "not mounted" in disks.trouble()
    monkeypatch.setattr(process, "attempt", lambda *_, **__: board.mount("opt/jetfleet"))
    assert disks.trouble() is None


def test_read_only_store_is_named_with_its_mount(board, monkeypatch):
    board.mount("opt")
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(f_flag=os.ST_RDONLY))
    assert f"is read-only, as the disk at {board.top}/opt is" in disks.trouble()
    assert disks.absent_store() is None
