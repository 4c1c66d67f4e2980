"""A Python interpreter, on a board or in an image."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jetfleet.files.helper.host.facts import TorchFacts


@dataclass(frozen=True)
class Interpreter:
    path: str
    version: str
    machine: str
    glibc: int
    """The minor version."""
    torch: TorchFacts | None = field(default=None, hash=False)
    """The torch that it can import."""
    packages: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, hash=False)

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = self.version.split(".")
        return int(major), int(minor)

    @property
    def minor(self) -> str:
        return "{}.{}".format(*self.release)

    @property
    def tag(self) -> str:
        return f"{self.minor}-{self.machine}-glibc2.{self.glibc}"

    def __str__(self) -> str:
        return f"Python {self.minor} on {self.machine}"
