"""What is in a venv, and the names that lead to venvs."""

import glob
import os
from typing import Dict, List

from . import fs, interpreter, layout


def installed(path: str) -> Dict[str, str]:
    sites = glob.glob(layout.stored(path, "lib/*/site-packages"))
    return {name: version for site in sites for name, version, _ in interpreter.distributions(site)}


def links() -> Dict[str, str]:
    folder = layout.stored("venvs")
    names = [name for name in fs.names_in(folder) if os.path.islink(os.path.join(folder, name))]
    return {name: os.path.normpath(os.path.join("venvs", os.readlink(os.path.join(folder, name)))) for name in names}


def link(wanted: Dict[str, str], unwanted: List[str]) -> None:
    found = links()
    os.makedirs(layout.stored("venvs"), exist_ok=True)
    for name in found.keys() & set(unwanted):
        os.unlink(layout.stored("venvs", name))
    for name, path in wanted.items():
        if found.get(name) != path:
            place, partial = layout.stored("venvs", name), layout.stored("venvs", "." + name)
            if name not in found and os.path.lexists(place):
                layout.set_aside(place)
            fs.remove(partial)
            os.symlink(os.path.join("..", path), partial)
            os.rename(partial, place)
    fs.sync(layout.stored("venvs"))
