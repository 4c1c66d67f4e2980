"""A copy of a release on a spare port, which runs beside the service's own unit for the length of a switch."""

import os
import re
import socket
from contextlib import suppress
from typing import List

from ..core import fs, jobs, layout, process, systemd
from . import releases
from .formats import ReleaseRecord
from .releases import Service

SUFFIX = ".beside"
# Below the ports that the kernel gives to clients, one of which could take it while the model loads.
SPARE_PORTS = range(28000, 32000)


class Copy(Service):
    """It has the service's user and data."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.unit = f"{self.user}{SUFFIX}.service"
        self.unit_file = os.path.join(jobs.UNITS, self.unit)
        self.verdict_file = os.path.join(layout.RUN, "beside", name + ".json")
        self.env_file = os.path.join(layout.RUN, "beside", name + ".env")

    def start(self, release: ReleaseRecord) -> ReleaseRecord:
        """Returns the release as this copy runs it."""
        copy = on_port(release, _spare_port(), self)
        fs.write_text(self.env_file, copy["env"], 0o600)
        fs.write_text(self.unit_file, copy["unit"])
        systemd.reload()
        process.attempt(["systemctl", "start", self.unit])
        return copy

    def remove(self) -> None:
        systemd.stop(self.unit)
        for path in (self.unit_file, self.env_file, self.verdict_file):
            fs.remove(path)


def existing() -> List[Copy]:
    return [Copy(name[: -len(".env")]) for name in fs.names_in(layout.RUN + "/beside") if name.endswith(".env")]


def on_port(release: ReleaseRecord, port: int, copy: Copy) -> ReleaseRecord:
    """A server is told its port by --port, or by a variable whose name ends in PORT or HOST."""
    own = release["port"]

    def in_words(text: str) -> str:
        text = re.sub(rf"(--port[ =]){own}\b", rf"\g<1>{port}", text)
        # A container's name and its /tmp are the copy's own.
        return re.sub(rf"((--name=|--force |--time \d+ ){copy.user}|{copy.caches}/tmp)\b", rf"\g<0>{SUFFIX}", text)

    def in_variables(text: str) -> str:
        return re.sub(rf'(?m)^(\w*PORT="|\w*HOST="127\.0\.0\.1:){own}"$', rf'\g<1>{port}"', text)

    # If memory runs out after all, the kernel should take the copy, and not the release that is proven.
    unit = re.sub(r"(?m)^EnvironmentFile=.*", f"EnvironmentFile={copy.env_file}\nOOMScoreAdjust=400", release["unit"])
    unit = in_words(re.sub(r"(?m)^ExecStartPost=.*\n", "", unit))
    health = release["gate"]["health"].copy()
    if "command" in health:
        words = [copy.user + SUFFIX if word == copy.user else word for word in health["command"]]
        health["command"] = [re.sub(rf"(localhost|127\.0\.0\.1):{own}\b", rf"\1:{port}", word) for word in words]
        health["env"] = {**health["env"], "PORT": str(port)}
    gate = release["gate"].copy()
    gate["health"] = health
    return {**release, "unit": unit, "env": in_variables(release["env"]), "port": port, "gate": gate}


def _spare_port() -> int:
    taken = {record["port"] for name in releases.names() for record in Service(name).records()}
    for port in (port for port in SPARE_PORTS if port not in taken):
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise OSError(f"No port from {SPARE_PORTS[0]} to {SPARE_PORTS[-1]} is free")
