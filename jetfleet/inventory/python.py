"""A pyinfra inventory. pyinfra replaces a group's dictionary with a host's, so the layers are merged here."""

import ast
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pyinfra.api import Inventory

from jetfleet.host_data import KEY
from jetfleet.inventory.target import Target
from jetfleet.settings.merge import Located, merge


def targets_of(inventory: Inventory, path: Path | None) -> list[Target]:
    members = {name: {host.name for host in hosts} for name, hosts in inventory.groups.items()}
    # pyinfra's groups do not nest, so a group counts as the parent of those whose hosts it all has.
    depth = {name: sum(hosts < others for others in members.values()) for name, hosts in members.items()}
    literals = list(_dictionaries(path)) if path else []

    def layer(owner: str, data: Mapping[str, Any]) -> Iterator[tuple[str, Mapping[str, Any]]]:
        if KEY in data:
            place = f"{path} ({owner})" if path else owner
            yield place, _locate(data, place, literals, only=KEY)

    everyone = list(layer("all", inventory.get_data()))
    of_group = {name: list(layer(f"group {name}", inventory.get_group_data(name))) for name in members}
    overrides = list(layer("--data", inventory.get_override_data()))
    targets = []
    for host in inventory:
        groups = sorted(dict.fromkeys(host.groups), key=depth.__getitem__)
        layers = everyone + [found for group in groups for found in of_group[group]]
        layers += [*layer(f"host {host.name}", host.host_data), *overrides]
        connection = {key: value for key, value in host.data.dict().items() if key != KEY}
        targets.append(Target(host.name, tuple(groups), connection, merge(layers)))
    return targets


def _dictionaries(path: Path) -> Iterator[dict[object, str]]:
    """Each dictionary literal in the file, as its keys and their places."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Dict):
            yield {key.value: f"{path}:{key.lineno}" for key in node.keys if isinstance(key, ast.Constant)}


def _locate(data: Mapping[str, Any], place: str, literals: list[dict[object, str]], only: str = "") -> Located:
    """Python keeps no line numbers for data. Where exactly one literal has these keys, that is where they are."""
    matches = [literal for literal in literals if literal.keys() == data.keys()]
    located = Located()
    for key in [only] if only else data:
        value, located.places[key] = data[key], matches[0][key] if len(matches) == 1 else place
        is_plain = isinstance(value, Mapping) and not isinstance(value, Located)
        located[key] = _locate(value, place, literals) if is_plain else value
    return located
