"""Container images. Each has a tag that no registry can serve, and a store folder that records its id."""

import io
import json
import os
import subprocess
import tarfile
from functools import partial
from typing import Callable, Dict, List, Optional

from . import blobs, docker, fs, layout, process, store, venvs
from .docker import DOCKER
from .errors import Failure
from .fs import Json, Progress
from .workshop import Workshop, folder_of

BAKING = "jetfleet.baking"
# Mods name vLLM's files by where they are in the images that mods are written for.
LINK_USUAL_SITE = """
import importlib.util, os
usual, vllm = "/usr/local/lib/python3.12/dist-packages", importlib.util.find_spec("vllm")
if vllm and not os.path.exists(usual):
    os.makedirs(os.path.dirname(usual), exist_ok=True)
    os.symlink(os.path.dirname(vllm.submodule_search_locations[0]), usual)
"""


def tag_of(path: str) -> str:
    return "jetfleet.invalid/image:" + os.path.basename(path)


def id_of(name: str) -> Optional[str]:
    """None if there is no such image."""
    code, output = process.attempt([DOCKER, "image", "inspect", "--format={{.Id}}", "--", name], seconds=60)
    return None if code else output.split()[-1]


def on_board(name: str) -> Json:
    running = docker.is_running()
    return {"installed": os.path.exists(DOCKER), "running": running, "id": running and id_of(name)}


def python(path: str) -> Optional[Json]:
    found: Optional[Json] = fs.read_json(layout.stored(path, "python.json"))
    return found


def pull(path: str, name: str, layers: Dict[str, int], progress: Progress) -> None:
    was_there, done = id_of(name), set()
    lines: List[str] = []
    with subprocess.Popen(
        [DOCKER, "pull", "--", name], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=process.environment()
    ) as child:
        for raw in child.stdout or ():
            lines.append(raw.decode(errors="replace").strip())
            if lines[-1].endswith((": Pull complete", ": Already exists")):
                done.add(lines[-1].partition(":")[0])
            progress("pulling", sum(size for key, size in layers.items() if key[:12] in done), sum(layers.values()))
    if child.returncode:
        raise Failure(f"docker pull failed:\n{process.tail(lines, 3)}\nWith no internet, set delivery: workstation.")
    process.run(DOCKER, "tag", name, tag_of(path))
    if not was_there:
        process.attempt([DOCKER, "rmi", name])  # only the name: prune has to free the image with our tag
    _record(path, progress)


def load(path: str, hashes: List[str], progress: Progress) -> None:
    """From the downloads: one archive as `docker save` writes it, or an image's configuration and then its layers."""
    progress("loading", 0, 0)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    whole = ["--input", blobs.path_of(hashes[0])] if len(hashes) == 1 else []
    with subprocess.Popen([DOCKER, "load", "--quiet", *whole], **streams) as child:  # type: ignore[call-overload]
        try:
            if not whole:
                with tarfile.open(fileobj=child.stdin, mode="w|") as archive:
                    _fill(archive, hashes)
        except BrokenPipeError:
            pass  # it says why
        output = child.communicate()[0].decode(errors="replace")
    if child.returncode:
        raise Failure(f"docker load failed:\n{process.tail(output.splitlines())}")
    for sha256 in hashes:
        fs.remove(blobs.path_of(sha256))
    adopt(path, output.split()[-1], progress)


def adopt(path: str, name: str, progress: Progress) -> None:
    process.run(DOCKER, "tag", name, tag_of(path))
    _record(path, progress)


def bake(path: str, user: str, base: str, additions: Optional[Json], mods: List[Json], progress: Progress) -> None:
    """Each step becomes a layer."""
    fs.remove(folder_of(path))
    shop, image = Workshop(path, user, progress), tag_of(base)
    steps = []
    if additions:
        install = [additions["uv"], "pip", "install", "--python", additions["python"], "--break-system-packages"]
        install += venvs.installing(venvs.shelve(shop.folder, additions["files"]), additions["packages"])
        steps.append(("adding packages", [*install, "--compile-bytecode", *venvs.UV_OPTIONS]))
    if mods:
        steps.append(("preparing for mods", ["python3", "-c", LINK_USUAL_SITE]))
    for mod in mods:
        script = 'export WORKSPACE_DIR="$PWD"; mkdir -p "$2"; cp -a "$1/." "$2"; cd "$2"; chmod +x run.sh; ./run.sh'
        steps.append((f"applying {mod['name']}", ["bash", "-ec", script, "-", mod["folder"], mod["place"]]))
    for step, words in steps:
        progress(step, 0, 0)
        try:
            image = _with_layer(image, words, partial(shop.run, as_root=True))
        except Failure as failure:
            advice = "\nA mod has no network. Put what it would download in its folder." if mods else ""
            raise Failure(f"{step}: {failure}{advice}") from None
    fs.remove(shop.folder)
    adopt(path, image, progress)


def admit(path: str, user: str, env: Dict[str, str], progress: Progress) -> None:
    """Has the image's Python start for a service. Many Jetson images keep it under /root, which only root may enter."""
    tag, interpreter = tag_of(path), (python(path) or {})["path"]

    def trouble(image: str) -> Optional[str]:
        code, output = process.attempt(docker.command(image, user, [interpreter, "-c", ""], env=env), env, seconds=300)
        return process.tail(output.splitlines(), 4) or f"  exit code {code}" if code else None

    if not trouble(tag):
        return
    progress(f"opening it to {user}", 0, 0)
    opened = _with_layer(tag, ["chmod", "o+x", "/root"], lambda command: process.run(*command))
    still = trouble(opened)
    if still:
        process.attempt([DOCKER, "rmi", "--no-prune", opened])
        raise Failure(f"Its Python does not start for {user}, with the service's env:\n{still}\nCheck image and env.")
    adopt(path, opened, progress)


def remove(path: str) -> None:
    if id_of(tag_of(path)):
        process.run(DOCKER, "rmi", tag_of(path))


def _with_layer(image: str, words: List[str], run: Callable[[List[str]], object]) -> str:
    """Runs `words` as root. It has no network, so that the same inputs make the same image."""
    process.attempt([DOCKER, "rm", "--force", BAKING])
    start = [DOCKER, "run", "--name", BAKING, "--network=none", "--user=0", f"--volume={layout.ROOT}:{layout.ROOT}:ro"]
    try:
        run([*start, "--entrypoint=" + words[0], image, *words[1:]])
        return process.run(DOCKER, "commit", BAKING).split()[-1]
    finally:
        process.attempt([DOCKER, "rm", "--force", BAKING])


def _fill(archive: tarfile.TarFile, hashes: List[str]) -> None:
    manifest = json.dumps([{"Config": hashes[0], "RepoTags": [], "Layers": hashes[1:]}]).encode()
    member = tarfile.TarInfo("manifest.json")
    member.size = len(manifest)
    archive.addfile(member, io.BytesIO(manifest))
    for sha256 in set(hashes):
        archive.add(blobs.path_of(sha256), sha256)


def _record(path: str, progress: Progress) -> None:
    progress("running it", 0, 0)
    tag = tag_of(path)
    look = ["--entrypoint=python3", tag, "-c", process.source_of("interpreter")]
    code, output = process.attempt([DOCKER, "run", "--rm", *docker.WITH_GPU, *look], seconds=300)
    if code:
        process.attempt([DOCKER, "rmi", tag])
        raise Failure(f"The image cannot run python3 on this board:\n{process.tail(output.splitlines(), 4)}")
    fs.write_text(store.staging(path) + "/python.json", output.splitlines()[-1])
    store.publish(path, image=id_of(tag))
