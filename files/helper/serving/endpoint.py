"""The fleet's one address: jetfleet's own HAProxy, which shares nothing but the program with any other."""

import csv
import grp
import os
import re
import socket
import time
from contextlib import suppress
from typing import Dict, Iterable, Iterator, List, Optional

from ..core import fs, lock, process, secrets_seen, systemd, units
from ..core.errors import Failure
from ..core.typed import Progress, TypedDict
from ..host import ports, users
from . import certificate, haproxy
from .endpoint_formats import EndpointRecord
from .haproxy import FOLDER, LARGE, MAIN, USER

RECORD = FOLDER + "/endpoint.state"
OUR_FILES = re.compile(r"endpoint(\.large)?\.cfg|[0-9a-f]{12}\.(pem|json)")
Servers = Dict[str, Dict[str, str]]
"""By backend and server: "up", "away", or why it is down."""


class FoundEndpoint(TypedDict):
    record: Optional[EndpointRecord]
    exists: bool
    troubles: List[str]
    servers: Servers


def stored() -> Optional[EndpointRecord]:
    record: Optional[EndpointRecord] = fs.read_json(RECORD)
    return record


def observe() -> FoundEndpoint:
    record = stored()
    states = servers() if record else {}
    exists = bool(record) or os.path.lexists(os.path.join(units.FOLDER, haproxy.unit_of(MAIN)))
    troubles = sorted(set(_troubles(record, states))) if record else []
    return {"record": record, "exists": exists, "troubles": troubles, "servers": states}


def version() -> Optional[str]:
    """Of the HAProxy that the host has, or that apt would install. None if apt cannot tell yet."""
    if os.path.exists("/usr/sbin/haproxy"):
        found = re.search(r"version (\d+(\.\d+)+)", process.attempt(["/usr/sbin/haproxy", "-v"])[1])
    else:
        found = re.search(r"Candidate: (\d+(\.\d+)+)", process.attempt(["apt-cache", "policy", "haproxy"])[1])
    return found.group(1) if found else None


def holder(port: int) -> Optional[ports.PortHolder]:
    found = ports.holder(port)
    return found if found and found["user"] != USER else None


def servers() -> Servers:
    found: Servers = {}
    for row in csv.DictReader(_ask(MAIN, "show stat -1 4 -1").lstrip("# ").splitlines()):
        if row["check_status"] and not row["tracked"]:
            is_up = row["status"].startswith("UP") and "L7OK" in row["check_status"]
            state = "away" if row["check_code"] == "404" else "up" if is_up else row["last_chk"] or row["check_desc"]
            found.setdefault(row["pxname"], {})[row["svname"]] = state
    return found


def certificates() -> List[str]:
    record = stored()
    return certificate.public([record["listener"]]) if record else []


def apply(progress: Progress, wanted: EndpointRecord) -> None:
    """If HAProxy does not take it, the endpoint goes on as it was."""
    secrets_seen.remember(wanted["listener"]["keys"])
    with lock.switching():
        before = stored()
        try:
            serve(wanted, before)
        except Failure:
            with suppress(Failure):
                serve(before, before) if before else _remove()
            raise
    deadline = time.monotonic() + 3  # until each board has had its first check
    while "INI," in _ask(MAIN, "show stat -1 4 -1") and time.monotonic() < deadline:
        time.sleep(0.05)


def serve(wanted: EndpointRecord, before: Optional[EndpointRecord]) -> None:
    names = {member["address"] for member in wanted["members"] + wanted["former"]}
    # A board that is switched off keeps the address that it had.
    addresses = {**(before["addresses"] if before else {}), **_resolved(names)}
    record: EndpointRecord = {**wanted, "addresses": {name: addresses[name] for name in names if name in addresses}}
    certificate.ensure(set(record["listener"]["names"]))
    files, group = _files(record), grp.getgrnam(USER).gr_gid
    # Each configuration comes last, so that all it names is there whenever the power goes.
    for name in sorted(files, key=lambda name: name.endswith(".cfg")):
        path = os.path.join(FOLDER, name)
        fs.draft(path, files[name], 0o640, group)
        code, said = process.attempt(["haproxy", "-c", "-f", fs.draft_of(path)]) if name.endswith(".cfg") else (0, "")
        if code:
            fs.remove(fs.draft_of(path))
            raise Failure(f"HAProxy does not take its configuration:\n{process.tail(said.splitlines(), 6)}")
        fs.put_in_place(path)
    for name in (LARGE, MAIN):
        _run(name, haproxy.version_of(files[name + ".cfg"])) if name + ".cfg" in files else _stop(name)
    fs.write_json(RECORD, record, 0o600)
    _sweep(files)


def remove(progress: Progress) -> None:
    with lock.switching():
        _remove()


def _remove() -> None:
    for name in (MAIN, LARGE):
        _stop(name)
    _sweep(())
    fs.remove(RECORD)
    with suppress(OSError):
        os.rmdir(FOLDER)
    users.remove(USER)


def _files(record: EndpointRecord) -> Dict[str, str]:
    return haproxy.files(record, certificate.pem(record["listener"]["names"]))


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


def _troubles(record: EndpointRecord, states: Servers) -> Iterator[str]:
    wanted = _files(record)
    for name, text in wanted.items():
        if fs.describe(os.path.join(FOLDER, name)) != {"text": text, "link": None, "mode": 0o640, "ours": True}:
            yield "its files differ from what was deployed"
    for name in (name for name in (MAIN, LARGE) if name + ".cfg" in wanted):
        unit, running = haproxy.unit_of(name), _version_in_use(name)
        if fs.read_text(os.path.join(units.FOLDER, unit)) != _unit(name) or units.overrides(unit):
            yield "its unit was changed on the host"
        if not units.is_enabled(unit):
            yield "is not enabled at boot"
        if running != haproxy.version_of(wanted[name + ".cfg"]):
            yield "runs with another configuration" if running else "is not running"
    down = {m["address"] for m in record["members"] if not haproxy.is_reached(m, states)}
    for name, address in _resolved(down).items():
        if record["addresses"].get(name) != address:
            yield f"{name} has another address"


def _resolved(names: Iterable[str]) -> Dict[str, str]:
    """As the host itself would, with mDNS and /etc/hosts, which HAProxy's own resolver does not know."""
    from concurrent.futures import ThreadPoolExecutor

    def addresses(name: str) -> List[str]:
        with suppress(OSError, UnicodeError):
            return [str(found[4][0]) for found in sorted(socket.getaddrinfo(name, None), key=lambda f: (f[0], f[4]))]
        return []

    listed = sorted(names)
    with ThreadPoolExecutor(32) as pool:
        return {name: found[0] for name, found in zip(listed, pool.map(addresses, listed)) if found}


def _version_in_use(name: str) -> str:
    return "".join(re.findall(r"(?m)^description: (\w+)", _ask(name, "show info")))


def _ask(name: str, command: str) -> str:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(haproxy.socket_of(name))
        connection.sendall(command.encode() + b"\n")
        return connection.makefile("rb").read().decode(errors="replace")
    return ""
