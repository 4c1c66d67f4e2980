"""The secrets that this board has had. A journal may hold one long after the inventory has dropped it."""

import glob
import re
from contextlib import suppress
from typing import Dict, Iterable, Set

from . import fs, layout, masking
from .fs import Json

KEPT = 500


def variables(env: str) -> Dict[str, str]:
    """Of a .env.jetson as jetfleet wrote it."""
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in re.findall(r'^(\w+)="(.*)"$', env, re.MULTILINE)}


def of_release(record: Json) -> Set[str]:
    return {value for name, value in variables(record["env"]).items() if name in record["secrets"]}


def load() -> None:
    records = map(fs.read_json, glob.glob(layout.stored("services/*/releases/*/release.json")))
    masking.KNOWN.update(fs.read_json(layout.stored("masked.json")) or [])
    for record in records:
        with suppress(KeyError, TypeError):  # a damaged one
            masking.KNOWN.update(of_release(record))


def remember(secrets: Iterable[str]) -> None:
    masking.KNOWN.update(secrets)
    written = fs.read_json(layout.stored("masked.json")) or []
    if masking.KNOWN - set(written):
        with suppress(OSError):
            fs.write_json(layout.stored("masked.json"), (written + sorted(masking.KNOWN - set(written)))[-KEPT:], 0o600)
