"""Python environments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from jetfleet.engine.connection import Job
from jetfleet.engine.device import Device
from jetfleet.engine.report import Change
from jetfleet.engine.resource import Demands, Phase, Resource
from jetfleet.engine.verdict import Level, Verdict
from jetfleet.files.helper.host import gpu
from jetfleet.files.helper.host.facts import TorchFacts
from jetfleet.files.helper.store import blobs, venv_state, venvs
from jetfleet.jetson.interpreter import Interpreter
from jetfleet.jetson.platform import Platform
from jetfleet.jetson.torch import TorchBuild
from jetfleet.link.wire import Query, query
from jetfleet.operations.resources.host.packages import Packages, cuda_toolkit
from jetfleet.operations.resources.host.user import BUILDER, User
from jetfleet.operations.resources.store.folder import FoundFolder, StoredFolder, in_brief
from jetfleet.operations.resources.store.image import Image
from jetfleet.operations.resources.store.tool import Tool
from jetfleet.pins.python import Locked
from jetfleet.text import fingerprint

# A wheel stays in the downloads, and unpacks to two or three times its size.
DISK_FOR_EACH_BYTE = 4


@dataclass(frozen=True)
class Venv(StoredFolder[dict[str, str]]):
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
    phase = Phase.BUILD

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
    def inherited(self) -> TorchFacts | None:
        return self.python.torch if self.locked.torch and self.torch.inherited else None

    @property
    def uses_gpu(self) -> bool:
        return bool(self.locked.torch) and self.gpu and self.torch.has_cuda

    def prerequisites(self) -> list[Resource]:
        if self.image:
            return [BUILDER, self.user, self.image]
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

    def observe_extra(self) -> Query[dict[str, str]]:
        """The versions of the packages that it holds."""
        return query(venv_state.installed, self.path)

    def compare(self, found: FoundFolder[dict[str, str]]) -> list[Change]:
        reasons = list(self._changed_packages(found.extra)) if found.problems else []
        if any(problem["file"] == "bin/python" for problem in found.problems or ()):
            reasons.insert(0, "its interpreter is missing or was replaced")
        return [Change("~", self.label, in_brief(reasons))] if reasons else super().compare(found)

    def demands(self, found: FoundFolder[dict[str, str]]) -> Demands:
        if not found.is_missing:
            return Demands(gpu=self.uses_gpu)
        disk = DISK_FOR_EACH_BYTE * self.locked.size
        return Demands(disk, self.locked.blobs(), gpu=self.uses_gpu, checks=[self._check_inherited_torch])

    def create(self, device: Device) -> None:
        uv, files = Tool("uv", self.board.python).provide(device), fetch_wheels(device, self.label, self.locked)
        image, inherited = self.image, self.inherited
        if image:
            image.admit(device, self.user, self.env)
        site = inherited["site"] if image and inherited else None
        python = venvs.Python(path=self.python.path, image=image.tag if image else None, site=site)
        proof = venvs.Proof(
            user=self.user.name,
            env=dict(self.env),
            device="cuda" if self.uses_gpu else "cpu",
            torch=self.locked.torch,
            advice="Set torch: install to use jetfleet's instead."
            if inherited
            else "Check torch, or run jetfleet doctor.",
            code=self.check,
        )
        job = Job("venv", self.label, yielding=True)
        device.job(job, venvs.make, self.path, BUILDER.name, uv, python, files, self.locked.packages, proof)

    def _check_inherited_torch(self, device: Device) -> Iterator[Verdict]:
        if self.uses_gpu and self.inherited and not self.image:
            # It runs as nobody, an account that other programs share.
            public = {name: value for name, value in self.env.items() if value not in device.secrets}
            yield torch_runs(device, self.python.path, self.inherited, "fail", public)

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


def fetch_wheels(device: Device, label: str, locked: Locked) -> dict[str, str]:
    wheels = locked.blobs()
    hashes = [wheel.sha256 for wheel in wheels]
    if len(device.call(blobs.lacking, hashes)) < len(hashes):
        device.job(Job("verify", label), blobs.recheck, hashes)
    device.fetch(label, *wheels)
    return {wheel.name: wheel.sha256 for wheel in wheels}


def torch_runs(device: Device, python: str, torch: TorchFacts, level: Level, env: dict[str, str]) -> Verdict:
    version = torch["versions"]["torch"]
    if trouble := device.call(gpu.torch, python, env):
        fix = "Set torch: install, so that venvs get the build for this GPU."
        return Verdict("torch", level, f"The board's torch {version} fails on the GPU: {trouble}", fix)
    return Verdict("torch", "ok", f"The board's torch {version} runs on the GPU.")
