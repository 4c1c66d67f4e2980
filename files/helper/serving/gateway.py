"""jetfleet's own nginx. It shares nothing but the program with one that the board's owner runs."""

import grp
import os
import re
import socket
import time
from typing import Dict, Iterator, List, Optional, Sequence, Set

from ..core import fs, process, systemd, units
from ..core.errors import Failure
from ..core.typed import TypedDict, unwatched
from ..host import ports, users
from . import admission, certificate, detours, nginx, releases, timeline
from .endpoint_formats import Admission, Catalog
from .formats import Listener, ReleaseRecord
from .nginx import FOLDER, USER

UNIT = "jetfleet.gateway.service"
UNIT_FILE = os.path.join(units.FOLDER, UNIT)

BACKENDS = "backends.conf"
OUR_FILES = re.compile(r"nginx\.conf|backends\.conf|services\.json|.+-[0-9a-f]{12}\.(pem|json)")


class FoundGateway(TypedDict):
    exists: bool
    """One that is there only for the link does not count."""
    troubles: List[str]
    holders: List[Optional[ports.PortHolder]]
    """Of the ports that were asked about."""


def observe(listens: List[int]) -> FoundGateway:
    listeners = timeline.listeners()
    return {
        "exists": _exists() and bool(listeners or not admission.stored()),
        "troubles": troubles(),
        "holders": [ports.holder(port) for port in listens],
    }


def troubles() -> List[str]:
    listeners = timeline.listeners()
    return list(_troubles(listeners)) if is_needed(listeners) else []


def catalog() -> Catalog:
    admitted = admission.stored()
    return _catalog(admitted, timeline.listeners(), ()) if admitted else {}


def certificates() -> List[str]:
    return certificate.public(timeline.listeners().values())


def apply(listeners: Dict[str, Listener], candidates: Sequence[ReleaseRecord] = ()) -> None:
    """Does nothing where nothing differs. `candidates` are the releases that are about to be promoted."""
    if not is_needed(listeners):
        return _remove() if _exists() else None
    _prepare(listeners)
    before, files = fs.read_text(FOLDER + "/nginx.conf") or "", _files(listeners, candidates)
    has_changed, version = _write(files), nginx.version_of(files["nginx.conf"])
    is_new = fs.read_text(UNIT_FILE) != nginx.UNIT or bool(units.overrides(UNIT))
    if units.install(UNIT, nginx.UNIT):
        systemd.reload()
    if is_new or not configuration_in_use() or _moves_address(before, files["nginx.conf"]):
        process.attempt(["systemctl", "restart", UNIT])
    elif has_changed or configuration_in_use() != version:
        reload()
    deadline = time.monotonic() + 10
    while configuration_in_use() != version:
        if time.monotonic() > deadline:
            journal = process.attempt(["journalctl", "--quiet", "--output=cat", "--lines=4", "--unit", UNIT])[1]
            raise Failure(f"gateway: nginx does not take its configuration:\n{process.tail(journal.splitlines())}")
        time.sleep(0.05)


def write_files(listeners: Dict[str, Listener]) -> None:
    """Puts the files in place for the proven releases, and never starts or waits for nginx, so a boot can call it."""
    if is_needed(listeners):
        _prepare(listeners)
        _write(_files(listeners, ()))
        units.install(UNIT, nginx.UNIT)
    elif _exists():
        _remove()


def _prepare(listeners: Dict[str, Listener]) -> None:
    if not users.observe(USER):
        users.ensure(unwatched, USER, [])
    certificate.ensure(_names(listeners))
    if admission.stored():
        certificate.ensure_identity(certificate.OF_LINK)


def is_needed(listeners: Dict[str, Listener]) -> bool:
    """A link stays open with no service, or an endpoint would take the board for one that is off."""
    return bool(listeners or admission.stored())


def reload() -> None:
    """Returns when only the new configuration takes requests, or nginx has plainly refused it."""
    before, deadline = _workers(), time.monotonic() + 10
    process.attempt(["systemctl", "reload", UNIT])
    while before & _workers() and time.monotonic() < deadline:
        time.sleep(0.03)


def _workers() -> Set[str]:
    """Those that take new connections."""
    return set(process.attempt(["pgrep", "-u", USER, "-f", "^nginx: worker process *$"])[1].split())


def is_down_for(service: str) -> bool:
    return service in timeline.listeners() and not configuration_in_use()


def pause_for(candidates: List[ReleaseRecord]) -> None:
    """If a candidate takes the port of an exposed service, that service's key would open it."""
    listeners = timeline.listeners()
    owners = {releases.Service(name).port(): name for name in listeners}
    admitted = admission.stored()
    listens = [listener["listen"] for listener in listeners.values()] + (admitted["listens"] if admitted else [])
    owners.update({int(listen.rpartition(":")[2]): UNIT for listen in listens})
    if any(each["port"] and owners.get(each["port"], each["service"]) != each["service"] for each in candidates):
        systemd.stop(UNIT)


def _exists() -> bool:
    return os.path.lexists(UNIT_FILE) or os.path.lexists(FOLDER + "/nginx.conf")


def _troubles(listeners: Dict[str, Listener]) -> Iterator[str]:
    wanted, serving = _files(listeners, ()), configuration_in_use()
    found = {name: fs.describe(os.path.join(FOLDER, name)) for name in wanted}
    if {name: file and file["text"] for name, file in found.items()} != wanted:
        yield "its files differ from what was deployed"
    elif serving and serving != nginx.version_of(wanted["nginx.conf"]):
        yield "runs with another configuration"
    if any(file and (file["mode"] != 0o640 or not file["ours"]) for file in found.values()):
        yield "its configuration has the wrong owner or mode"
    if fs.read_text(UNIT_FILE) != nginx.UNIT or units.overrides(UNIT):
        yield "its unit was changed on the device"
    if not units.is_enabled(UNIT):
        yield "is not enabled at boot"
    if detours.exist():
        yield "is in the middle of a switch"
    if not serving:
        yield "is not running"


def _remove() -> None:
    systemd.stop(UNIT)
    units.remove(UNIT)
    _write({})
    if os.path.isdir(FOLDER) and not os.listdir(FOLDER):
        os.rmdir(FOLDER)
    users.remove(USER)
    systemd.reload()


def _names(listeners: Dict[str, Listener]) -> Set[str]:
    return {name for listener in listeners.values() for name in listener["names"]}


def _files(listeners: Dict[str, Listener], candidates: Sequence[ReleaseRecord]) -> Dict[str, str]:
    link, admitted = None, admission.stored()
    if admitted:
        offered = _catalog(admitted, listeners, candidates)
        link = nginx.Link(admitted, certificate.identity(certificate.OF_LINK), offered)
    return {
        **nginx.files(listeners, certificate.pem(_names(listeners)), link, nginx.tokens_in_use()),
        BACKENDS: _backends(sorted(listeners), {each["service"]: each for each in candidates}),
    }


def _catalog(admitted: Admission, listeners: Dict[str, Listener], candidates: Sequence[ReleaseRecord]) -> Catalog:
    coming = {each["service"]: each for each in candidates}
    found: Catalog = {}
    for name, listener in listeners.items():
        endpoints = admission.tags_for(admitted, name)
        if not endpoints:
            continue
        release = coming.get(name) or releases.Service(name).current()
        found[name] = {
            "models": nginx.models_of(release["api"] if release else None),
            "routes": listener["routes"],
            "max_body": listener["max_body"],
            "is_local": listener["listen"].startswith(("127.", "[::1]")),
            "endpoints": endpoints,
            "former_names": admission.former_names(admitted, name),
        }
    return found


def _moves_address(before: str, after: str) -> bool:
    """A reload binds the new address while it still holds the old, which fails on one port."""
    old, new = (set(re.findall(r"listen (\S+):(\d+)", text)) for text in (before, after))
    return bool({port for _, port in old - new} & {port for _, port in new - old})


def _backends(services: List[str], candidates: Dict[str, ReleaseRecord]) -> str:
    """A key opens only its own service, so the ports are those of the proven releases, not of the inventory."""
    blocks, written = [], fs.read_text(os.path.join(FOLDER, BACKENDS)) or ""
    for service in map(releases.Service, services):
        release = candidates.get(service.name) or service.current()
        # A service whose record is damaged is still where it was.
        kept = re.findall(f"(set .*) # of {service.name}\n", written) if not release and service.is_enabled() else []
        blocks.append(nginx.backend(service.name, kept[0] if kept else nginx.target(release)))
    return "".join(blocks)


def _write(files: Dict[str, str]) -> bool:
    """Says whether any differed."""
    has_changed = False
    # nginx.conf comes last, so that all it names is there whenever the power goes.
    for name in sorted(files, key=lambda name: name == "nginx.conf"):
        path, group = os.path.join(FOLDER, name), grp.getgrnam(USER).gr_gid
        wanted = {"text": files[name], "link": None, "mode": 0o640, "ours": True}
        if fs.describe(path) != wanted or os.stat(path).st_gid != group:
            fs.write_text(path, files[name], 0o640, group)
            has_changed = True
    for name in filter(OUR_FILES.fullmatch, set(fs.names_in(FOLDER)) - set(files)):
        fs.remove(os.path.join(FOLDER, name))
    return has_changed


def configuration_in_use() -> Optional[str]:
    """Its version, or None if nginx does not run."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(3)
            connection.connect(nginx.SOCKET)
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return connection.makefile("rb").read(4096).decode("latin-1").partition("\r\n\r\n")[2]
    except OSError:
        return None
