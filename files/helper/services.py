"""A service as it really is: its files, its process, and whether it answers."""

import socket
from typing import List, Optional

from . import fs, ports, process, releases, store, systemd
from .fs import Json

HEALTH_SECONDS = 5
COMMAND_SECONDS = 20


def observe(name: str, release: str, port: Optional[int], check: Json, needs: List[str]) -> Json:
    service = releases.Service(name)
    unit = systemd.show(service.unit)
    pid = int(unit["MainPID"])
    current = service.release("current")
    return {
        "needs": {path: store.observe(path) for path in needs},
        "current": service.state()["current"],
        "record": current and {key: current[key] for key in ("unit", "env", "secrets", "summary")},
        "unit_file": fs.describe(service.unit_file),
        "env_file": fs.describe(service.release_file(release, ".env.jetson")),
        "overrides": service.overrides(),
        "trial": fs.describe(service.trial_file) is not None,
        "enabled": service.is_enabled(),
        "needs_reload": systemd.has_changed_on_disk(unit),
        "state": unit["SubState"],
        "listener": port and ports.listener(port, pid),
        "process": _process(service, unit, needs, health(port, check)) if pid else None,
    }


def history() -> Json:
    """For each deployed service, its current and previous release."""
    found = {}
    for service in map(releases.Service, releases.names()):
        current, previous = service.release("current"), service.release("previous")
        needs = {path: store.observe(path) for path in (previous or {}).get("needs", [])}
        if current:
            serial = service.state()["serial"]
            found[service.name] = {"current": current, "previous": previous, "previous_needs": needs, "serial": serial}
    return found


def health(port: Optional[int], check: Json) -> Optional[str]:
    """None if it is well, else "starting" or what it did."""
    if "path" in check:
        return _answers(port or 0, check["path"])
    code, output = process.attempt(check["command"], check["env"], check["user"], check["folder"], COMMAND_SECONDS)
    return f"its health command exits with {code}: {process.tail(output.splitlines(), 1).strip()}" if code else None


def _answers(port: int, path: str) -> Optional[str]:
    """By plain socket: http.client is slow to import."""
    try:
        with socket.socket() as connection:
            connection.settimeout(HEALTH_SECONDS)
            connection.connect(("127.0.0.1", port))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nConnection: close\r\n\r\n".encode())
            status = connection.recv(64).decode("latin-1")[9:12]
    except ConnectionRefusedError:
        return "starting"
    except socket.timeout:
        return f"no answer in {HEALTH_SECONDS} s"
    except OSError as error:
        return str(error)
    return None if status.startswith("2") else "starting" if status == "503" else f"status {status or 'missing'}"


def _process(service: releases.Service, unit: Json, needs: List[str], trouble: Optional[str]) -> Json:
    boot, now = process.now()
    started, proc = int(unit["ExecMainStartTimestampMonotonic"]), "/proc/" + unit["MainPID"]
    verdict = fs.read_json(service.verdict_file) or {}
    variables = (entry.partition("=") for entry in (fs.read_text(proc + "/environ") or "").split("\0"))
    return {
        "command": (fs.read_text(proc + "/cmdline") or "").split("\0")[:-1],
        "environment": {name: value for name, _, value in variables},
        "seconds": (now - started) // 1000000,
        "outdated": [path for path in needs if store.placed_after(path, boot, started)],
        # None for a process that systemd started by itself, at boot or after a crash.
        "passed": verdict.get("passed") if verdict.get("invocation") == unit["InvocationID"] else None,
        "health": trouble,
    }
