"""Source trees on a board, and folders of links that show a program the layout it expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jetfleet.files.helper.store import is_lost
from jetfleet.operations.device import Device
from jetfleet.operations.resources.base import Resource, Stage
from jetfleet.operations.resources.packages import Packages
from jetfleet.operations.resources.stored import StoredFolder, in_brief, require_local_file
from jetfleet.operations.resources.user import BUILDER
from jetfleet.pins.origins import Blob, Checkout
from jetfleet.text import fingerprint


@dataclass(frozen=True)
class Tree(StoredFolder):
    name: str
    source: Blob | Checkout
    links: Mapping[str, str] = field(default_factory=dict)
    stage = Stage.SOURCES

    @property
    def path(self) -> str:
        return f"apps/{fingerprint(self.source.identity, self.links)}"

    @property
    def label(self) -> str:
        return f"source {self.name}"

    def absence(self) -> str:
        return f"is missing ({self.source.identity[:12]})"

    def prerequisites(self) -> list[Resource]:
        return to_fetch(self.source)

    def downloads(self, device: Device, found: list[Any]) -> Sequence[Blob | Checkout]:
        return [self.source] if found[0] is None else []

    def surveyed(self, device: Device, found: list[Any]) -> None:
        if isinstance(self.source, Blob) and is_lost(found[0]):
            require_local_file(self.source)
            note_left_out(device, self.source)

    def create(self, device: Device) -> None:
        origin = deliver(device, self.source, self.label)
        device.job(
            "source", self.label, "trees.make", path=self.path, user=BUILDER.name, origin=origin, links=self.links
        )


@dataclass(frozen=True)
class Links(StoredFolder):
    name: str
    links: Mapping[str, str]
    texts: Mapping[str, str]
    stage = Stage.SOURCES

    @property
    def path(self) -> str:
        return f"links/{fingerprint(self.links, self.texts)}"

    @property
    def label(self) -> str:
        return f"links {self.name}"

    def create(self, device: Device) -> None:
        device.job("links", self.label, "trees.write", path=self.path, links=self.links, texts=self.texts)


def note_left_out(device: Device, source: Blob) -> None:
    said = (
        f"git ignores {in_brief(list(source.ignored))} in {source.name}, which stays behind. source.include sends it."
    )
    if source.ignored and said not in device.outcome.warnings:
        device.outcome.warnings.append(said)


def to_fetch(source: Blob | Checkout) -> list[Resource]:
    return [BUILDER, Packages(("ca-certificates", "git") if isinstance(source, Checkout) else ("ca-certificates",))]


def deliver(device: Device, source: Blob | Checkout, label: str) -> dict[str, Any]:
    """Returns how the helper is to get at the source."""
    if isinstance(source, Checkout) and device.settings.delivery == "device":
        return {"git": source.url, "commit": source.commit, "mirrors": source.mirrors}
    blob = device.run.pins.depot.archive(source, device.progress(label)) if isinstance(source, Checkout) else source
    device.fetch(label, blob)
    return {"sha256": blob.sha256}
