from dataclasses import dataclass

from jetfleet.operations.release import Release


@dataclass(frozen=True)
class Services:
    """What a runtime wants served. Those of a board are gathered into one `ServiceSet`, as they switch together."""

    releases: tuple[Release, ...] = ()
    awaited: tuple[str, ...] = ()
    """Services whose release can be worked out only when their image is on the board."""
    awaits_gpu: bool = False
