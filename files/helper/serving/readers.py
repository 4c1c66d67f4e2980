"""Who may read a source tree: root, and the services that have a release which needs it."""

import os
import pwd
import struct
from contextlib import suppress
from typing import Dict, List, Optional, Set

from ..core import fs, layout
from . import releases
from .releases import Service

ACL = "system.posix_acl_access"
OWNER, USER, GROUP, MASK, OTHERS = 1, 2, 4, 16, 32
NO_ID = 0xFFFFFFFF


def are_right(service: Service, needs: List[str]) -> bool:
    trees = [layout.stored(path) for path in needs if path.startswith("apps/")]
    return all(_is_for(tree, _uids(service)) for tree in trees if os.path.isdir(tree))


def set_all() -> None:
    """Several services may share a tree, so this is an ACL and not a group."""
    readers: Dict[str, Set[int]] = {}
    for service in map(Service, releases.names()):
        for path in (path for record in service.records() for path in record["needs"]):
            readers.setdefault(path, set()).update(_uids(service))
    for name in fs.names_in(layout.stored("apps")):
        tree, uids = layout.stored("apps", name), readers.get("apps/" + name, set())
        if (uids or os.path.exists(tree + "/.manifest.json")) and acl_of(tree) != _acl(uids):
            os.setxattr(tree, ACL, _acl(uids))


def let_in(user: str, paths: List[str]) -> None:
    """Until the next switch. It passes over the folders that everyone may read."""
    for tree in (layout.stored(path) for path in paths if path.startswith("apps/")):
        uids = {uid for kind, _, uid in struct.iter_unpack("<HHI", acl_of(tree)[4:]) if kind == USER}
        os.setxattr(tree, ACL, _acl(uids | {pwd.getpwnam(user).pw_uid}))


def _acl(uids: Set[int]) -> bytes:
    entries = [(OWNER, 7, NO_ID), *((USER, 5, uid) for uid in sorted(uids))]
    entries += [(GROUP, 0, NO_ID), (MASK, 5, NO_ID), (OTHERS, 0, NO_ID)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def live_source(service: str, unless: str) -> Optional[Dict[str, str]]:
    """The checksum of each file of the service's source, if the tree `unless` is still to be made."""
    release = None if os.path.isdir(layout.stored(unless)) else Service(service).current()
    path = release["summary"].get("source") if release else None
    files = (fs.read_json(layout.stored(path, ".manifest.json")) or {}).get("files") if path else None
    return files and {name: entry["sha256"] for name, entry in files.items() if "sha256" in entry}


def _uids(service: Service) -> Set[int]:
    with suppress(KeyError):
        return {pwd.getpwnam(service.user).pw_uid}
    return set()


def acl_of(tree: str) -> bytes:
    with suppress(OSError):
        return os.getxattr(tree, ACL)
    return b""


def _is_for(tree: str, uids: Set[int]) -> bool:
    entries = set(struct.iter_unpack("<HHI", acl_of(tree)[4:]))
    return entries >= {(MASK, 5, NO_ID), (OTHERS, 0, NO_ID), *((USER, 5, uid) for uid in uids)}
