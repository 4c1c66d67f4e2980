"""Where a run comes from: who, when, and the commit of the inventory."""

import getpass
import re
import secrets
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from jetfleet.files.helper.core.errors import Failure
from jetfleet.files.helper.core.history import RunRecord
from jetfleet.files.helper.serving.formats import Milestone
from jetfleet.once import once
from jetfleet.pins import programs


class _Head(TypedDict):
    commit: str | None
    committed: int
    is_edited: bool


@dataclass(eq=False)
class Origin:
    folder: Path
    command: str = "deploy"
    who: str = field(default_factory=lambda: f"{getpass.getuser()}@{socket.gethostname()}")
    _order: float = 0
    _is_newer: dict[str, bool] = field(default_factory=dict)

    def comes_after(self, order: float) -> None:
        """Workstations' clocks differ, and boards' are often wrong. A run counts as later than all that it has seen."""
        self._order = max(self._order, order)

    @property
    @once
    def record(self) -> RunRecord:
        """Made when the first board is changed, which is after all have been looked at."""
        now = time.time()
        when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
        order = max(now, self._order + 0.001)
        return {
            "run": secrets.token_hex(4),
            "order": order,
            "when": when,
            "who": self.who,
            "command": self.command,
            **self._head,
        }

    def newer_commit(self, step: Milestone) -> str | None:
        """That of a deploy, if it is newer than this checkout."""
        theirs, ours = str(step.get("commit")), self._head["commit"]
        if step.get("command") != "deploy" or not re.fullmatch("[0-9a-f]{40,64}", theirs) or not ours or ours == theirs:
            return None
        if theirs not in self._is_newer:
            base = (self._git("merge-base", ours, theirs) or "").strip()
            self._is_newer[theirs] = base == ours or (base != theirs and step["committed"] >= self._head["committed"])
        return theirs[:12] if self._is_newer[theirs] else None

    @property
    @once
    def _head(self) -> _Head:
        commit, _, committed = (self._git("log", "-1", "--no-show-signature", "--format=%H %ct") or "").partition(" ")
        is_edited = bool(commit and self._git("status", "--porcelain", "--", ".", ":!jetfleet.lock"))
        return {"commit": commit or None, "committed": int(committed or 0), "is_edited": is_edited}

    def _git(self, *arguments: str) -> str | None:
        with suppress(Failure):
            return programs.git(["git", "--no-optional-locks", "-C", str(self.folder), *arguments])
        return None
