"""What failed releases wrote to a service's data. It is the user's, so only a purge deletes it."""

import os
import time
from typing import List

from ..core import fs
from ..core.typed import TypedDict
from ..store import copying
from .releases import Service


class SetAside(TypedDict):
    folder: str
    count: int
    bytes: int


def folder_of(service: Service) -> str:
    """Beside the data, where a rename reaches it, and the service does not."""
    return os.path.join(os.path.dirname(service.home), "jetfleet.set-aside", service.name)


def new_folder(service: Service) -> str:
    """Returns a name that is not taken, in a folder that only root can enter."""
    os.makedirs(os.path.dirname(folder_of(service)), 0o700, exist_ok=True)
    os.makedirs(folder_of(service), 0o700, exist_ok=True)
    return os.path.join(folder_of(service), new_name())


def new_name() -> str:
    """The date alone may repeat on a board with no clock battery."""
    return time.strftime("%Y%m%d-%H%M%S-") + os.urandom(3).hex()


def observe(service: Service) -> SetAside:
    folder = folder_of(service)
    names: List[str] = fs.names_in(folder)
    return {"folder": folder, "count": len(names), "bytes": copying.bytes_on_disk(folder) if names else 0}


def delete(service: Service) -> None:
    fs.remove(folder_of(service))
    parent = os.path.dirname(folder_of(service))
    if not fs.names_in(parent):
        fs.remove(parent)
