"""The other inventories that share a lock file."""

import os
from collections.abc import Iterator
from pathlib import Path

from jetfleet.errors import InventoryError
from jetfleet.host_data import KEY
from jetfleet.inventory.sources import IGNORED, YAML_SUFFIXES
from jetfleet.rollout import deploy_file, fleet


def inventories_in(folder: Path, vault_ids: list[str]) -> Iterator[Path]:
    """One that may have pins and cannot be read is an error, as nobody can tell which they are."""
    for path in (folder / name for name in sorted(os.listdir(folder)) if name[0] != "." and name not in IGNORED):
        if path.is_file() and path.suffix not in ("", ".ini", ".py", *YAML_SUFFIXES):
            continue
        has_settings = path.is_file() and KEY.encode() in path.read_bytes()
        # Python is run only if it looks like an inventory.
        if path.suffix == ".py" and not (_is_inventory(path) and (has_settings or (folder / "group_data").is_dir())):
            continue
        try:
            found = fleet.load(path, vault_ids=vault_ids)
        except InventoryError as error:
            if has_settings and not deploy_file.imports_jetfleet(path):
                raise InventoryError(f"No pin is dropped while {path} cannot be read:\n{error}") from None
        else:
            yield from [path] if found.settings and found.folder == folder else []


def _is_inventory(path: Path) -> bool:
    return b"operations" not in path.read_bytes() and path.name not in ("setup.py", "conftest.py")
