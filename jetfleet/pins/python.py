"""Locking a venv's packages for one kind of board, around the torch that suits it."""

import email
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from jetfleet.errors import HostError
from jetfleet.files.helper.core.errors import Failure
from jetfleet.jetson.interpreter import Interpreter
from jetfleet.jetson.tables import ADDED_PACKAGES, PYPI_AS_OF
from jetfleet.jetson.torch import FAMILY, TorchBuild
from jetfleet.pins.credentials import Credentials
from jetfleet.pins.lockfile import Pin
from jetfleet.pins.origins import Blob
from jetfleet.pins.pins import Pins
from jetfleet.pins.project import Project, uv_settings
from jetfleet.pins.python_files import (
    NO_SUCH_BUILD,
    as_blob,
    as_pin,
    credentials_of,
    on_workstation,
    without_credentials,
)
from jetfleet.pins.uv import Package, Resolver
from jetfleet.settings.schema import Mirrors
from jetfleet.text import fingerprint


@dataclass(frozen=True)
class Needs:
    project: Project
    requirements: tuple[str, ...] = ()
    files: tuple[str, ...] | None = ()
    """In the project. None stands for whichever of the usual files it has."""
    extras: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    always_torch: bool = False
    excluded: tuple[str, ...] = ()
    is_ours: bool = False
    """Whether jetfleet chose the project, and so has to choose the versions that it leaves open."""


@dataclass(frozen=True)
class Locked:
    pin: Pin
    project: Project = field(compare=False)
    credentials: Callable[[], Credentials] = field(compare=False)

    @property
    def packages(self) -> dict[str, str]:
        return dict(self.pin.facts.get("packages", {}))

    @property
    def torch(self) -> list[str]:
        """Those of torch, torchvision and torchaudio that the venv has, inherited or installed."""
        return list(self.pin.facts.get("torch", []))

    @property
    def folders(self) -> list[str]:
        """The project's own packages, which run from its source."""
        return list(self.pin.facts.get("folders", []))

    @property
    def size(self) -> int:
        return sum(file.size or 0 for file in self.pin.files)

    def blobs(self) -> list[Blob]:
        return [as_blob(file, self.project, self.credentials) for file in self.pin.files]


def lock(pins: Pins, name: str, needs: Needs, python: Interpreter, torch: TorchBuild, mirrors: Mirrors) -> Locked:
    project, family = needs.project, f"python {name} {python.tag}"
    asked = (project.place, project.subdir, needs.requirements, needs.files, needs.extras, needs.overrides)
    key = f"{family} {fingerprint(asked, needs.always_torch, torch.identity, mirrors.python, mirrors.http)}"
    credentials = credentials_of(pins, key, lambda: [*needs.requirements, *project.texts(needs.files)])

    def look_up() -> Pin:
        known = credentials()
        with Resolver.open(python, mirrors.python) as resolver:
            # A changed requirement should move only what it has to.
            relatives = [pin for other, pin in pins.saved.items() if other.startswith(family)]
            relatives = [] if pins.upgrade else [*relatives, pins.saved.get(key, Pin())]
            locked = {n: v for pin in relatives for n, v in pin.facts.get("packages", {}).items()}
            added = {
                name: ADDED_PACKAGES[name] for name in needs.requirements if needs.is_ours and name in ADDED_PACKAGES
            }
            resolver.preferences, resolver.excluded = added | locked | torch.preferences(locked), needs.excluded
            resolver.options = ["--refresh"] if pins.upgrade else []
            # A mirror need not say when a file was published.
            resolver.as_of = PYPI_AS_OF if needs.is_ours and not (pins.upgrade or mirrors.python or locked) else None
            try:
                return without_credentials(_Locking(pins, needs, resolver, torch, mirrors).pin(), known)
            except Failure as failure:
                raise HostError(f"The packages of {name} cannot be locked for {python}:\n{failure}") from None

    state = pins.once(f"state {asked}", lambda: project.state(needs.files))
    return Locked(pins.get(key, look_up, state), project, credentials)


def lock_additions(pins: Pins, image: str, wanted: tuple[str, ...], python: Interpreter, index: str | None) -> Locked:
    """What has to be added to an image. All that is in it stays at its version."""
    project, names = (
        Project.beside_inventory(pins),
        (re.sub(r"\s*@.*", f"@{fingerprint(line)}", line) for line in wanted),
    )
    key = f"pip {' '.join(names)} {fingerprint(image, index)}"
    credentials = credentials_of(pins, key, lambda: wanted)

    def look_up() -> Pin:
        known = credentials()
        with Resolver.open(python, index) as resolver:
            for name, installed in python.packages.items():
                resolver.stub(name, installed["version"], installed["extras"])
            try:
                packages = resolver.resolve(wanted, root=project.folder)
                return without_credentials(as_pin(pins, packages, project, python, index), known)
            except Failure as failure:
                raise HostError(f"{', '.join(wanted)} cannot be added to what the image has:\n{failure}") from None

    return Locked(pins.get(key, look_up), project, credentials)


def locate(pins: Pins, requirement: str, sha256: str, python: Interpreter, index: str | None) -> Blob:
    """The address of one of jetfleet's own tools, whose checksum it knows."""
    # Each has one wheel that runs on every board.
    oldest = replace(python, version="3.8", glibc=17)

    def look_up() -> Blob:
        with Resolver.open(oldest, index) as resolver:
            try:
                (package,) = resolver.resolve([requirement], ["--no-deps", "--only-binary=:all:"]).values()
            except Failure as failure:
                raise HostError(f"The workstation could not find {requirement}: {failure}") from None
        assert package.file
        return Blob(package.file.path, sha256, package.file.size, package.file.url)

    return pins.once(f"tool {requirement} {python.machine} {index}", look_up)


@dataclass(frozen=True)
class _Locking:
    pins: Pins
    needs: Needs
    resolver: Resolver
    torch: TorchBuild
    mirrors: Mirrors

    def pin(self) -> Pin:
        # First with any torch at all, only to learn whether one is wanted.
        for name in FAMILY:
            self.resolver.stub(name, NO_SUCH_BUILD)
        packages = self._resolve([], [], [*self._overrides(without=FAMILY), *FAMILY])
        # transformers does not ask for torch, but imports the one that it finds.
        sees_torch = "transformers" in packages and bool(self.torch.inherited)
        wanted = [name for name in FAMILY if name in packages]
        if wanted or sees_torch or self.needs.always_torch:
            # That numpy has no wheels for later Pythons.
            if "numpy" not in packages and self.resolver.interpreter.release <= (3, 13):
                self.resolver.preferences = {"numpy": ADDED_PACKAGES["numpy"], **self.resolver.preferences}
            packages = self._resolve_with_torch(sorted({"torch", *wanted}), "transformers" in packages)
        pin = as_pin(self.pins, packages, self.needs.project, self.resolver.interpreter, self.mirrors.python)
        if torch := [name for name in FAMILY if name in packages]:
            pin.facts["torch"] = torch
        return pin

    def _resolve_with_torch(self, family: list[str], has_transformers: bool) -> dict[str, Package]:
        torch = self.torch
        wheels = {name: wheel for member in family for name, wheel in self._shelve(member).items()}
        # An override would let a package that needs numpy 2 in beside numpy 1.
        overrides = self._overrides(without=("numpy", *FAMILY) if torch.numpy_1 else FAMILY)
        # With this extra, transformers says itself which torch each of its releases needs.
        overrides = [re.sub(r"^transformers(?![\w\[.-])", "transformers[torch]", line) for line in overrides]
        additions = ["torch", "numpy", *(["transformers[torch]"] if has_transformers else [])]
        try:
            packages = self._resolve(additions, [*torch.versions, *(["numpy<2"] if torch.numpy_1 else [])], overrides)
        except Failure as failure:
            raise Failure(f"{failure}\nThis board's torch is {torch}. Loosen the requirement, or set torch.") from None
        packages |= wheels
        for file in (package.file for name in FAMILY if (package := packages.get(name)) and package.file):
            if not re.search(torch.wheel_pattern, file.path):
                raise Failure(f"{torch.index} offers {file.path}, which is not built for this board. Set torch.")
        return packages | (self.resolver.resolve(torch.libraries, ["--no-deps"]) if torch.libraries else {})

    def _shelve(self, name: str) -> dict[str, Package]:
        """NVIDIA's builds are numbered like 2.1.0a0+41361538, which a plain torch>=2.1 would rule out.

        A stub with the final number stands in for one. If that is a wheel to install, it is returned.
        """
        torch, resolver = self.torch, self.resolver
        wheels = {str(parse_wheel_filename(_unquoted_name(url))[0]): url for url in torch.wheels}
        if name in torch.inherited:
            resolver.stub(name, Version(torch.inherited[name]).base_version)
        elif name in wheels:
            url = wheels[name] if "://" in wheels[name] else (self.pins.folder / wheels[name]).resolve().as_uri()
            resolver.from_file(name, self.mirrors.http_url(url))
            if (version := parse_wheel_filename(_unquoted_name(url))[1]).is_prerelease:
                wheel = resolver.resolve([name], ["--no-deps"])
                resolver.stub(name, version.base_version, self._requirements_of(wheel[name]))
                return wheel
        elif torch.index:
            resolver.from_index(name, self.mirrors.http_url(torch.index))
        else:
            raise Failure(torch.lacks(name))
        return {}

    def _requirements_of(self, wheel: Package) -> list[str]:
        assert wheel.file
        with zipfile.ZipFile(on_workstation(self.pins, wheel.file)) as archive:
            name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            return email.message_from_bytes(archive.read(name)).get_all("Requires-Dist", [])

    def _setting(self, name: str) -> list[str]:
        return [line for path in self.needs.project.files(self.needs.files) for line in uv_settings(path).get(name, [])]

    def _overrides(self, without: tuple[str, ...]) -> list[str]:
        lines = [*self._setting("override-dependencies"), *self.needs.overrides]
        try:
            return [line for line in lines if canonicalize_name(Requirement(line).name) not in without]
        except (InvalidRequirement, TypeError) as error:
            raise Failure(f"override-dependencies cannot be read: {error}") from None

    def _resolve(self, additions: list[str], constraints: list[str], overrides: list[str]) -> dict[str, Package]:
        needs = self.needs
        arguments = [*map(str, needs.project.files(needs.files)), *(f"--extra={extra}" for extra in needs.extras)]
        arguments += [f"--no-sources-package={name}" for name in FAMILY]
        constraints = [*self._setting("constraint-dependencies"), *constraints]
        requirements = [*needs.requirements, *additions]
        return self.resolver.resolve(requirements, arguments, constraints, overrides, needs.project.folder)


def _unquoted_name(url: str) -> str:
    return url.partition("#")[0].rpartition("/")[2].replace("%2B", "+")
