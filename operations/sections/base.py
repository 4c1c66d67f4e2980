from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar, Generic

from typing_extensions import TypeVar

from jetfleet.engine.context import Context
from jetfleet.engine.resource import Part
from jetfleet.settings.values import Options

Wanted = TypeVar("Wanted", default=Any)


class Section(ABC, Generic[Wanted]):
    """A key under `jetfleet`, and what it comes to on a board. Its entry point gives the key its name."""

    model: ClassVar[type[Options] | None] = None
    """What the key holds. jetfleet's own keys are fields of the host's settings already, and have None."""

    @abstractmethod
    def resources(self, wanted: Wanted, context: Context, /) -> Iterable[Part]:
        """For a host whose settings have the key."""

    @abstractmethod
    def removal(self, context: Context, /) -> Iterable[Part]:
        """For a host that sets the key to null, and for `jetfleet remove --all`."""

    def listing(self, context: Context, /) -> Iterable[Part]:
        """For every host: notes on what the board has and nothing names. Silence must remove nothing."""
        return ()
