"""An Ansible inventory as the groups that pyinfra expects in a Python one."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from jetfleet.errors import InventoryError
from jetfleet.host_data import FOLDER_KEY
from jetfleet.inventory import ansible
from jetfleet.inventory.target import Target


def hosts_of(targets: Iterable[Target], folder: Path) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
    """Each host's name, data and groups."""
    for target in targets:
        data = {**target.variables(), **target.connection, **target.data, FOLDER_KEY: str(folder)}
        yield target.name, data, list(target.groups)


def groups_of(targets: Iterable[Target], folder: Path) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {"all": []}
    for name, data, memberships in hosts_of(targets, folder):
        groups["all"].append((name, data))
        for group in (group for group in memberships if group != "all"):
            groups.setdefault(group, []).append(name)
    return groups


def read_for_pyinfra(path: Path) -> tuple[list[Target], Path]:
    from pyinfra.api.exceptions import PyinfraError

    try:
        return ansible.read(path)
    except InventoryError as error:
        raise PyinfraError(str(error)) from None
