"""Deleting the data of services that are gone, and taking jetfleet off a board."""

import os
from contextlib import suppress
from typing import Dict, List

from ..core import fs, layout, systemd
from ..core.typed import Progress, TypedDict
from ..host import docker, users
from ..serving import nginx, probation, readers, releases
from ..serving.releases import Service
from ..store import store
from . import obstacles, prune


class Remains(TypedDict):
    bytes: int
    mounts: List[str]


def observe() -> Dict[str, Remains]:
    """The data of each service that has left anything."""
    services = map(Service, releases.names())
    return {
        s.name: {"bytes": fs.total_size(s.home) if _is_own(s) else 0, "mounts": fs.mounts_in(s.home)} for s in services
    }


def purge(progress: Progress, names: List[str]) -> None:
    for service in map(Service, names):
        fs.remove(service.home)
        _forget(service)
    readers.set_all()


def has_traces() -> bool:
    return bool(_stored()) or any(os.path.isfile(layout.stored(name)) for name in obstacles.FILES)


def everything(progress: Progress) -> None:
    """After its services, settings and links have gone. Data stays with its account, and so do others' files."""
    probation.end()
    for service in map(Service, releases.names()):
        _forget(service)
    folders = obstacles.own_folders()
    prune.remove(_stored())
    logs = [name for name in fs.names_in(layout.stored("logs")) if prune.OURS.fullmatch(name[: -len(".log")])]
    for name in (*obstacles.FILES, "tls", "originals", *(f"logs/{name}" for name in logs)):
        fs.remove(layout.stored(name))
    fs.remove(docker.CDI_DROP_IN)
    for user in (nginx.USER, "jetfleet_build"):
        users.remove(user)
    for folder in (*folders, layout.ROOT, os.path.dirname(docker.CDI_DROP_IN)):
        with suppress(OSError):
            os.rmdir(folder)
    systemd.reload()


def _stored() -> List[str]:
    return prune.made([*store.areas(), *prune.UNFINISHED])


def _is_own(service: Service) -> bool:
    """Whether a purge would delete anything: not of a disk that is mounted there, or that a link leads to."""
    return not os.path.islink(service.home) and os.path.realpath(service.home) not in fs.mounts_in(service.home)


def _forget(service: Service) -> None:
    for path in (service.caches, service.folder):
        fs.remove(path)
    if not fs.names_in(service.home):
        fs.remove(service.home)
        users.remove(service.user)
