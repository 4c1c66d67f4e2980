from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jetfleet.files.helper.store import is_lost
from jetfleet.jetson.platform import Platform
from jetfleet.jetson.tables import FAULTY_NVCC, FIRST_L4T_WITH_NEW_CMAKE
from jetfleet.operations.device import Device
from jetfleet.operations.resources import trees
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.packages import Packages, cuda_toolkit
from jetfleet.operations.resources.stored import StoredFolder, require_local_file
from jetfleet.operations.resources.tools import Tool
from jetfleet.operations.resources.user import BUILDER
from jetfleet.pins.origins import Blob, Checkout
from jetfleet.text import fingerprint

GB = 1 << 30
DISK_RESERVE = 2 * GB


class Edit(NamedTuple):
    """Made where the source has that file and text. With no `old`, `new` is appended."""

    file: str
    old: str
    new: str


@dataclass(frozen=True)
class CMakeBuild(StoredFolder):
    name: str
    source: Blob | Checkout
    subdir: str
    flags: tuple[str, ...]
    target: str
    outputs: tuple[str, ...]
    """Patterns in the build folder. What they match is kept, side by side."""
    board: Platform
    cuda: bool
    memory_per_job: int = 2 * GB
    edits: tuple[Edit, ...] = ()
    """Without which it would not build. As they change no build that did, they are no part of its name."""
    stage = Stage.BUILDS

    @property
    def path(self) -> str:
        board = self.board
        toolchain = (board.soc, board.l4t, board.machine, board.distribution, self.cuda and self._compiler)
        return (
            f"builds/{self.name}-{fingerprint(toolchain, self.source.identity, self.subdir, self.flags, self.target)}"
        )

    @property
    def label(self) -> str:
        return f"build {self.name}"

    @property
    def uses_gpu(self) -> bool:
        return self.cuda

    @property
    def _compiler(self) -> str:
        """Where some compilers of a release are faulty, what they built must not pass for the others' work."""
        toolkit = self.board.toolkit
        has_faulty = any(nvcc.startswith(f"{toolkit.version}.") for nvcc in FAULTY_NVCC)
        return toolkit.nvcc if has_faulty and toolkit.installed else toolkit.version

    @property
    def _has_cmake(self) -> bool:
        return self.board.l4t_major >= FIRST_L4T_WITH_NEW_CMAKE

    def prerequisites(self) -> list[Resource]:
        tools = Packages(("build-essential", "ninja-build", *(["cmake"] if self._has_cmake else [])))
        return [tools, *trees.to_fetch(self.source), *([cuda_toolkit(self.board)] if self.cuda else [])]

    def absence(self) -> str:
        backend = f"CUDA {self._compiler}, sm_{self.board.cuda_arch}" if self.cuda else "the CPU"
        is_exact = self.cuda and self._compiler != self.board.toolkit.version
        return f"is missing (for {backend}{f'; nvcc up to {FAULTY_NVCC[-1]} is known to miscompile' * is_exact})"

    def queries(self, verify: bool) -> list[Call]:
        return [*super().queries(verify), ("workshop.started", {"path": self.path})]

    def disk_needed(self, found: list[Any]) -> int:
        return DISK_RESERVE if found[0] is None and not found[1] else 0

    def downloads(self, device: Device, found: list[Any]) -> Sequence[Blob | Checkout]:
        return (
            [self.source] if found[0] is None and not found[1] and device.run.builds.falls_to(device, self.path) else []
        )

    def surveyed(self, device: Device, found: list[Any]) -> None:
        device.run.builds.note(self.path, device.host, sound=found[0] == [], started=found[1] and is_lost(found[0]))
        if isinstance(self.source, Blob) and is_lost(found[0]):
            require_local_file(self.source)
            trees.note_left_out(device, self.source)

    def create(self, device: Device) -> None:
        device.run.builds.provide(device, self.path, self.label, lambda: self._compile(device))

    def _compile(self, device: Device) -> None:
        job = f"build-{self.path.rpartition('-')[2]}"
        # Two compiles at once would exhaust the memory. The other one's work stays on the disk.
        device.stop_jobs("build-", but=job)
        cmake = "/usr/bin/cmake" if self._has_cmake else Tool("cmake", self.board.python).provide(device)
        device.job(
            job,
            self.label,
            "build.make",
            yielding=True,
            path=self.path,
            user=BUILDER.name,
            origin={**trees.deliver(device, self.source, self.label), "subdir": self.subdir},
            cmake=cmake,
            edits=self.edits,
            flags=self.flags,
            target=self.target,
            outputs=self.outputs,
            memory_per_job=self.memory_per_job if self.cuda else GB,
        )
