"""Keeps `sys.exit` in a user's or a plugin's code from ending the whole run."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gevent

from jetfleet.errors import HostError

INTERRUPTS = (KeyboardInterrupt, gevent.GreenletExit, GeneratorExit)


@contextmanager
def exits_as_errors() -> Iterator[None]:
    """What is neither an Exception nor an interrupt becomes the trouble of the host at hand.

    gevent passes a SystemExit on to the main greenlet, so the run would end there with that code, even with 0.
    """
    try:
        yield
    except (Exception, *INTERRUPTS):
        raise
    except BaseException as raised:
        frame = traceback.extract_tb(raised.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        raise HostError(f"{place}: {frame.name} raised {raised!r} before this host's work was done.") from None
