from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet.files.helper.fs import human_size
from jetfleet.files.helper.store import is_lost
from jetfleet.operations.device import Device
from jetfleet.operations.resources.base import Call, Stage
from jetfleet.operations.resources.stored import StoredFolder, require_local_file
from jetfleet.pins.origins import Blob
from jetfleet.text import fingerprint


@dataclass(frozen=True)
class ModelFiles(StoredFolder):
    name: str
    files: tuple[Blob, ...]
    derived: int = 0
    """The bytes of what its server makes of it."""
    stage = Stage.MODELS

    @property
    def hashes(self) -> dict[str, str]:
        return {file.name: file.sha256 for file in self.files}

    @property
    def path(self) -> str:
        return f"models/{fingerprint(self.hashes)}"

    @property
    def label(self) -> str:
        return f"model {self.files[0].name if self.files[0].name.endswith('.gguf') else self.name}"

    @property
    def summary(self) -> str:
        return f"{self.name} {self.path}"

    @property
    def first_file(self) -> str:
        return f"{self.folder}/{self.files[0].name}"

    @property
    def size(self) -> int:
        """0 for an address that the workstation could not reach. The device checks as the download starts."""
        return sum(file.size or 0 for file in self.files)

    def absence(self) -> str:
        return f"is missing ({human_size(self.size)})" if self.size else "is missing"

    def queries(self, verify: bool) -> list[Call]:
        return super().queries(verify) + [("blobs.observe", {"sha256": file.sha256}) for file in self.files]

    def disk_needed(self, found: list[Any]) -> int:
        problems, *downloads = found
        if problems is None:
            lacking = self.size + self.derived
        else:
            sizes = {file.name: file.size or 0 for file in self.files}
            damaged = [p for p in problems if p["problem"] in ("missing", "size") and p["file"] in sizes]
            lacking = sum(sizes[problem["file"]] - problem.get("found", 0) for problem in damaged)
        return max(0, lacking - sum(int(download["bytes"]) for download in downloads))

    def downloads(self, device: Device, found: list[Any]) -> Sequence[Blob]:
        return self.files if is_lost(found[0]) else []

    def surveyed(self, device: Device, found: list[Any]) -> None:
        for file in self.files if is_lost(found[0]) else ():
            require_local_file(file)

    def create(self, device: Device) -> None:
        device.session.call("blobs.salvage", path=self.path, hashes=self.hashes)
        device.fetch(self.label, *self.files)
        device.job("place", self.label, "blobs.place", path=self.path, hashes=self.hashes)
