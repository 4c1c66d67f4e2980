"""Ctrl-C, for a command whose hosts work in greenlets."""

import signal
from types import FrameType

import gevent


def send_to_main() -> None:
    signal.signal(signal.SIGINT, _interrupt_main)


def _interrupt_main(_signal: int, frame: FrameType | None) -> None:
    """Python would raise in whichever greenlet is running, and end only that host or that connection."""
    hub = gevent.get_hub()
    if gevent.getcurrent() is hub.parent:
        raise KeyboardInterrupt
    hub.loop.run_callback_threadsafe(hub.parent.throw, KeyboardInterrupt())
    if frame and frame.f_globals["__name__"] == "getpass":  # a prompt holds the whole loop up
        raise gevent.GreenletExit
