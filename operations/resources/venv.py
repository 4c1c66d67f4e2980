"""Python environments, and the names that the `venvs` setting gives them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from jetfleet.files.helper import layout
from jetfleet.jetson.interpreter import Interpreter
from jetfleet.jetson.platform import Platform
from jetfleet.jetson.torch import TorchBuild
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.image import Image
from jetfleet.operations.resources.packages import Packages, cuda_toolkit
from jetfleet.operations.resources.stored import StoredFolder, in_brief
from jetfleet.operations.resources.tools import Tool
from jetfleet.operations.resources.user import BUILDER, User
from jetfleet.pins.origins import Blob
from jetfleet.pins.python import Locked
from jetfleet.text import fingerprint

# A wheel stays in the downloads, and unpacks to two or three times its size.
DISK_FOR_EACH_BYTE = 4


@dataclass(frozen=True)
class Venv(StoredFolder):
    name: str
    locked: Locked
    python: Interpreter
    torch: TorchBuild
    board: Platform
    user: User
    """Who proves it."""
    gpu: bool
    image: Image | None = None
    check: str = ""
    """More Python that has to run."""
    env: Mapping[str, str] = field(default_factory=dict, hash=False, repr=False)
    """The service's own, with which it is proved."""
    stage = Stage.VENVS

    @property
    def path(self) -> str:
        files = {file.path: file.sha256 for file in self.locked.pin.files}
        place = (self.board.l4t, self.board.soc, self.python.path, self.python.minor, self.image and self.image.path)
        torch = self.locked.torch and (self.locked.torch, self.inherited, self.gpu)
        return f"pythons/{fingerprint(files, self.locked.packages, place, torch)}"

    @property
    def label(self) -> str:
        return f"venv {self.name}"

    @property
    def interpreter(self) -> str:
        return f"{self.folder}/bin/python"

    @property
    def inherited(self) -> Mapping[str, Any] | None:
        return self.python.torch if self.locked.torch and self.torch.inherited else None

    @property
    def uses_gpu(self) -> bool:
        return bool(self.locked.torch) and self.gpu and self.torch.has_cuda

    def prerequisites(self) -> list[Resource]:
        if self.image:
            return [BUILDER, self.user]
        packages = ["ca-certificates", *(self.torch.packages if self.locked.torch else ())]
        packages += ["python3-distutils"] if self.python.release < (3, 10) else []
        if any(not file.path.endswith(".whl") for file in self.locked.pin.files):
            packages += ["build-essential", "python3-dev"]
        toolkit = [cuda_toolkit(self.board)] if self.locked.torch and self.torch.needs_toolkit else []
        return [BUILDER, self.user, Packages(tuple(packages)), *toolkit]

    def absence(self) -> str:
        torch = f", torch {self.locked.packages['torch']}" if "torch" in self.locked.packages else ""
        torch = f", the board's torch {self.torch.inherited['torch']}" if self.inherited else torch
        return f"is missing for L4T {self.board.l4t} (packages: {len(self.locked.packages)}{torch})"

    def queries(self, verify: bool) -> list[Call]:
        return [*super().queries(verify), ("venv_state.installed", {"path": self.path})]

    def compare(self, found: list[Any]) -> list[Change]:
        reasons = list(self._changed_packages(found[1])) if found[0] else []
        if any(problem["file"] == "bin/python" for problem in found[0] or ()):
            reasons.insert(0, "its interpreter is missing or was replaced")
        return [Change("~", self.label, in_brief(reasons))] if reasons else super().compare(found)

    def disk_needed(self, found: list[Any]) -> int:
        return DISK_FOR_EACH_BYTE * self.locked.size if found[0] is None else 0

    def downloads(self, device: Device, found: list[Any]) -> Sequence[Blob]:
        return self.locked.blobs() if found[0] is None else []

    def create(self, device: Device) -> None:
        uv, files = Tool("uv", self.board.python).provide(device), fetch_wheels(device, self.label, self.locked)
        if self.image:
            self.image.admit(device, self.user, self.env)
        inherited = self.inherited
        advice = (
            "Set torch: install to use jetfleet's instead." if inherited else "Check torch, or run jetfleet doctor."
        )
        device.job(
            "venv",
            self.label,
            "venvs.make",
            yielding=True,
            path=self.path,
            user=BUILDER.name,
            uv=uv,
            python={
                "path": self.python.path,
                "image": self.image and self.image.tag,
                "site": self.image and inherited and inherited["site"],
            },
            files=files,
            packages=self.locked.packages,
            proof={
                "user": self.user.name,
                "env": self.env,
                "device": "cuda" if self.uses_gpu else "cpu",
                "torch": self.locked.torch,
                "advice": advice,
                "code": self.check,
            },
        )

    def _changed_packages(self, installed: dict[str, str]) -> Iterator[str]:
        wanted = self.locked.packages
        for name in sorted(wanted | installed, key=lambda name: (name not in ("torch", "numpy"), name)):
            if name not in installed:
                yield f"{name} was removed"
            elif name not in wanted:
                hides = ", and hides the board's" if name in self.locked.torch else ""
                yield f"{name} {installed[name]} was installed by hand{hides}"
            elif installed[name] != wanted[name]:
                yield f"{name} is {installed[name]}; wanted {wanted[name]}"


@dataclass(frozen=True)
class VenvNames(Resource):
    """/opt/jetfleet/venvs/NAME leads to the venv of that name."""

    paths: Mapping[str, str]
    removed: tuple[str, ...] = ()
    stage = Stage.NAMES
    identity = "venvs"

    @classmethod
    def combine(cls, alike: Sequence["VenvNames"]) -> "VenvNames":
        return cls({name: path for names in alike for name, path in names.paths.items()}, alike[0].removed)

    def queries(self, verify: bool) -> list[Call]:
        return [("venv_state.links", {})]

    def compare(self, found: list[Any]) -> list[Change]:
        changes = [Change("-", f"venv {n}", "is removed") for n in found[0] if n in self.removed]
        for name, path in self.paths.items():
            if found[0].get(name) != path:
                reason = "leads to another venv" if name in found[0] else "is missing"
                changes.append(Change("~" if name in found[0] else "+", f"link {layout.stored('venvs', name)}", reason))
        return changes

    def surveyed(self, device: Device, found: list[Any]) -> None:
        unnamed = [name for name in found[0] if name not in (*self.paths, *self.removed)]
        device.outcome.leave(f"venv {name}. To remove it, set venvs.{name} to null." for name in unnamed)

    def apply(self, device: Device, found: list[Any]) -> None:
        device.session.call("venv_state.link", wanted=self.paths, unwanted=self.removed)


def fetch_wheels(device: Device, label: str, locked: Locked) -> dict[str, str]:
    blobs = locked.blobs()
    hashes = [blob.sha256 for blob in blobs]
    if len(device.session.call("blobs.lacking", hashes=hashes)) < len(hashes):
        device.job("verify", label, "blobs.recheck", hashes=hashes)
    device.fetch(label, *blobs)
    return {blob.name: blob.sha256 for blob in blobs}
