"""Reading one file of an inventory, within the limits."""

import json
from pathlib import Path

from jetfleet.errors import InventoryError

MAX_BYTES = 8_000_000
MAX_DEPTH = 64
MAX_VALUES = 2_000_000
# A long text counts as one value for each so many characters.
TEXT_PER_VALUE = 16


def read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InventoryError(f"{path}: {error.strerror}.") from None
    if len(content) > MAX_BYTES:
        raise InventoryError(f"{path}: the file is larger than the limit of {MAX_BYTES // 10**6} MB. Split it.")
    return content


def text_of(content: bytes) -> str:
    return content.decode(json.detect_encoding(content), errors="replace")
