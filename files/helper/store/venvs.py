"""Virtual environments, made offline from files that are already verified."""

import glob
import os
from typing import Dict, List, Optional, Sequence

from ..core import calls, fs, process
from ..core.errors import Failure
from ..core.typed import Progress, TypedDict
from ..host import docker, torch_proof
from . import blobs, store
from .build_folder import BuildFolder, folder_of

UV_OPTIONS = ["--no-config", "--offline", "--no-cache", "--no-python-downloads", "--color=never"]
PROOF_SECONDS = 600


class Python(TypedDict):
    path: str
    image: Optional[str]
    """The image that it is in."""
    site: Optional[str]
    """A folder of packages to inherit."""


class Proof(TypedDict):
    user: str
    env: Dict[str, str]
    device: str
    torch: Sequence[str]
    advice: str
    code: str


def make(
    progress: Progress,
    path: str,
    user: str,
    uv: str,
    python: Python,
    files: Dict[str, str],
    packages: Dict[str, str],
    proof: Proof,
) -> None:
    fs.remove(folder_of(path))
    work, image = BuildFolder(path, user, progress), python["image"]
    venv, wheels = os.path.join(work.folder, "venv"), shelve(work.folder, files)

    def run(*arguments: str) -> None:
        command = ["env", "TMPDIR=" + work.folder, uv, *arguments, *UV_OPTIONS]
        work.run(docker.command(image, user, command, work.folder) if image else command, as_root=bool(image))

    progress("installing", 0, 0)
    run("venv", "--system-site-packages", "--relocatable", "--python", python["path"], venv)
    if packages:
        run("pip", "install", "--python", venv + "/bin/python", "--compile-bytecode", *installing(wheels, packages))
    folder = store.staging(path)
    os.rename(venv, folder)
    fs.remove(work.folder)
    try:
        _complete(folder, python["site"])
        progress("trying it", 0, 0)
        _prove(folder + "/bin/python", image, proof)
    except Failure:
        fs.remove(folder)
        raise
    store.publish(path, strict=True)


def shelve(folder: str, files: Dict[str, str]) -> str:
    """uv knows a package by its file's name."""
    wheels = os.path.join(folder, "wheels")
    os.makedirs(wheels)
    for name, sha256 in files.items():
        os.symlink(blobs.path_of(sha256), os.path.join(wheels, os.path.basename(name)))
    return wheels


def installing(wheels: str, packages: Dict[str, str]) -> List[str]:
    return ["--no-index", "--no-deps", "--find-links", wheels, *(f"{n}=={v}" for n, v in sorted(packages.items()))]


def _complete(folder: str, inherited: Optional[str]) -> None:
    process.run("chown", "-hR", "0:0", folder)
    (site,) = glob.glob(folder + "/lib/*/site-packages")
    if inherited:
        # An image's torch may be in a venv of its own, which --system-site-packages does not reach.
        fs.write_text(site + "/jetfleet.pth", inherited + "\n")
    # Jetson builds of torch look for cuDSS only beside their own libraries.
    for library in glob.glob(site + "/nvidia/**/libcudss.so.*", recursive=True):
        beside = os.path.join(site, "torch/lib", os.path.basename(library))
        if os.path.isdir(os.path.dirname(beside)) and not os.path.lexists(beside):
            os.symlink(os.path.relpath(library, os.path.dirname(beside)), beside)


def _prove(python: str, image: Optional[str], proof: Proof) -> None:
    user, env = proof["user"], proof["env"]

    def run(*arguments: str) -> Optional[str]:
        command = [python, "-sBc", *arguments]
        if image:
            code, output = process.attempt(docker.command(image, user, command, env=env), env, seconds=PROOF_SECONDS)
        else:
            code, output = process.attempt(command, {**env, "HOME": "/nonexistent"}, user, "/", PROOF_SECONDS)
        return (process.tail(output.splitlines(), 4) or f"  exit code {code}") if code else None

    trouble = run(calls.source_of(torch_proof), proof["device"], "numpy", *proof["torch"]) if proof["torch"] else None
    if trouble:
        raise Failure(f"torch fails a matrix product on {proof['device']}, as {user}:\n{trouble}\n{proof['advice']}")
    trouble = proof["code"] and run(proof["code"])
    if trouble:
        raise Failure(f"`{proof['code']}` fails, as {user}:\n{trouble}")
