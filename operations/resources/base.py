from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, ClassVar

from jetfleet.errors import HostError
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.pins.origins import Blob, Checkout

Call = tuple[str, dict[str, Any]]


class PlanAgain(HostError):
    """What has been applied so far lets the rest be worked out."""


class Stage(IntEnum):
    """The order of work. Whatever is slow or may fail comes before anything that is serving is touched."""

    OBSTACLES = auto()
    SYSTEM = auto()
    PACKAGES = auto()
    USERS = auto()
    DOCKER = auto()
    MODELS = auto()
    SOURCES = auto()
    IMAGES = auto()
    VENVS = auto()
    BUILDS = auto()
    NAMES = auto()
    SERVICES = auto()
    DATA = auto()
    TRACES = auto()
    REBOOT = auto()


class Resource(ABC):
    stage: ClassVar[Stage]

    @property
    @abstractmethod
    def identity(self) -> str:
        """Resources of one kind with the same identity are one resource."""

    @classmethod
    def combine(cls, alike: Sequence[Any]) -> "Resource":
        """Make one of several that have the same identity."""
        first: Resource = alike[0]
        return first

    def prerequisites(self) -> list["Resource"]:
        """Others, of earlier stages, that come with it."""
        return []

    @abstractmethod
    def queries(self, verify: bool) -> list[Call]:
        """Helper calls that only read. Their answers, in this order, are `found`."""

    @abstractmethod
    def compare(self, found: list[Any]) -> list[Change]:
        """Pure. Raises HostError for what rules the change out."""

    @abstractmethod
    def apply(self, device: Device, found: list[Any]) -> None: ...

    @property
    def uses_gpu(self) -> bool:
        """Whether a change to it is of no use on a board whose GPU does not work."""
        return False

    def disk_needed(self, found: list[Any]) -> int:
        return 0

    def downloads(self, device: Device, found: list[Any]) -> Sequence[Blob | Checkout]:
        """What `apply` cannot do without."""
        return []

    def surveyed(self, device: Device, found: list[Any]) -> None:  # noqa: B027
        """Called on every host, drifted or not, before any host is changed."""


@dataclass(frozen=True)
class Finding:
    resource: Resource
    found: list[Any]
    changes: list[Change]


def with_prerequisites(resources: Iterable[Resource]) -> Iterator[Resource]:
    for resource in resources:
        yield from with_prerequisites(resource.prerequisites())
        yield resource
