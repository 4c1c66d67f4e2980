"""A YAML inventory as the groups that pyinfra expects in a Python one."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jetfleet.errors import InventoryError
from jetfleet.host_data import FOLDER_KEY, Hidden, Password
from jetfleet.inventory import ansible
from jetfleet.inventory.target import Target


def groups_of(targets: Iterable[Target], folder: Path) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {"all": []}
    for target in targets:
        connection = {key: Hidden.of(v) if isinstance(v, Password) else v for key, v in target.connection.items()}
        groups["all"].append((target.name, {**connection, **target.data, FOLDER_KEY: str(folder)}))
        for group in target.groups:
            groups.setdefault(group, []).append(target.name)
    return groups


def use_yaml(namespace: dict[str, Any], name: str) -> None:
    """For a one-line inventory: `use_yaml(globals(), "fleet.yml")`. The name is relative to that file."""
    from pyinfra.api.exceptions import PyinfraError

    path = Path(namespace["__file__"]).parent / name
    try:
        groups = groups_of(ansible.read(path), path.parent)
    except InventoryError as error:
        raise PyinfraError(str(error)) from None
    # pyinfra takes every list for a group, and hands a tuple's hosts on with their data.
    namespace.update(groups, all=(groups["all"], {}))
