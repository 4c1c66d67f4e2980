"""Work that goes on without the workstation. A job is a one-off systemd unit with a folder under /run."""

import os
import sys
import time
from typing import List, Sequence

from . import fs, layout, masking, process, secrets_seen, server, systemd
from .errors import explain
from .fs import Json

UNITS = "/run/systemd/system"
UNIT = """[Unit]
Description=jetfleet job {name}
[Service]
EnvironmentFile=-/etc/environment
Environment=LC_ALL=C.UTF-8
WorkingDirectory={folder}
ExecStart=-{python} -EsBm helper.jobs run
ExecStopPost=-/bin/sh -c "[ ! -e job.json ] || exec {python} -EsBm helper.jobs finish"
"""
# When memory runs out the kernel should take a compiler, not the model that is serving, and the job should live to
# say so. systemd 237 ignores OOMPolicy, and behaves this way anyhow.
YIELDING = "Nice=10\nOOMScoreAdjust=500\nOOMPolicy=continue\n"
POLL_SECONDS = 0.03


def unit_of(name: str) -> str:
    return f"jetfleet.job.{name}.service"


def running() -> List[str]:
    folder = os.path.join(layout.RUN, "jobs")
    unfinished = [name for name in fs.names_in(folder) if not os.path.exists(os.path.join(folder, name, "result.json"))]
    return [name for name in unfinished if _is_alive(name)]


def start(
    name: str, call: str, arguments: Json, yielding: bool = False, cleanup: str = "", secrets: Sequence[str] = ()
) -> None:
    """Does nothing if a job of this name is under way. `cleanup` is called if the job is killed."""
    if name in running():
        return
    if os.path.exists(os.path.join(UNITS, unit_of(name))):
        systemd.stop(unit_of(name))
    folder = layout.volatile("jobs", name)
    fs.remove(folder)
    copy_helper(folder)
    job = {"call": call, "arguments": arguments, "cleanup": cleanup, "secrets": list(secrets)}
    fs.write_json(os.path.join(folder, "job.json"), job, 0o600)
    unit = UNIT.format(name=name, folder=folder, python=sys.executable) + (YIELDING if yielding else "")
    fs.write_text(os.path.join(UNITS, unit_of(name)), unit)
    # systemd 245 looks for new units only in a folder that is dated later than all others, and clocks fall behind.
    if process.attempt(["systemctl", "start", unit_of(name)])[0]:
        systemd.reload()
        process.run("systemctl", "start", unit_of(name))


def copy_helper(folder: str) -> None:
    os.makedirs(os.path.join(folder, "helper"), exist_ok=True)
    for module, text in server.SOURCES.items():
        with open(os.path.join(folder, "helper", module + ".py"), "w", encoding="utf-8") as file:
            file.write(text)


def load_copy() -> None:
    """For a process that runs in a folder with such a copy."""
    server.SOURCES.update({name[:-3]: fs.read_text("helper/" + name) or "" for name in fs.names_in("helper")})
    secrets_seen.load()


def wait(name: str, seconds: float) -> Json:
    """The job's "result" or "error" as soon as it has one, else its "progress" after some seconds."""
    folder, deadline = layout.volatile("jobs", name), time.monotonic() + seconds
    while time.monotonic() < deadline and not os.path.exists(folder + "/result.json"):
        time.sleep(POLL_SECONDS)
    if not os.path.exists(folder + "/result.json") and _is_alive(name):
        return {"progress": fs.read_json(folder + "/progress.json")}
    outcome = fs.read_json(folder + "/result.json") or {"error": f"{unit_of(name)} ended without a result."}
    discard(name)
    return dict(outcome)


def discard(name: str) -> None:
    """Stop the job if it runs, and leave nothing of it."""
    systemd.stop(unit_of(name))
    fs.remove(os.path.join(UNITS, unit_of(name)))
    fs.remove(layout.volatile("jobs", name))


def _is_alive(name: str) -> bool:
    unit = unit_of(name)
    return bool(systemd.invocation(unit)) or systemd.show(unit)["ActiveState"] not in ("inactive", "failed")


class _ProgressFile:
    def __init__(self) -> None:
        self.step = ""
        self.written = 0.0

    def __call__(self, step: str, done: int, total: int) -> None:
        if step != self.step or time.monotonic() - self.written > 0.2:
            self.step, self.written = step, time.monotonic()
            fs.write_json("./progress.json", [step, done, total])


def _run() -> None:
    job = fs.read_json("job.json")
    load_copy()
    masking.KNOWN.update(job["secrets"])
    try:
        outcome = {"result": server.call(job["call"], dict(job["arguments"], progress=_ProgressFile()))}
    except Exception as error:
        outcome = {"error": explain(error)}
    os.unlink("job.json")  # it may hold secrets
    fs.write_json("./result.json", outcome)


def _finish() -> None:
    job = fs.read_json("job.json")
    if job:
        os.unlink("job.json")
        if job["cleanup"]:
            server.call(job["cleanup"], job["arguments"])
        fs.write_json("./result.json", {"error": "The work was stopped or killed on the device. Run again to resume."})


if __name__ == "__main__":
    {"run": _run, "finish": _finish}[sys.argv[1]]()
