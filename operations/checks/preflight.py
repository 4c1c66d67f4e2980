"""The checks that a deploy makes before its first change."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from jetfleet.errors import HostError, Unreachable
from jetfleet.files.helper import layout
from jetfleet.files.helper.fs import human_size
from jetfleet.files.helper.health import PORTS
from jetfleet.jetson.platform import Platform
from jetfleet.operations.checks import free_memory
from jetfleet.operations.checks.verdict import Level, Verdict
from jetfleet.operations.device import Device
from jetfleet.operations.resources.base import Finding
from jetfleet.operations.resources.packages import TENSORRT, Packages
from jetfleet.operations.resources.service_set import ServiceSet
from jetfleet.operations.resources.venv import Venv
from jetfleet.pins.origins import Blob

DAY = 86400


def before(
    device: Device, board: Platform | None, findings: list[Finding], thorough: bool = False
) -> Iterator[Verdict]:
    """A trap is a failure if one of these findings' changes would run into it. `thorough` looks for the others too."""
    basics = device.session.call("health.basics")
    changing = [finding for finding in findings if finding.changes]
    to_install = [name for f in changing if isinstance(f.resource, Packages) for name in f.found[0]]
    needs_gpu = any(finding.resource.uses_gpu for finding in changing)
    wants_tensorrt = any(isinstance(f.resource, Packages) and TENSORRT in f.resource.names for f in findings)
    addresses = _addresses(device, changing)
    yield clock(basics["time"] - time.time(), bool(to_install) or any(url.startswith("https") for url in addresses))
    yield dpkg(basics["unfinished"], bool(to_install))
    if needs_gpu or thorough:
        yield gpu(device, needs_gpu)
    if board and board.tensorrt and (thorough or (needs_gpu and wants_tensorrt)):
        yield tensorrt(device, board.tensorrt, needs_gpu and wants_tensorrt)
    if to_install:
        yield apt(device, to_install)
    yield from reach(device, addresses, "fail")
    for finding in changing:
        part = finding.resource
        if isinstance(part, Venv) and part.uses_gpu and part.inherited and not part.image and finding.found[0] is None:
            # It runs as nobody, an account that other programs share.
            public = {name: value for name, value in part.env.items() if value not in device.run.secrets}
            yield torch_runs(device, part.python.path, part.inherited, "fail", public)
        if isinstance(part, ServiceSet) and board and device.settings.check_memory:
            yield from free_memory.for_new_releases(device, board, *part.turnover)


def clock(ahead: float, matters: bool) -> Verdict:
    if abs(ahead) < 300:
        return Verdict("clock", "ok", "The clock is right.")
    amount = f"{abs(ahead) / DAY:.0f} days" if abs(ahead) > 2 * DAY else f"{abs(ahead) / 60:.0f} minutes"
    # Certificates are renewed every few months, and apt's lists are dated.
    breaks = ahead < -30 * DAY or ahead > 365 * DAY
    return Verdict(
        "clock",
        "fail" if breaks and matters else "warn",
        f"The clock is {amount} {'ahead of' if ahead > 0 else 'behind'} the workstation's. That can break TLS.",
        "Run `sudo timedatectl set-ntp true`, or set it with `date`. With no RTC battery it resets at each boot.",
    )


def dpkg(unfinished: list[str], matters: bool) -> Verdict:
    if not unfinished:
        return Verdict("dpkg", "ok", "Every package is configured.")
    is_l4t = any(name.startswith("nvidia-l4t-") for name in unfinished)
    return Verdict(
        "dpkg",
        "fail" if is_l4t and matters else "warn",
        f"dpkg has left {', '.join(unfinished[:5])} half-configured"
        + (", and any install would try that again." if is_l4t else "."),
        "Repair it as the carrier board's maker says, then set system.hold_l4t."
        if is_l4t
        else "Run `sudo dpkg --configure -a`.",
    )


def gpu(device: Device, matters: bool) -> Verdict:
    if not (trouble := device.session.call("gpu.cuda")):
        return Verdict("gpu", "ok", "CUDA starts for an unprivileged member of video and render.")
    return Verdict(
        "gpu",
        "fail" if matters else "warn",
        f"CUDA does not start for an unprivileged member of video and render: {trouble}.",
        "If it starts for root, check the udev rules of /dev/nvmap, /dev/nvidia* and /dev/dri. "
        "If not, read `dmesg` for missing GPU firmware, and power the board off and on.",
    )


def tensorrt(device: Device, version: str, matters: bool) -> Verdict:
    if not (trouble := device.session.call("gpu.tensorrt")):
        return Verdict("tensorrt", "ok", f"TensorRT is {version}.")
    fix = (
        "Install the package that has that file, at this L4T's version. nvidia-l4t-dla-compiler has libnvdla_compiler."
    )
    return Verdict("tensorrt", "fail" if matters else "warn", f"TensorRT {version} does not load: {trouble}.", fix)


def apt(device: Device, names: list[str]) -> Verdict:
    installs, asked = device.run.installs, (device.name, *names)
    try:
        if asked not in installs:
            installs[asked] = device.session.call("apt_rehearsal.install", names=names)
    except Unreachable:
        raise
    except HostError as refusal:
        return Verdict.of_error("apt", refusal)
    disk = device.session.call("apt_rehearsal.root_disk", store=layout.ROOT)
    beside = device.outcome.disk_needed if disk["has_store"] else 0
    if installs[asked] + beside <= disk["free"]:
        return Verdict("apt", "ok", f"apt can install {', '.join(names)}.")
    wanted = f"{human_size(installs[asked])} for {', '.join(names)}"
    wanted += f", and {human_size(beside)} under {layout.ROOT}" if beside else ""
    fix = f"Free some of it, or mount another disk at {layout.ROOT}." if beside else "Free some of it."
    return Verdict("disk", "fail", f"The root disk has {human_size(disk['free'])} free; wanted {wanted}.", fix)


def reach(device: Device, urls: Iterable[str], level: Level) -> Iterator[Verdict]:
    servers = sorted({f"{parts.scheme}://{parts.netloc}" for parts in map(urlsplit, urls) if parts.scheme in PORTS})
    failures = device.session.call("health.unreachable", urls=servers) if servers else {}
    for server, why in failures.items():
        fix = "Point mirrors at one that it can reach, or set delivery: workstation."
        yield Verdict("mirrors", level, f"The board cannot reach {server}: {why}.", fix)
    if servers and not failures:
        yield Verdict("mirrors", "ok", f"The board reaches {', '.join(servers)}.")


def torch_runs(device: Device, python: str, torch: Any, level: Level, env: Mapping[str, str]) -> Verdict:
    version = torch["versions"]["torch"]
    if trouble := device.session.call("gpu.torch", python=python, env=env):
        fix = "Set torch: install, so that venvs get the build for this GPU."
        return Verdict("torch", level, f"The board's torch {version} fails on the GPU: {trouble}", fix)
    return Verdict("torch", "ok", f"The board's torch {version} runs on the GPU.")


def _addresses(device: Device, changing: list[Finding]) -> set[str]:
    """Those that the board itself will download from."""
    if device.settings.delivery != "device":
        return set()
    origins = [origin for f in changing for origin in f.resource.downloads(device, f.found) if origin.url]
    origins = [origin for origin in origins if not (isinstance(origin, Blob) and origin.is_private)]
    hashes = [origin.sha256 for origin in origins if isinstance(origin, Blob)]
    lacking = set(device.session.call("blobs.lacking", hashes=hashes)) if hashes else set()
    return {str(origin.url) for origin in origins if not isinstance(origin, Blob) or origin.sha256 in lacking}
