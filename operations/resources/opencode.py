import json
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper import layout
from jetfleet.files.helper.errors import Failure
from jetfleet.jetson.tables import OPENCODE_PACKAGES, OPENCODE_VERSION
from jetfleet.operations import opencode_config
from jetfleet.operations.device import Device
from jetfleet.operations.report import Change
from jetfleet.operations.resources.base import Call, Resource, Stage
from jetfleet.operations.resources.stored import StoredFolder
from jetfleet.pins import programs
from jetfleet.pins.origins import Blob


@dataclass(frozen=True)
class OpenCodeProgram(StoredFolder):
    """The one file in its npm package, so a board needs no Node."""

    machine: str
    stage = Stage.SOURCES
    label = f"tool opencode {OPENCODE_VERSION}"

    @property
    def path(self) -> str:
        return f"tools/opencode-{OPENCODE_PACKAGES[self.machine][1][:12]}"

    def create(self, device: Device) -> None:
        (package, sha256), mirror = OPENCODE_PACKAGES[self.machine], device.settings.mirrors.npm

        def pack(path: Path) -> None:
            device.report(self.label, "downloading")
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                try:
                    programs.run(["npm", "pack", f"{package}@{OPENCODE_VERSION}"], cwd=Path(scratch))
                except Failure as failure:
                    raise Failure(
                        f"{failure}\nInstall npm there, or set mirrors.npm to a registry's address."
                    ) from None
                next(Path(scratch).iterdir()).rename(path)

        if mirror:
            blob = Blob(package, sha256, url=f"{mirror}/{package}/-/{package}-{OPENCODE_VERSION}.tgz")
        else:
            blob = Blob(package, sha256, local=device.run.pins.depot.once(sha256, pack, device.progress(self.label)))
        device.fetch(self.label, blob)
        device.job("unpack", self.label, "opencode.unpack", path=self.path, sha256=sha256)


@dataclass(frozen=True)
class OpenCode(Resource):
    """With no user, nobody has it. Where the inventory does not name it, whoever has it keeps it."""

    user: str | None = None
    program: OpenCodeProgram | None = None
    keys: dict[str, Any] | None = None
    is_named: bool = True
    stage = Stage.NAMES
    identity = "opencode"

    def prerequisites(self) -> list[Resource]:
        return [self.program] if self.program else []

    def queries(self, verify: bool) -> list[Call]:
        return [("opencode.observe", {"user": self.user})]

    def compare(self, found: list[Any]) -> list[Change]:
        former = self._former_user(found[0])
        changes = [Change("-", "opencode", f"is no longer wanted for {former}")] if former else []
        if not (self.program and self.keys):
            return changes
        if not (home := found[0]["homes"].get(self.user)):
            raise HostError(f"This board has no user {self.user}.\nCheck opencode.user.")
        if home["link"] and not home["link"].startswith(layout.ROOT):
            raise HostError(f"{home['link_path']} exists, and jetfleet did not make it.\nMove it away.")
        theirs = _parsed(home)
        wanted = opencode_config.merged(theirs, self.keys)
        differing = [key for key in wanted if json.dumps(theirs.get(key)) != json.dumps(wanted[key])]
        if home["link"] != f"{self.program.folder}/opencode" or not found[0]["installed"]:
            return [*changes, Change("+", "opencode", f"is not set up for {self.user}")]
        reason = f"has other settings in {home['path']} ({', '.join(differing)})"
        return [*changes, Change("~", "opencode", reason)] if differing else changes

    def surveyed(self, device: Device, found: list[Any]) -> None:
        if found[0]["installed"] and not self.is_named:
            device.outcome.leave(["opencode. To remove it, set opencode to null."])

    def apply(self, device: Device, found: list[Any]) -> None:
        homes = found[0]["homes"]
        if former := self._former_user(found[0]):
            config = None
            with suppress(HostError):
                if former in homes and homes[former]["config"]:
                    config = _text(opencode_config.without_ours(_parsed(homes[former])))
            device.job("opencode", "opencode", "opencode.apply", user=former, config=config, path=None)
        if self.program and self.keys:
            config = _text(opencode_config.merged(_parsed(homes[self.user]), self.keys))
            device.job("opencode", "opencode", "opencode.apply", user=self.user, config=config, path=self.program.path)

    def _former_user(self, state: dict[str, Any]) -> str | None:
        user: str | None = state["installed"] and state["installed"]["user"]
        return user if user != self.user and self.is_named else None


def _text(config: dict[str, Any]) -> str:
    """In the order that it has: of two permissions that match, the last one wins."""
    return json.dumps(config, indent=2, ensure_ascii=False) + "\n"


def _parsed(home: dict[str, Any]) -> dict[str, Any]:
    try:
        config = json.loads((home["config"] or "").lstrip("\ufeff").strip() or "{}")
        shapes = {"provider": dict, "permission": dict | str}
        if not isinstance(config, dict) or any(not isinstance(config.get(k, {}), kind) for k, kind in shapes.items()):
            raise ValueError("it has the wrong shape")
    except ValueError as error:
        raise HostError(
            f"{home['path']} is not plain JSON ({error}), so it is left alone.\n"
            "Correct it. Settings with comments can go in opencode.jsonc beside it."
        ) from None
    return config
