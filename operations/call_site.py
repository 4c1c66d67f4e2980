"""Where in a deploy file an operation was called, and the paths that its keywords name from there."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BETWEEN = ("jetfleet.operations", "contextlib")
"""The modules whose frames lie between the deploy file and the search for it."""
PATH_KEYS = ("source", "folder", "archive", "file", "recipe", "mods", "wheels", "certificate", "key", "onnx", "weights")


@dataclass(frozen=True)
class CallSite:
    file: Path
    line: int

    @classmethod
    def find(cls) -> "CallSite":
        frame = inspect.currentframe()
        assert frame
        while frame.f_back and str(frame.f_globals.get("__name__")).startswith(BETWEEN):
            frame = frame.f_back
        return cls(Path(frame.f_code.co_filename), frame.f_lineno)

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line}"

    def rebased(self, value: Any, inventory: Path, key: str = "", also: str = "") -> Any:
        """Settings have their paths relative to the inventory. `also` is one more key that holds paths."""
        if isinstance(value, Mapping):
            is_free_text = key in ("env", "build_env", "unit", "logins")
            short = {"engines": "onnx", "assets": "file"}.get(key)
            return {k: self.rebased(v, inventory, "" if is_free_text else short or k, also) for k, v in value.items()}
        if isinstance(value, list | tuple):
            return [self.rebased(item, inventory, key, also) for item in value]
        if not isinstance(value, str | Path):
            return value
        is_file = isinstance(value, Path) or value.startswith((".", "/")) or value.endswith(".gguf")
        is_path = key in PATH_KEYS or (key.endswith(("model", "mmproj", "draft")) and is_file)
        is_path |= key == also != "" and (is_file or str(value).endswith((".txt", ".in", ".toml")))
        if not (is_path and os.path.exists(path := self.file.parent / value)):
            return str(value)
        # Relative, so that the lock file is the same on every workstation.
        relative = os.path.relpath(path.parent.resolve() / path.name, inventory.resolve())
        return relative if relative.startswith(".") else f"./{relative}"
