"""The device's record of who deployed what: one JSON object a line."""

import json
import os
import time
from contextlib import suppress
from typing import List

from . import fs, layout, masking
from .fs import Json

RECENT_BYTES = 1 << 21


def begin(run: Json, event: str, changes: List[Json], settings: str) -> None:
    """`settings` is a fingerprint. With the same as last time and no new release, the run is only a repair."""
    with suppress(OSError):
        layout.prepare()
    known = [entry["settings"] for entry in read() if entry.get("command") == "deploy" and entry["event"] == "started"]
    is_repair = not any(change["is_release"] for change in changes) and known[-1:] in ([], [settings])
    append(run, {"event": event, "changes": changes, "settings": settings, "is_repair": is_repair})


def append(run: Json, entry: Json) -> None:
    said = {"error": masking.mask(entry["error"])} if "error" in entry else {}
    line = json.dumps(
        {**run, **entry, **said, "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}, sort_keys=True
    )
    # A full disk must not stop the rollback or the prune that would free it.
    with suppress(OSError), open(layout.stored("history.jsonl"), "a+b") as file:
        os.fchmod(file.fileno(), 0o600)
        file.seek(max(0, file.tell() - 1))
        file.write((b"" if file.read() in (b"", b"\n") else b"\n") + line.encode() + b"\n")


def read(most_bytes: int = RECENT_BYTES) -> List[Json]:
    path, entries = layout.stored("history.jsonl"), []
    if fs.size_of(path):
        with open(path, "rb") as file:
            file.seek(max(0, fs.size_of(path) - most_bytes))
            for line in file:
                with suppress(ValueError, TypeError):  # a power cut may leave half a line
                    entries.append(dict(json.loads(line.decode())))
    return entries
