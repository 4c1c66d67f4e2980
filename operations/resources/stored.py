"""What models, builds and tools have in common: an immutable folder, named by a hash of its inputs."""

from abc import abstractmethod
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import layout
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource
from jetfleet.pins.origins import Blob

REASONS = {
    "missing": "{file} is missing",
    "size": "{file} has {found:,} bytes; wanted {wanted:,}",
    "content": "{file} is not what was put there",
    "touched": "{file} was touched since it was verified",
    "mode": "{file} has mode {found:o}; wanted {wanted:o}",
    "extra": "{file} does not belong there",
    "intruder": "{file} does not belong there",
}


class StoredFolder(Resource):
    @property
    @abstractmethod
    def path(self) -> str:
        """Below the store's root."""

    @property
    @abstractmethod
    def label(self) -> str: ...

    def absence(self) -> str:
        """The reason to give when the folder is not there."""
        return "is missing"

    @abstractmethod
    def create(self, device: Device) -> None: ...

    @property
    def hashes(self) -> dict[str, str]:
        """The files' checksums, where the inputs alone give them."""
        return {}

    @property
    def identity(self) -> str:
        return self.path

    @property
    def folder(self) -> str:
        return layout.stored(self.path)

    def queries(self, verify: bool) -> list[Call]:
        return [("store.observe", {"path": self.path, "verify": verify})]

    def compare(self, found: list[Any]) -> list[Change]:
        if found[0] is None:
            return [Change("+", self.label, self.absence())]
        reasons = [REASONS[problem["problem"]].format(**problem) for problem in found[0]]
        return [Change("~", self.label, in_brief(reasons))] if reasons else []

    def apply(self, device: Device, found: list[Any]) -> None:
        if found[0] is None or not device.job("mend", self.label, "store.mend", path=self.path, hashes=self.hashes):
            self.create(device)


def in_brief(reasons: list[str]) -> str:
    return "; ".join(reasons[:3] + (["and more"] if len(reasons) > 3 else []))


def require_local_file(blob: Blob) -> None:
    if blob.local and not blob.local.is_file():
        raise HostError(f"This board needs {blob.local}, which is not on the workstation.")
