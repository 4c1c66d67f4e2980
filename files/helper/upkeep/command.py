"""jetfleet-upkeep: one pass for the timer, and pause, resume and status for whoever is at the board."""

import os
import signal
import sys
import time
from typing import List

from ..core import secrets_seen
from ..core.errors import Failure
from . import installation, logbook, metrics, pauses, repair, watch, watchdog
from .logbook import Logbook


def one_pass(wanted: installation.Settings) -> None:
    # A deploy may stop it, and it then has to give a service's requests back.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    secrets_seen.load()
    pauses.count_down()
    book, written = Logbook(wanted["every"]), time.monotonic()

    def keep_metrics_fresh() -> None:
        nonlocal written
        if wanted["metrics"] and time.monotonic() > written + wanted["every"]:
            metrics.write(book, watch.service_statuses())
            written = time.monotonic()

    if wanted["repair"]:
        repair.everything(book)
    states = watch.service_statuses()
    for name, release in watch.live().items() if wanted["watchdog"] else ():
        is_up = name in states and states[name]["health"] in ("healthy", "busy", "gateway down")
        if release["api"] and is_up and states[name]["release"] == release["id"] and not pauses.covers(name):
            watchdog.look_after(book, release, wanted["hung_after"], keep_metrics_fresh)
    book.save()
    if wanted["metrics"]:
        metrics.write(book, states)


def main() -> None:
    words, wanted = sys.argv[2:], installation.settings()
    if wanted and words == ["pass"]:
        return os.execv(installation.COMMAND, sys.argv[1:]) if installation.follow_last_run() else one_pass(wanted)
    if wanted and words == ["metrics"]:
        return metrics.write(Logbook(wanted["every"]), watch.service_statuses())
    try:
        print("\n".join(_for_a_person(words)) or "Nothing is paused.")
    except (Failure, ValueError) as error:
        sys.exit(str(error))


def _for_a_person(words: List[str]) -> List[str]:
    import argparse

    parser = argparse.ArgumentParser("jetfleet-upkeep")
    parser.add_argument("action", choices=["pause", "resume", "status"])
    parser.add_argument("services", nargs="*", default=[], metavar="SERVICE", help="the whole board unless named")
    parser.add_argument("--for", dest="time", default=pauses.USUAL, help="such as 30m, 2h or 1d (default: %(default)s)")
    given = parser.parse_args(words)
    if given.action == "status":
        return [f"{title}: {line}" for title, lines in logbook.summary().items() for line in lines]
    who = os.environ.get("SUDO_USER", "root") + " on the board"
    left = (
        pauses.pause(given.services, pauses.seconds_of(given.time), who)
        if given.action == "pause"
        else pauses.resume(given.services)
    )
    return [f"paused: {line}" for line in left]
