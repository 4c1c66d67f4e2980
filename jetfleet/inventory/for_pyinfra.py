"""A YAML inventory as the groups that pyinfra expects in a Python one."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from jetfleet.errors import InventoryError
from jetfleet.host_data import FOLDER_KEY, Hidden, Password
from jetfleet.inventory import ansible
from jetfleet.inventory.target import Target
from jetfleet.inventory.yaml_file import Unquoted
from jetfleet.settings.merge import Unreadable

# pyinfra would take a variable with such a name for a setting of its own.
RESERVED = re.compile(r"(_|ssh_|ansible_|jetfleet).*|name")


def hosts_of(targets: Iterable[Target], folder: Path) -> Iterator[tuple[str, dict[str, Any], list[str]]]:
    """Each host's name, data and groups."""
    converted: dict[int, dict[str, Any]] = {}
    for target in targets:
        data = {}
        for layer in target.variables:
            if id(layer) not in converted:
                converted[id(layer)] = {name: _as_data(v) for name, v in layer.items() if not RESERVED.fullmatch(name)}
            data.update(converted[id(layer)])
        data = {name: value for name, value in data.items() if not isinstance(value, Unreadable)}
        connection = {key: Hidden.of(v) if isinstance(v, Password) else v for key, v in target.connection.items()}
        yield target.name, {**data, **connection, **target.data, FOLDER_KEY: str(folder)}, list(target.groups)


def groups_of(targets: Iterable[Target], folder: Path) -> dict[str, list[Any]]:
    groups: dict[str, list[Any]] = {"all": []}
    for name, data, memberships in hosts_of(targets, folder):
        groups["all"].append((name, data))
        for group in (group for group in memberships if group != "all"):
            groups.setdefault(group, []).append(name)
    return groups


def read_for_pyinfra(path: Path) -> list[Target]:
    from pyinfra.api.exceptions import PyinfraError

    try:
        return ansible.read(path)
    except InventoryError as error:
        raise PyinfraError(str(error)) from None


def use_yaml(namespace: dict[str, Any], name: str) -> None:
    """For a one-line inventory: `use_yaml(globals(), "fleet.yml")`. The name is relative to that file."""
    path = Path(namespace["__file__"]).parent / name
    groups = groups_of(read_for_pyinfra(path), path.parent)
    # pyinfra takes every list for a group, and hands a tuple's hosts on with their data.
    namespace.update(groups, all=(groups["all"], {}))


def _as_data(value: object) -> object:
    """With the types that Ansible gives it. A value with a part that only Ansible can work out is `Unreadable`."""
    if isinstance(value, Unquoted) and re.fullmatch(r"[+-]?[0-9.][0-9a-fA-Fx._]{0,30}|[a-zA-Z]{2,5}", value):
        with suppress(ValueError, yaml.YAMLError):
            return yaml.safe_load(str(value))
    if not isinstance(value, dict | list):
        return str(value) if isinstance(value, str) else value
    parts = list(map(_as_data, value.values() if isinstance(value, dict) else value))
    unreadable = next((part for part in parts if isinstance(part, Unreadable)), None)
    return unreadable or (dict(zip(value, parts, strict=True)) if isinstance(value, dict) else parts)
