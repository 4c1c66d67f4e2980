"""Who listens on a port."""

import os
import pwd
import re
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

from ..core import calls, fs, process
from ..core.layout import SERVICE_PREFIX as PREFIX
from ..core.typed import TypedDict

ESTABLISHED, OPENING, LISTENING = "01", "02", "0A"
LOOPBACK = "0100007F"
ON_LOOPBACK = re.compile("(0{16}FFFF0000)?[0-9A-F]{6}7F|0{24}01000000")
# 127.0.0.1, 0.0.0.0, :: and ::ffff:127.0.0.1, as /proc/net spells them
IN_THE_WAY = (LOOPBACK, "0" * 8, "0" * 32, "0000000000000000FFFF0000" + LOOPBACK)


class PortHolder(TypedDict):
    pid: int
    name: str
    user: str
    service: Optional[str]
    loopback: bool


def holder(port: int, likely_pid: int = 0) -> Optional[PortHolder]:
    """The process in the way of 127.0.0.1:port. It is known by its unit, or in a container by its user."""
    sockets = _sockets(port)
    if not sockets:
        return None
    for pid in [str(likely_pid), *filter(str.isdigit, os.listdir("/proc"))]:
        held = set(sockets).intersection(_open_files(pid))
        if held:
            address, uid = sockets[held.pop()]
            user = next((account.pw_name for account in pwd.getpwall() if account.pw_uid == uid), str(uid))
            units = re.findall(rf"/{PREFIX}([\w-]+)\.service$", fs.read_text(f"/proc/{pid}/cgroup") or "", re.MULTILINE)
            return {
                "pid": int(pid),
                "name": (fs.read_text(f"/proc/{pid}/comm") or "").strip(),
                "user": user,
                "service": user[len(PREFIX) :] if user.startswith(PREFIX) else next(iter(units), None),
                "loopback": address.endswith(LOOPBACK),
            }
    return None


def open_to_network(user: str) -> List[int]:
    uid = str(pwd.getpwnam(user).pw_uid)
    listening = [row[1].split(":") for row in _table() if row[3] == LISTENING and row[7] == uid]
    return sorted(int(port, 16) for address, port in listening if not ON_LOOPBACK.fullmatch(address))


def is_serving(port: int, patience: int) -> bool:
    """Whether a client is on a connection that the server has accepted, and that has not been silent for too long."""
    rows = [row for row in _table() if row[1].endswith(f":{port:04X}") and row[3] == ESTABLISHED and row[9] != "0"]
    return not all(is_silent(port, int(row[2].partition(":")[2], 16), patience) for row in rows)


def clients(port: int) -> Dict[int, str]:
    """The user of each connection to this port of the board's loopback, by the client's own port."""
    users = {str(account.pw_uid): account.pw_name for account in pwd.getpwall()}
    rows = [row for row in _table() if row[2].endswith(f"{LOOPBACK}:{port:04X}") and row[3] in (ESTABLISHED, OPENING)]
    return {int(row[1].partition(":")[2], 16): users.get(row[7], "") for row in rows}


def is_silent(port: int, client: int, seconds: int) -> bool:
    said = process.attempt(["ss", "-tni", f"( sport = :{port} and dport = :{client} )"])[1]
    silences = [int(each) for each in re.findall(r"last(?:snd|rcv):(\d+)", said)]
    return len(silences) == 2 and min(silences) >= 1000 * seconds  # ss leaves out a zero


def _table() -> List[List[str]]:
    """The kernel walks its whole hash table for this, which takes milliseconds."""
    tables = "".join(fs.read_text("/proc/net/" + table) or "" for table in ("tcp", "tcp6"))
    return [line.split() for line in tables.splitlines()]


def _sockets(port: int) -> Dict[str, Tuple[str, int]]:
    addresses = [f"{address}:{port:04X}" for address in IN_THE_WAY]
    rows = [row for row in calls.once("tcp", _table) if row[1] in addresses and row[3] == LISTENING]
    return {f"socket:[{row[9]}]": (row[1].partition(":")[0], int(row[7])) for row in rows}


def _open_files(pid: str) -> List[str]:
    targets = []
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                targets.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return targets
