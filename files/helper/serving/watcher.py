"""The process that keeps the watch over the releases on probation."""

import os
import time
from contextlib import suppress
from typing import Dict

from ..core import fs, lock, secrets_seen, systemd
from ..core.errors import Failure
from ..core.typed import unwatched
from . import attempt, crashes, gateway, probation, timeline
from .probation import MOST_EXITS, SECONDS


def watch() -> None:
    """A board's clock cannot be trusted, so after a reboot the ten minutes begin again."""
    secrets_seen.load()
    seen: Dict[str, float] = {}
    # If the power went during a switch, the gateway may be ahead of the releases that came up.
    with lock.switching(), suppress(Failure):
        gateway.apply(timeline.listeners())
    while True:
        with lock.switching():
            for entry in probation.entries():
                began = seen.setdefault(probation.file_of(entry), time.monotonic())
                look_at(entry, is_over=time.monotonic() > began + SECONDS)
            if not probation.entries():
                probation.remove()
                # While it holds the lock, so that the next switch finds no watcher that is about to end.
                os._exit(0)
        time.sleep(2)


def look_at(entry: probation.Entry, is_over: bool) -> None:
    watched = probation.watched(entry)
    failing = [service for service in watched if crashes.exits(systemd.show(service.unit)) >= MOST_EXITS]
    if failing:
        why = f"the new release exited {MOST_EXITS} times within {SECONDS // 60} minutes."
        print(*attempt.turn_back(entry, failing[0].name, why, unwatched)["errors"], sep="\n", flush=True)
    elif is_over or not watched:
        fs.remove(probation.file_of(entry))
