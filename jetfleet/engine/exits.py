"""Keeps `sys.exit` in a user's or a plugin's code from ending the whole run."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gevent

from jetfleet.errors import HostError, JetfleetError

INTERRUPTS = (KeyboardInterrupt, gevent.GreenletExit, GeneratorExit)


def keep_exits_in_their_greenlets() -> None:
    """gevent would pass a SystemExit on to the main greenlet. With this, whoever waits for the greenlet gets it."""
    gevent.get_hub().SYSTEM_ERROR = (KeyboardInterrupt, SystemError)


@contextmanager
def exits_as_errors(kind: type[JetfleetError] = HostError) -> Iterator[None]:
    """What is neither an Exception nor an interrupt becomes an error, by default that of the host at hand."""
    try:
        yield
    except (Exception, *INTERRUPTS):
        raise
    except BaseException as raised:
        frame = traceback.extract_tb(raised.__traceback__)[-1]
        place = f"{Path(frame.filename).name}:{frame.lineno}"
        raise kind(f"{place}: {frame.name} raised {raised!r} before the work was done.") from None
