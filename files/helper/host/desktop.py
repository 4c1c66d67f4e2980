"""Booting with no desktop. One that is running is left to whoever may be using it."""

from ..core import process
from ..core.typed import Progress
from . import board, system

SETTING = "headless"
WITHOUT = "multi-user.target"


def boot_target() -> str:
    return process.run("systemctl", "get-default").strip()


def apply(progress: Progress) -> None:
    system.remember(SETTING, system.original(SETTING) or boot_target())
    process.run("systemctl", "set-default", WITHOUT)
    system.set_pending(SETTING, board.has_desktop())


def undo(progress: Progress) -> None:
    before = system.original(SETTING)
    process.run("systemctl", "set-default", before)
    system.set_pending(SETTING, before != WITHOUT and not board.has_desktop())
    system.forget(SETTING)
