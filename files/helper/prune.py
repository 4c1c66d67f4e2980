"""What neither a live nor a previous release uses."""

import os
import re
from typing import List, Set

from . import fs, jobs, layout, opencode, releases, store, users, venv_state
from .errors import Failure
from .fs import Json

AREAS = ("apps", "builds", "images", "links", "models", "pythons", "tools", "downloads", "work")
# All that jetfleet puts there is named by a checksum. Anything else is someone's own.
OURS = re.compile(r"([\w.-]+-)?([0-9a-f]{12}|[0-9a-f]{64})(\.new|\.old|\.part)?")


def observe() -> List[Json]:
    used: Set[str] = {*venv_state.links().values(), (opencode.installed() or {}).get("path", "")}
    caches: List[str] = []
    for service in map(releases.Service, releases.names()):
        if service.has_our_unit() and not service.release("current"):
            raise Failure(f"The record of what service {service.name} uses is damaged. Deploy first, then prune.")
        for which in ("current", "previous") if service.is_deployed() else ():
            release = service.release(which) or {}
            used.update(release.get("needs", []), [os.path.join(service.caches, release.get("cache") or "")])
        known = {record["cache"] for record in service.records()}
        names = [name for name in fs.names_in(service.caches) if name in known or OURS.fullmatch(name)]
        caches += [os.path.join(service.caches, name) for name in names]
    # A download or build that is under way is not litter.
    paths = made([area for area in AREAS if not (area in ("downloads", "work") and jobs.running())]) + caches
    unused = [path for path in paths if path not in used and not fs.mounts_in(layout.stored(path))]
    return [{"path": path, "bytes": fs.total_size(layout.stored(path))} for path in unused]


def made(areas: List[str]) -> List[str]:
    paths = [os.path.join(area, name) for area in areas for name in fs.names_in(layout.stored(area))]
    return [path for path in paths if OURS.fullmatch(os.path.basename(path)) and _bears_our_mark(path)]


def _bears_our_mark(path: str) -> bool:
    """A date of twelve digits looks like a checksum too."""
    if path.startswith("downloads/"):
        return len(os.path.basename(path)) >= 64
    if path.startswith("work/"):
        return os.lstat(layout.stored(path)).st_uid in users.our_numbers()
    return path.endswith((".new", ".old")) or os.path.exists(layout.stored(path, store.MANIFEST))


def remove(paths: List[str]) -> None:
    from . import images, trees

    # An image that is built on another has to go first.
    for path in sorted(paths, key=lambda path: not path.startswith("images/derived-")):
        if path.startswith("images/"):
            images.remove(path)
        store.set_strays_aside(layout.stored(path))
        fs.remove(layout.stored(path))
        fs.remove(trees.original_of(path))
