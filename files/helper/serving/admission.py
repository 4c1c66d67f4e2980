"""Which endpoints a board admits to its link."""

from typing import Optional

from ..core import fs, layout
from .endpoint_formats import Admission

FILE = layout.stored("tls", "admission.json")


def stored() -> Optional[Admission]:
    """None on a board that has no link."""
    admission: Optional[Admission] = fs.read_json(FILE)
    return admission


def store(admission: Optional[Admission]) -> None:
    if admission:
        fs.write_json(FILE, admission, 0o600)
    else:
        fs.remove(FILE)
