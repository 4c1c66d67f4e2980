"""An Ansible YAML inventory with its group_vars/ and host_vars/, in Ansible's order of precedence."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jetfleet.errors import InventoryError
from jetfleet.host_data import KEY, OBSTACLE_KEY, Password
from jetfleet.inventory import yaml_file
from jetfleet.inventory.ansible_groups import Groups, Member, as_mapping
from jetfleet.inventory.target import Target, warn_of_orphans
from jetfleet.settings.merge import Located, Unreadable, merge

EXTENSIONS = ("", ".yml", ".yaml", ".json")
# pyinfra's name: the variables that set it. As in Ansible, the last one that is defined wins.
CONNECTION = {
    "ssh_hostname": ("ansible_host", "ansible_ssh_host"),
    "ssh_port": ("ansible_port", "ansible_ssh_port"),
    "ssh_user": ("ansible_user", "ansible_ssh_user"),
    "ssh_key": ("ansible_private_key_file", "ansible_ssh_private_key_file"),
    "ssh_password": ("ansible_password", "ansible_ssh_pass", "ansible_ssh_password"),
    "_sudo_password": ("ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"),
    "ssh_config_file": ("ssh_config_file",),
    "ssh_known_hosts_file": ("ssh_known_hosts_file",),
    "ssh_strict_host_key_checking": ("ssh_strict_host_key_checking",),
}
PATHS = ("ssh_key", "ssh_config_file", "ssh_known_hosts_file")
# Ignoring these could lead to another machine than the one that Ansible reaches.
OTHER_ROUTES = {
    "ansible_connection": r"^(?!(ansible\.builtin\.)?(ssh|smart|paramiko|paramiko_ssh)$)",
    **dict.fromkeys(
        ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"), r"(?i:proxy)|(^| )-[JF]"
    ),
}
READ = {KEY, *OTHER_ROUTES, *(name for names in CONNECTION.values() for name in names)}


class VarsFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names = set(os.listdir(folder)) if folder.is_dir() else set()
        self.loaded: dict[str, list[Located]] = {}

    def of(self, member: Member) -> list[Located]:
        if member.name not in self.loaded:
            present = [member.name + extension for extension in EXTENSIONS if member.name + extension in self.names]
            self.loaded[member.name] = list(self._read(self.folder / present[0])) if present else []
        return self.loaded[member.name]

    def warn_of_orphans(self, kind: str, members: Iterable[str]) -> None:
        known = {member + extension for member in members for extension in EXTENSIONS}
        warn_of_orphans(kind, (self.folder / name for name in sorted(self.names - known)))

    def _read(self, path: Path) -> Iterator[Located]:
        if path.is_dir():
            for child in sorted(path.iterdir()):
                if not child.name.startswith(".") and not child.name.endswith("~") and child.suffix in EXTENSIONS:
                    yield from self._read(child)
            return
        content = yaml_file.read(path)
        # Ansible's convention: such a file holds only vault_* variables, reached through templates, which we refuse.
        if content is yaml_file.ENCRYPTED and path.stem == "vault":
            logging.getLogger("pyinfra").warning(f"{path} is encrypted and is not read.")
        else:
            yield as_mapping(content, str(path), "the file")


def read(path: Path) -> list[Target]:
    inventory = Groups(path)
    group_vars, host_vars = VarsFolder(path.parent / "group_vars"), VarsFolder(path.parent / "host_vars")
    merged: dict[tuple[int, ...], Located] = {}
    targets = []
    for host in inventory.hosts.values():
        groups = inventory.of(host)
        layers = [layer for group in groups for layer in group.variables]
        layers += [layer for group in groups for layer in group_vars.of(group)]
        layers += host.variables + host_vars.of(host)
        ours = [layer for layer in layers if KEY in layer]
        if (same := tuple(map(id, ours))) not in merged:
            merged[same] = merge(("", _pick([layer], {KEY})) for layer in ours)
        connection = _connection(_pick(layers, READ), path.parent, strict=KEY in merged[same])
        names = tuple(group.name for group in groups if group.name != "all")
        targets.append(Target(host.name, names, connection, merged[same], layers))
    group_vars.warn_of_orphans("group", inventory.groups)
    host_vars.warn_of_orphans("host", inventory.hosts)
    return targets


def _pick(layers: list[Located], keys: set[str]) -> Located:
    picked = Located()
    for layer in layers:
        for key in keys.intersection(layer):
            picked.take(key, layer)
    return picked


def _connection(variables: Located, folder: Path, strict: bool) -> dict[str, Any]:
    """A host with no settings is never deployed to, so what cannot be read for it is no error yet."""
    connection: dict[str, Any] = {}

    @contextmanager
    def noted() -> Iterator[None]:
        try:
            yield
        except InventoryError as error:
            if strict:
                raise
            connection[OBSTACLE_KEY] = str(error)

    for setting, names in CONNECTION.items():
        if name := next((name for name in reversed(names) if variables.get(name) is not None), None):
            with noted():
                connection[setting] = _convert(setting, name, variables, folder)
    for name in [name for name in OTHER_ROUTES if variables.get(name) is not None]:
        with noted():
            if re.search(OTHER_ROUTES[name], _text(name, variables)):
                raise InventoryError(
                    f"{variables.places[name]}: {name} asks for a way to the host that jetfleet does not take.\n"
                    "jetfleet uses SSH. Put jump hosts and proxies in ~/.ssh/config."
                )
    return connection


def _text(name: str, variables: Located) -> str:
    value = variables[name]
    if isinstance(value, Unreadable):
        raise value.refusal(variables.places[name], name)
    if not isinstance(value, str):
        raise InventoryError(f"{variables.places[name]}: {name} is not text. Put it in quotes.")
    return value


def _convert(setting: str, name: str, variables: Located, folder: Path) -> object:
    text = _text(name, variables)
    if setting == "ssh_port":
        if not re.fullmatch(r"[0-9]{1,5}", text) or not 0 < int(text) < 65536:
            raise InventoryError(f"{variables.places[name]}: {name} is {text!r}; wanted a port from 1 to 65535.")
        return int(text)
    if setting in PATHS:
        # Ansible reads these from the working folder; a fleet folder should work from anywhere.
        given = Path(os.path.expanduser(text))
        return str((folder / given if (folder / given).exists() or not given.exists() else given).absolute())
    return Password(text) if setting.endswith("password") else text
