"""What no live release, previous release or named link uses."""

import os
import re
from contextlib import suppress
from typing import List, Set

from ..core import fs, jobs, layout
from ..core.errors import Failure
from ..core.typed import Progress, TypedDict
from ..host import users
from ..serving import releases
from ..store import images, roots, store, trees
from . import opencode

UNFINISHED = ("downloads", "work")
# All that jetfleet puts there is named by a checksum. Anything else is someone's own.
OURS = re.compile(r"([\w.-]+-)?([0-9a-f]{12}|[0-9a-f]{64})(\.new|\.old|\.part)?")


class Leftover(TypedDict):
    path: str
    bytes: int


def observe() -> List[Leftover]:
    # A download or build that is under way is not litter.
    paths = made([*store.areas(), *(() if jobs.running() else UNFINISHED)])
    for service in map(releases.Service, releases.names()):
        known = {record["cache"] for record in service.records()}
        names = [name for name in fs.names_in(service.caches) if name in known or OURS.fullmatch(name)]
        paths += [os.path.join(service.caches, name) for name in names]
    return [{"path": path, "bytes": fs.total_size(layout.stored(path))} for path in _unused(paths)]


def release_root(progress: Progress, link: str) -> None:
    """Takes a name away, and with it the folder that it led to, unless something else uses that."""
    path = roots.observe()[link]
    roots.unlink(link)
    with suppress(Failure):  # with a damaged record, nobody can tell
        remove(_unused([path] if path in made(store.areas()) else []))


def made(areas: List[str]) -> List[str]:
    paths = [os.path.join(area, name) for area in areas for name in fs.names_in(layout.stored(area))]
    return [path for path in paths if OURS.fullmatch(os.path.basename(path)) and _bears_our_mark(path)]


def _unused(paths: List[str]) -> List[str]:
    installed = opencode.installed()
    used: Set[str] = {*roots.observe().values(), installed["path"] if installed else ""}
    for service in map(releases.Service, releases.names()):
        if service.has_our_unit() and not service.current():
            raise Failure(f"The record of what service {service.name} uses is damaged. Deploy first, then prune.")
        for release in (service.current(), service.previous()) if service.is_deployed() else ():
            if release:
                used.update(release["needs"], [os.path.join(service.caches, release["cache"] or "")])
    return [path for path in paths if path not in used and not fs.mounts_in(layout.stored(path))]


def _bears_our_mark(path: str) -> bool:
    """A date of twelve digits looks like a checksum too."""
    if path.startswith("downloads/"):
        return len(os.path.basename(path)) >= 64
    if path.startswith("work/"):
        return os.lstat(layout.stored(path)).st_uid in users.our_numbers()
    return path.endswith((".new", ".old")) or os.path.exists(layout.stored(path, store.MANIFEST))


def remove(paths: List[str]) -> None:

    # An image that is built on another has to go first.
    for path in sorted(paths, key=lambda path: not path.startswith("images/derived-")):
        if path.startswith("images/"):
            images.remove(path)
        store.set_strays_aside(layout.stored(path))
        fs.remove(layout.stored(path))
        fs.remove(trees.original_of(path))
