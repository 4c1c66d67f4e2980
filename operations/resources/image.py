"""Container images, by where they come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from jetfleet import cache
from jetfleet.errors import HostError
from jetfleet.files.helper import images
from jetfleet.files.helper.fs import human_size
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.docker import Docker
from jetfleet.operations.resources.stored import StoredFolder
from jetfleet.operations.resources.user import User
from jetfleet.pins import programs
from jetfleet.pins.images import Repository
from jetfleet.pins.lockfile import Pin
from jetfleet.pins.origins import Blob
from jetfleet.text import fingerprint

# Layers are held packed until they are unpacked, to about twice that size.
DISK_FOR_EACH_BYTE = 3
MORE_ROOM = {
    "containerd": "set root in /etc/containerd/config.toml to a larger disk; data-root does not move them",
    "vfs": "give Docker a file system on which it can use overlay2; vfs copies every layer",
}


@dataclass(frozen=True)
class Image(StoredFolder):
    """One that is in the board's Docker already, by its id."""

    name: str
    digest: str
    stage = Stage.IMAGES

    @property
    def path(self) -> str:
        return f"images/{fingerprint(self.digest)}"

    @property
    def label(self) -> str:
        return f"image {self.name}"

    @property
    def tag(self) -> str:
        return images.tag_of(self.path)

    def prerequisites(self) -> list[Resource]:
        return [Docker()]

    def absence(self) -> str:
        return f"is new ({self.digest[7:19]})"

    def create(self, device: Device) -> None:
        device.job("image", self.label, "images.adopt", path=self.path, name=self.digest)

    def admit(self, device: Device, user: User, env: Mapping[str, str]) -> None:
        """Before anything runs in it as a service's user."""
        device.job("image", self.label, "images.admit", path=self.path, user=user.name, env=env)


@dataclass(frozen=True)
class RegistryImage(Image):
    pin: Pin
    repository: Repository

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.pin.files)

    def absence(self) -> str:
        return f"is missing ({self.digest[7:19]}, {human_size(self.size)})"

    def queries(self, verify: bool) -> list[Call]:
        return [*super().queries(verify), ("docker.image_disk", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        if found[0] is None and (disk := found[1]):
            sizes, driver = [file.size or 0 for file in self.pin.files], disk["driver"]
            # With vfs, each layer holds a copy of all below it.
            needed = DISK_FOR_EACH_BYTE * sum(accumulate(sizes) if driver == "vfs" else sizes)
            if needed > disk["free"]:
                raise HostError(
                    f"Docker keeps images in {disk['folder']}, whose disk has {human_size(disk['free'])} free; "
                    f"wanted {human_size(needed)} for {self.name}.\n"
                    f"Run jetfleet prune, or {MORE_ROOM.get(driver, 'move data-root in daemon.json to a larger disk')}."
                )
        return super().compare(found)

    def create(self, device: Device) -> None:
        if device.settings.delivery == "device":
            layers = {file.sha256: file.size for file in self.pin.files[1:]}
            name = f"{self.repository.name}@{self.digest}"
            device.job(
                f"fetch-{self.digest[7:19]}", self.label, "images.pull", path=self.path, name=name, layers=layers
            )
            return
        for file in self.pin.files:
            is_kept = device.run.pins.depot.has(self.repository.blob(file, with_token=False))
            device.fetch(self.label, self.repository.blob(file, with_token=not is_kept))
        device.job("image", self.label, "images.load", path=self.path, hashes=[file.sha256 for file in self.pin.files])


@dataclass(frozen=True)
class WorkstationImage(Image):
    def create(self, device: Device) -> None:
        progress = device.progress(self.label)

        def save(path: Path) -> None:
            progress("saving it on the workstation", 0, 0)
            programs.run(["docker", "save", f"--output={path}.part", self.digest])
            Path(f"{path}.part").rename(path)

        saved = device.run.pins.depot.once(f"{self.digest[7:]}.image", save, progress)
        blob = Blob(self.name, cache.sha256_of(saved), local=saved)
        device.fetch(self.label, blob)
        device.job("image", self.label, "images.load", path=self.path, hashes=[blob.sha256])
