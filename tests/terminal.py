"""A command on a terminal of its own, as a person would run it."""

import os
import pty
import select
import subprocess
import time
from pathlib import Path


class Terminal:
    def __init__(self, command, **options):
        self.keyboard, device = pty.openpty()
        streams = {"stdin": device, "stdout": device, "stderr": device}
        self.process = subprocess.Popen(["setsid", "--ctty", "--wait", *command], **streams, **options)
        os.close(device)
        self.shown = b""
        self._read_to = 0

    def expect(self, text, seconds=90):
        deadline = time.monotonic() + seconds
        while (position := self.shown.find(text.encode(), self._read_to)) < 0:
            assert time.monotonic() < deadline and self._read(), f"no {text!r} in:\n{self.shown.decode()}"
        self._read_to = position + len(text)

    def type(self, text):
        os.write(self.keyboard, text.encode())

    def interrupt_password(self, seconds=20):
        """Python holds a signal back if it comes in the microseconds between a prompt and its read."""
        process, deadline = Path(f"/proc/{self.process.pid}"), time.monotonic() + seconds
        ttys = [[hex(int(fd.name))] for fd in (process / "fd").iterdir() if os.path.realpath(fd) == "/dev/tty"]
        while (process / "syscall").read_text().split()[1:2] not in ttys:
            assert time.monotonic() < deadline, f"nothing reads a password after:\n{self.shown.decode()}"
            time.sleep(0.01)
        self.type("\x03")

    def finish(self, seconds=180):
        deadline = time.monotonic() + seconds
        while self._read():
            assert time.monotonic() < deadline, self.shown.decode()
        os.close(self.keyboard)
        return self.process.wait(), self.shown.decode()

    def _read(self):
        try:
            if select.select([self.keyboard], [], [], 1)[0]:
                self.shown += os.read(self.keyboard, 65536)
        except OSError:
            return False
        return True
