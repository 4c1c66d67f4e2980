"""Docker's daemon, and NVIDIA's runtime in it."""

import json
import os
import pwd
import time
from contextlib import suppress
from typing import List, Optional

from . import fs, layout, process, systemd
from .errors import Failure
from .fs import Json, Progress

DOCKER = "/usr/bin/docker"
CONFIG = "/etc/docker/daemon.json"
DATA_ROOT = "/var/lib/docker"
RUNTIME = {"path": "nvidia-container-runtime", "runtimeArgs": []}
# Neither needs the iptables modules that Jetson kernels lack.
WITH_GPU = ["--runtime=nvidia", "--network=host", "--env=NVIDIA_VISIBLE_DEVICES=all"]
EMPTY_IMAGE = "jetfleet.invalid/empty"


def is_running() -> bool:
    """Asked of systemd: a request to the socket would start it."""
    return systemd.show("docker.service")["ActiveState"] == "active"


def observe() -> Json:
    try:
        configured, unreadable = "nvidia" in _config().get("runtimes", {}), None
    except Failure as failure:
        configured, unreadable = False, str(failure)
    info = _info() if is_running() else {}
    return {
        "installed": os.path.exists(DOCKER),
        "unreadable": unreadable,
        "configured": configured,
        "running": bool(info),
        "knows_runtime": "nvidia" in (info.get("Runtimes") or {}),
    }


def data_root() -> str:
    with suppress(Failure):
        return str(_config().get("data-root") or DATA_ROOT)
    return DATA_ROOT


def free_disk() -> int:
    return fs.free_bytes(data_root())


def ensure(progress: Progress) -> None:
    config = _config()
    if "nvidia" not in config.setdefault("runtimes", {}):
        config["runtimes"]["nvidia"] = RUNTIME
        path = os.path.realpath(CONFIG)
        fs.write_text(path, json.dumps(config, indent=4) + "\n", (fs.describe(path) or {}).get("mode", 0o644))
    # A reload takes up new runtimes and leaves every container running.
    if is_running() and not _knows_runtime():
        process.attempt(["systemctl", "reload", "docker.service"])
    if not (is_running() and _knows_runtime(patience=5)):
        progress("starting", 0, 0)
        process.attempt(["systemctl", "reset-failed", "docker.service"])
        if process.attempt(["systemctl", "restart", "docker.service"])[0]:
            journal = systemd.journal(systemd.show("docker.service")["InvocationID"])
            raise Failure(f"Docker does not start. Its journal ends:\n{process.tail(journal, 6)}\nRun jetfleet doctor.")
    progress("running a container", 0, 0)
    _prove()


def command(image: str, user: str, words: List[str], writable: Optional[str] = None) -> List[str]:
    """Runs `words` in the image, as a user of the board, with the store in sight."""
    account = pwd.getpwnam(user)
    identity = [f"--user={account.pw_uid}:{account.pw_gid}", "--env=USER=" + user, f"--env=HOME={writable or '/tmp'}"]
    identity += [f"--group-add={group}" for group in os.getgrouplist(user, account.pw_gid)]
    folders = [f"--volume={layout.ROOT}:{layout.ROOT}:ro"]
    folders += [f"--volume={writable}:{writable}", "--workdir=" + writable] if writable else []
    return [DOCKER, "run", "--rm", *WITH_GPU, *identity, *folders, "--entrypoint=" + words[0], image, *words[1:]]


def _config() -> Json:
    try:
        config = json.loads((fs.read_text(CONFIG) or "").lstrip("\ufeff").strip() or "{}")
        if not isinstance(config, dict) or not isinstance(config.get("runtimes", {}), dict):
            raise ValueError("it has the wrong shape")
    except ValueError as error:
        raise Failure(f"{CONFIG} does not parse ({error}), so it is left alone. Correct it.") from None
    return config


def _info() -> Json:
    code, output = process.attempt([DOCKER, "info", "--format={{json .}}"], seconds=30)
    lines = [line for line in output.splitlines() if line.startswith("{")]
    return dict(json.loads(lines[0])) if lines and not code else {}


def _knows_runtime(patience: float = 0) -> bool:
    deadline = time.monotonic() + patience
    while "nvidia" not in (_info().get("Runtimes") or {}):
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.1)
    return True


def _prove() -> None:
    """A daemon can look well and still fail every `docker run`. An empty image borrows the board's own `true`."""
    empty = layout.volatile("empty.tar")
    fs.write_text(empty, "\0" * 1024)
    process.run(DOCKER, "import", empty, EMPTY_IMAGE)
    borrowed = [f"--volume={folder}:{folder}:ro" for folder in ("/bin", "/lib", "/lib64") if os.path.isdir(folder)]
    code, output = process.attempt([DOCKER, "run", "--rm", *WITH_GPU[:2], *borrowed, EMPTY_IMAGE, "/bin/true"])
    process.attempt([DOCKER, "rmi", EMPTY_IMAGE])
    if code:
        raise Failure(f"Docker cannot run a container with the nvidia runtime:\n{process.tail(output.splitlines())}")
