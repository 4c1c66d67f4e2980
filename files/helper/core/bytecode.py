"""Keeping the helper's bytecode on a board. Compiling it is most of what a look at the board would cost."""

import marshal
import zlib
from importlib.util import MAGIC_NUMBER

from . import boot, calls, fs


def keep() -> None:
    """Only a run that changes the board calls this. Without the file, everything works as well, but more slowly."""
    kept = boot.kept_bytecode()
    if {name: source for name, (source, _) in kept.items()} != calls.SOURCES:
        modules = {name: (text, marshal.dumps(compile(text, name, "exec"))) for name, text in calls.SOURCES.items()}
        content = MAGIC_NUMBER + marshal.dumps(modules)
        fs.write_bytes(boot.BYTECODE, zlib.crc32(content).to_bytes(4, "big") + content, 0o600)
