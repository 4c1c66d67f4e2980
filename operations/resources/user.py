from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import gpu
from jetfleet.jetson.platform import Platform
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage


@dataclass(frozen=True)
class User(Resource):
    """A system account that cannot log in."""

    name: str
    groups: tuple[str, ...] = ()
    stage = Stage.USERS

    @property
    def identity(self) -> str:
        return self.name

    @classmethod
    def combine(cls, alike: Sequence["User"]) -> "User":
        return cls(alike[0].name, tuple(dict.fromkeys(group for user in alike for group in user.groups)))

    def queries(self, verify: bool) -> list[Call]:
        return [("users.observe", {"name": self.name})]

    def compare(self, found: list[Any]) -> list[Change]:
        account, label = found[0], f"user {self.name}"
        if account is None:
            return [Change("+", label, "does not exist")]
        if not account["ours"]:
            raise HostError(
                f"The account {self.name} exists, and jetfleet did not make it.\nRename it, or the service."
            )
        missing = [group for group in self.groups if group not in account["groups"]]
        return [Change("~", label, f"is not in group {', '.join(missing)}")] if missing else []

    def apply(self, device: Device, found: list[Any]) -> None:
        device.job("user", f"user {self.name}", "users.ensure", name=self.name, groups=self.groups)


# Services are jetfleet-<name>, so this can be none of theirs.
BUILDER = User("jetfleet_build")


def gpu_user(name: str, board: Platform, more: tuple[str, ...] = ()) -> User:
    return User(name, tuple(dict.fromkeys([*(group for group in gpu.GROUPS if group in board.groups), *more])))
