"""The endpoint's HAProxy, which shares nothing but the program with any other, and the record that it runs by."""

import csv
import fcntl
import grp
import os
import re
import socket
import time
from contextlib import contextmanager, suppress
from typing import Any, Dict, Iterable, Iterator, List, Optional

from ..core import fs, process, systemd, units
from ..core.errors import Failure
from . import certificate, haproxy
from .endpoint_formats import EndpointRecord, Member
from .haproxy import FOLDER, LARGE, MAIN, UNCHECKED, USER, Servers

RECORD = FOLDER + "/endpoint.state"
OUR_FILES = re.compile(r"endpoint(\.large)?\.cfg|[0-9a-f]{12}\.(pem|json)")


@contextmanager
def exclusively() -> Iterator[None]:
    """The follower, upkeep and runs take turns. The lock is on the folder, so that a look writes nothing."""
    if not os.path.isdir(FOLDER):
        yield
        return
    descriptor = os.open(FOLDER, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def stored() -> Optional[EndpointRecord]:
    record = fs.read_json(RECORD)
    return _upgraded(record) if record else None


def _upgraded(record: Any) -> EndpointRecord:
    """Before boards had links, the record listed each service's public port."""
    if "boards" in record:
        return {"listener": record["listener"], "boards": record["boards"], "unlinked": record["unlinked"]}
    unlinked: List[Member] = [
        {
            "host": old["host"],
            "service": old["service"],
            "former_names": [],
            "address": record["addresses"][old["address"]],
            "port": old["port"],
            "trusted": old["trusted"],
            "certified": old["certified"],
            "tokens": old["tokens"],
            "models": old["models"],
            "routes": old["routes"],
            "max_body": old["max_body"],
        }
        for old in record["members"] + record["former"]
        if old["address"] in record["addresses"]
    ]
    return {"listener": record["listener"], "boards": {}, "unlinked": unlinked}


def servers() -> Servers:
    found: Servers = {}
    for row in csv.DictReader(_ask(MAIN, "show stat -1 4 -1").lstrip("# ").splitlines()):
        if row["check_status"] and not row["tracked"]:
            found.setdefault(row["pxname"], {})[row["svname"]] = _state(row)
    return found


def _state(row: Dict[str, str]) -> str:
    if "INI" in row["check_status"]:
        return UNCHECKED
    if row["check_code"] == "404":
        return "away"
    if row["status"].startswith("UP") and "L7OK" in row["check_status"]:
        return "up"
    return row["last_chk"] or row["check_desc"]


def is_running() -> bool:
    return bool(_version_in_use(MAIN))


def load(record: EndpointRecord) -> None:
    """Has HAProxy go by this record. A reload drops no connection."""
    certificate.ensure(set(record["listener"]["names"]))
    certificate.ensure_identity(certificate.OF_ENDPOINT)
    files = _files(record)
    # Each configuration comes last, so that all it names is there whenever the power goes.
    for name in sorted(files, key=lambda name: name.endswith(".cfg")):
        _write(os.path.join(FOLDER, name), files[name])
    for name in (LARGE, MAIN):
        if name + ".cfg" in files:
            _run(name, haproxy.version_of(files[name + ".cfg"]))
        else:
            _stop(name)
    fs.write_json(RECORD, record, 0o600)
    _sweep(files)


def remove() -> None:
    for name in (MAIN, LARGE):
        _stop(name)
    _sweep(())
    fs.remove(RECORD)


def troubles(record: EndpointRecord) -> Iterator[str]:
    wanted = _files(record)
    for name, text in wanted.items():
        if not _has(os.path.join(FOLDER, name), text):
            yield "its files differ from what was deployed"
    for name in (name for name in (MAIN, LARGE) if name + ".cfg" in wanted):
        unit, running = haproxy.unit_of(name), _version_in_use(name)
        if fs.read_text(os.path.join(units.FOLDER, unit)) != _unit(name) or units.overrides(unit):
            yield "its unit was changed on the host"
        if not units.is_enabled(unit):
            yield "is not enabled at boot"
        if running != haproxy.version_of(wanted[name + ".cfg"]):
            yield "runs with another configuration" if running else "is not running"


def _files(record: EndpointRecord) -> Dict[str, str]:
    own = certificate.pem(record["listener"]["names"])
    return haproxy.files(record, own, certificate.identity(certificate.OF_ENDPOINT))


def _has(path: str, text: str) -> bool:
    return fs.describe(path) == {"text": text, "link": None, "mode": 0o640, "ours": True}


def _write(path: str, text: str) -> None:
    group = grp.getgrnam(USER).gr_gid
    if _has(path, text) and os.stat(path).st_gid == group:
        return
    fs.draft(path, text, 0o640, group)
    if path.endswith(".cfg"):
        code, said = process.attempt(["haproxy", "-c", "-f", fs.draft_of(path)])
        if code:
            fs.remove(fs.draft_of(path))
            raise Failure(f"HAProxy does not take its configuration:\n{process.tail(said.splitlines(), 6)}")
    fs.put_in_place(path)


def _unit(name: str) -> str:
    return haproxy.UNIT.format(name=name, folder=FOLDER, user=USER)


def _run(name: str, version: str) -> None:
    unit = haproxy.unit_of(name)
    is_new = fs.read_text(os.path.join(units.FOLDER, unit)) != _unit(name) or bool(units.overrides(unit))
    if units.install(unit, _unit(name)):
        systemd.reload()
    if is_new or not _version_in_use(name):
        process.attempt(["systemctl", "restart", unit])
    elif _version_in_use(name) != version:
        process.attempt(["systemctl", "reload", unit])
    deadline = time.monotonic() + 15
    while _version_in_use(name) != version:
        if time.monotonic() > deadline:
            journal = process.attempt(["journalctl", "--quiet", "--output=cat", "--lines=8", "--unit", unit])[1]
            raise Failure(f"HAProxy does not start:\n{process.tail(journal.splitlines())}")
        time.sleep(0.05)


def _stop(name: str) -> None:
    unit = haproxy.unit_of(name)
    if os.path.lexists(os.path.join(units.FOLDER, unit)) or systemd.invocation(unit):
        systemd.stop(unit)
        units.remove(unit)
        systemd.reload()


def _sweep(kept: Iterable[str]) -> None:
    for name in filter(OUR_FILES.fullmatch, set(fs.names_in(FOLDER)) - set(kept)):
        fs.remove(os.path.join(FOLDER, name))


def _version_in_use(name: str) -> str:
    return "".join(re.findall(r"(?m)^description: (\w+)", _ask(name, "show info")))


def _ask(name: str, command: str) -> str:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(haproxy.socket_of(name))
        connection.sendall(command.encode() + b"\n")
        return connection.makefile("rb").read().decode(errors="replace")
    return ""
