"""A board in the hands of a run: requests, detached jobs, its lock, and getting files onto it."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyinfra.api import Host

from jetfleet.errors import HostError, Unreachable
from jetfleet.files.helper.fs import Progress
from jetfleet.operations.report import Outcome, Step
from jetfleet.operations.session import Session
from jetfleet.pins.origins import Blob
from jetfleet.settings.schema import Settings
from jetfleet.text import fingerprint, printable

if TYPE_CHECKING:
    from jetfleet.operations.run import Run

CHUNK = 4 << 20
REBOOT_SECONDS = 600
# Named by what they make, so a later run may simply join them. Any other job has to end before it looks.
JOINABLE_JOBS = ("fetch-", "build-")


@dataclass
class Device:
    host: Host
    run: "Run"
    session: Session
    joinable: set[str] = field(default_factory=set)
    """Earlier runs' jobs that were under way when the lock was taken. They may have ended since the device was read."""
    filled_in: Settings | None = None
    """Its settings, with the board's own values for the secrets that cannot be read."""

    @property
    def name(self) -> str:
        return str(self.host.name)

    @property
    def settings(self) -> Settings:
        return self.filled_in or self.run.settings[self.name]

    @property
    def outcome(self) -> Outcome:
        return self.run.outcomes[self.name]

    @classmethod
    @contextmanager
    def open(cls, host: Host, run: "Run") -> Iterator["Device"]:
        device = cls(host, run, Session(host))
        try:
            device._become_root()
            yield device
        finally:
            device.session.close()

    def _become_root(self) -> None:
        if (password := self.session.start(self.run.sudo.candidates(self.host, self.settings))) is not None:
            self.run.sudo.accepted(self.host, password)

    def reboot(self) -> None:
        """Returns when the board is back, with its lock held again."""
        boot, deadline = self.session.call("process.now")[0], time.monotonic() + REBOOT_SECONDS
        self.report("reboot", "waiting for the board")
        self.session.call("system.reboot")
        while time.monotonic() < deadline:
            self.session.hang_up()
            time.sleep(2)
            # While it goes down and comes up, it may fail in any way.
            with suppress(HostError):
                self.session = Session(self.host)
                self._become_root()
                if self.session.call("process.now")[0] != boot:
                    self.session.call("system.await_boot")
                    return self.lock()
        raise Unreachable(f"The board was rebooted, and is not back after {REBOOT_SECONDS // 60} minutes.")

    def report(self, subject: str, action: str, done: int = 0, total: int = 0) -> None:
        self.run.reporter.step(
            self.name, Step(printable(subject), printable(action, self.run.secrets)[:200], done, total)
        )

    def progress(self, subject: str) -> Progress:
        return partial(self.report, subject)

    def lock(self) -> None:
        """Held until the session ends."""
        deadline = time.monotonic() + self.settings.lock_timeout
        while True:
            now = datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")
            if not (holder := self.session.call("lock.acquire", who=self.run.origin.who, since=now)):
                break
            held = f"held by {holder['who']} since {holder['since']}"
            if time.monotonic() >= deadline:
                raise HostError(
                    f"The device's lock is {held}.\nRun again when that run has ended, or raise lock_timeout."
                )
            self.report("lock", held)
            time.sleep(0.5)
        self.joinable.clear()
        for job in self.session.call("jobs.running"):
            if job.startswith(JOINABLE_JOBS):
                self.joinable.add(job)
            else:
                self._let_finish(job)

    def job(
        self, name: str, subject: str, call: str, /, yielding: bool = False, cleanup: str = "", **arguments: object
    ) -> Any:
        """Call a helper function detached from SSH, or join the job of that name, and wait for its result."""
        self.run.detached[self.name] = subject
        if name not in self.joinable:
            # The job may print a secret that it is given, and has to mask it before it cuts the line.
            given = json.dumps(arguments)
            secrets = [secret for secret in self.run.secrets if json.dumps(secret) in given]
            self.session.call(
                "jobs.start",
                name=name,
                call=call,
                arguments=arguments,
                yielding=yielding,
                cleanup=cleanup,
                secrets=secrets,
            )
        self.joinable.discard(name)
        return self._follow(name, subject)

    def stop_jobs(self, prefix: str, but: str) -> None:
        for name in self.session.call("jobs.running"):
            if name.startswith(prefix) and name != but:
                self.session.call("jobs.discard", name=name)
                self.joinable.discard(name)

    def fetch(self, subject: str, *blobs: Blob) -> None:
        """Get the files into the device's downloads, verified."""
        by_hash = {blob.sha256: blob for blob in blobs}
        lacking = [by_hash[sha256] for sha256 in self.session.call("blobs.lacking", hashes=list(by_hash))]
        if not lacking:
            return
        own = [blob for blob in lacking if blob.url and self.settings.delivery == "device" and not blob.is_private]
        job = f"fetch-{fingerprint(list(by_hash))}"
        # An earlier run's download may be writing the same file. What it has got is kept.
        self.stop_jobs("fetch-", but=job if own else "")
        if own:
            files = [{"url": blob.url, "sha256": blob.sha256, "size": blob.size, "token": blob.token} for blob in own]
            self.job(job, subject, "blobs.fetch", files=files)
        sent = [blob for blob in lacking if blob not in own]
        while sent:
            paths = [self.run.pins.depot.file(blob, self.progress(subject)) for blob in sent]
            resumed = self._push(dict(zip(sent, paths, strict=True)), subject)
            wrong = self.job("verify", subject, "blobs.accept", hashes=[blob.sha256 for blob in sent])
            # Bytes that were there already may be what is wrong, so they earn one try from the start.
            sent = [by_hash[sha256] for sha256 in wrong]
            if blob := next((blob for blob in sent if blob not in resumed), None):
                self.run.pins.depot.discard(blob)
                raise HostError(f"{blob.local or blob.name} did not arrive with sha256 {blob.sha256}. Run again.")

    def _push(self, paths: dict[Blob, Path], subject: str) -> list[Blob]:
        """Returns those that were resumed."""
        if self.run.push_slots.locked():
            self.report(subject, "waiting for its turn to be sent")
        resumed, before, total = [], 0, sum(path.stat().st_size for path in paths.values())
        with self.run.push_slots:
            if total > CHUNK:
                self.session.prefer_bulk_cipher()
            for blob, path in paths.items():
                start, size = self.session.call("blobs.observe", sha256=blob.sha256)["bytes"], path.stat().st_size
                resumed += [blob] if start else []
                with path.open("rb") as file:
                    file.seek(start)
                    for offset in range(start, max(size, 1), CHUNK):
                        self.report(subject, "sending", before + offset, total)
                        self.session.tell(
                            "blobs.append", file.read(CHUNK), sha256=blob.sha256, size=size, offset=offset
                        )
                before += size
            self.session.settle()
        return resumed

    def _follow(self, name: str, subject: str) -> Any:
        self.run.detached[self.name] = subject
        while "progress" in (state := self.session.call("jobs.wait", name=name, seconds=0.5)):
            if state["progress"]:
                self.report(subject, *state["progress"])
        del self.run.detached[self.name]
        if "error" in state:
            raise HostError(f"{subject}: {state['error']}")
        return state["result"]

    def _let_finish(self, job: str) -> None:
        try:
            self._follow(job, f"an earlier run's {job}")
        except Unreachable:
            raise
        except HostError as error:
            self.report(f"an earlier run's {job}", f"failed ({str(error).splitlines()[0]})")
