"""TensorRT Edge-LLM's releases, and the boards that each runs on."""

from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

from jetfleet.jetson.platform import Platform

Generation = Literal["thor 7.0", "thor 7.2", "orin 6.2", "orin 7.2"]
THOR: tuple[Generation, ...] = ("thor 7.0", "thor 7.2")


@dataclass(frozen=True)
class EdgeRelease:
    ref: str
    """Its commit. Where only its tag is known, the lock file gets the commit at first use."""
    boards: tuple[Generation, ...]
    has_new_server: bool = False


# After 0.8.0 no release ships its CuTe DSL kernels for CUDA 12, and 0.10.0's for Orin are incomplete.
RELEASES = {
    "0.7.0": EdgeRelease("bbbab9af852ea84880033fb910bee667240df488", ("thor 7.0",)),
    "0.7.1": EdgeRelease("364769036fc83351d9d0aac4cc064a8e56a83178", ("thor 7.0",)),
    "0.8.0": EdgeRelease("f9cc74623d95d7acf1addab6026b9d410ba81f52", (*THOR, "orin 6.2", "orin 7.2")),
    "0.9.0": EdgeRelease("1ac0f2b99642045125e1c5ac7b109434ba3b36c7", (*THOR, "orin 7.2")),
    "0.9.1": EdgeRelease("7f061f21f0a581ba234a1e233c9315b89d8e47d6", (*THOR, "orin 7.2")),
    "0.10.0": EdgeRelease("71dd1bae032e70771265917ec74d3ff4cad07a10", THOR),
    "0.10.1": EdgeRelease("e8b29522938901f6df19ebeedd4b69bc8edbcd97", (*THOR, "orin 7.2"), True),
    "0.11.0": EdgeRelease("95515c2f87fba8982db5a519f9022277667b3cc9", (*THOR, "orin 7.2"), True),
    "0.11.1": EdgeRelease("v0.11.1", (*THOR, "orin 7.2"), True),
    "0.12.1": EdgeRelease("v0.12.1", (*THOR, "orin 7.2"), True),
}
# The first with a wheel, and the last whose source was read.
WHEEL_VERSION = "0.11.0"
# The wheel picks its native code by exactly these.
WHEEL_BOARDS = (("thor", "38.2"), ("thor", "38.4"), ("thor", "39.2"), ("orin", "39.2"))


def versions_for(board: Platform) -> list[str]:
    """Oldest first."""
    l4t = Version(board.l4t)
    jetpack = "7.2" if l4t.major >= 39 else "7.0" if l4t.major == 38 else "6.2" if l4t >= Version("36.4.3") else ""
    return [version for version, release in RELEASES.items() if f"{board.family} {jetpack}" in release.boards]


def default_version(board: Platform) -> str:
    return [version for version in versions_for(board) if Version(version) <= Version(WHEEL_VERSION)][-1]


def has_wheel(version: str, board: Platform) -> bool:
    return Version(version) >= Version(WHEEL_VERSION) and (board.family, board.l4t.rpartition(".")[0]) in WHEEL_BOARDS


def fuses_wrongly(version: str, board: Platform) -> bool:
    """These releases leave on a fusion with which TensorRT before 10.15 gives garbage on Thor."""
    is_affected = board.family == "thor" and Version(board.tensorrt or "0") < Version("10.15")
    return is_affected and Version("0.8.0") <= Version(version) < Version("0.10.0")
