"""A fleet's pins: those in its lock file, and those that this run has made."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar

from gevent.lock import Semaphore
from packaging.utils import canonicalize_name

from jetfleet.errors import JetfleetError
from jetfleet.pins import lockfile, shapes
from jetfleet.pins.credentials import Credentials
from jetfleet.pins.download_cache import DownloadCache
from jetfleet.pins.lockfile import Pin

T = TypeVar("T")
ALL = "*"


class Pins:
    def __init__(self, folder: Path, upgrade: Collection[str] = (), private: Iterable[Path] = ()) -> None:
        self.private = {folder, *private}
        self.secrets: set[str] = set()
        self.logins = Credentials(())
        self.folder = folder
        self.upgrade = upgrade
        """The names of the pins to move, or ALL."""
        self.matched: set[str] = set()
        self.saved = lockfile.read(folder)
        self.used: dict[str, Pin] = {}
        self.downloads = DownloadCache()
        self._results: dict[str, Any] = {}
        self._turns: dict[str, Semaphore] = defaultdict(Semaphore)

    def get(self, key: str, look_up: Callable[[], Pin], inputs: str | None = None) -> Pin:
        """Asks upstream only about what is not pinned, or was pinned for other `inputs`. `save` writes."""
        if key not in self.used:
            saved, is_to_move = self.saved.get(key), self.is_to_move(key)
            holds = saved and saved.inputs == inputs and not (is_to_move or self.packages_to_move(saved))
            if saved and holds:
                self.used[key] = saved
            else:
                found = self.once(key, look_up).model_copy(update={"inputs": inputs})
                self.used.setdefault(key, self._dated(key, found))
        return self.used[key]

    def _dated(self, key: str, pin: Pin) -> Pin:
        """A pin that has not moved keeps its date."""
        saved = self.saved.get(key)
        if saved and saved.model_copy(update={"pinned_at": 0}) == pin:
            return saved
        earliest = saved.pinned_at + 1 if saved else 0
        return pin.model_copy(update={"pinned_at": max(int(time.time()), earliest)})

    def known(self, key: str) -> Pin | None:
        """Asks nobody."""
        return self.used.get(key) or self.saved.get(key)

    def with_current_facts(self, key: str, pin: Pin, read: Callable[[], dict[str, Any]]) -> Pin:
        """Reads anew the header of a model that an earlier jetfleet has pinned. The pin's files stay as they are."""
        is_outdated = pin is self.saved.get(key) and not shapes.is_current(pin.facts)
        if is_outdated and (facts := self.once(f"facts of {key}", read)):
            pin = self.used[key] = pin.model_copy(update={"facts": pin.facts | facts})
        return pin

    def is_to_move(self, key: str) -> bool:
        named = {name for name in self.upgrade if name == ALL or re.search(rf"[ /]{re.escape(name)}($|[ :@])", key)}
        self.matched |= named
        return bool(named)

    def packages_to_move(self, pin: Pin) -> set[str]:
        named = {name for name in self.upgrade if canonicalize_name(name) in pin.facts.get("packages", {})}
        self.matched |= named
        return set(map(canonicalize_name, named))

    def once(self, key: str, work: Callable[[], T]) -> T:
        """Hosts that want the same share one result, or one failure."""
        with self._turns[key]:
            if key not in self._results:
                try:
                    self._results[key] = work()
                except JetfleetError as error:
                    self._results[key] = error
        result: T = self._results[key]
        if isinstance(result, JetfleetError):
            raise result
        return result

    @property
    def moved(self) -> dict[str, Pin]:
        return {key: pin for key, pin in self.used.items() if self.saved.get(key) != pin}

    def save(self) -> None:
        if moved := self.moved:
            lockfile.update(self.folder, moved)
            self.saved |= moved
