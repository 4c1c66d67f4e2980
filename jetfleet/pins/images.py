"""The exact image that a name stands for: in a registry, or in the workstation's Docker."""

import hashlib
import json
import re
import urllib.error
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.parse import urlencode, urlsplit

from jetfleet.errors import HostError
from jetfleet.files.helper.core import download
from jetfleet.files.helper.core.errors import Failure
from jetfleet.pins import programs
from jetfleet.pins.lockfile import Pin, PinnedFile
from jetfleet.pins.origins import Blob
from jetfleet.pins.pins import Pins
from jetfleet.settings.images import Reference
from jetfleet.settings.schema import Mirrors

ARCHITECTURES = {"aarch64": "arm64", "x86_64": "amd64"}
MANIFEST_TYPES = ", ".join(
    f"application/vnd.{kind}+json"
    for kind in (
        "oci.image.index.v1",
        "oci.image.manifest.v1",
        "docker.distribution.manifest.list.v2",
        "docker.distribution.manifest.v2",
    )
)


@dataclass(frozen=True)
class Repository:
    """Read without logging in."""

    name: str
    """As `docker pull` takes it."""
    url: str

    @classmethod
    def of(cls, reference: Reference, mirrors: Mirrors) -> "Repository":
        if mirror := mirrors.images.get(reference.registry):
            parts = urlsplit(mirror)
            path = f"{parts.path}/{reference.repository}"
            return cls(f"{parts.netloc}{path}", f"{parts.scheme}://{parts.netloc}/v2{path}")
        host = "registry-1.docker.io" if reference.registry == "docker.io" else reference.registry
        return cls(f"{reference.registry}/{reference.repository}", f"https://{host}/v2/{reference.repository}")

    def blob(self, file: PinnedFile, with_token: bool) -> Blob:
        """A token lasts minutes, so each download gets its own."""
        url = f"{self.url}/blobs/sha256:{file.sha256}"
        return Blob(file.path, file.sha256, file.size, url, self._token(url) if with_token else None)

    def describe(self, version: str, architecture: str) -> Pin:
        digest, manifest = self._document(f"manifests/{version}")
        if "manifests" in manifest:
            offered = {m.get("platform", {}).get("architecture"): m["digest"] for m in manifest["manifests"]}
            if architecture not in offered:
                raise HostError(f"{self.name}:{version} has no image for {architecture}.")
            digest, manifest = self._document(f"manifests/{offered[architecture]}")
        _require_architecture(self.name, self._document(f"blobs/{manifest['config']['digest']}")[1], architecture)
        parts = [("config", manifest["config"]), *(("layer", layer) for layer in manifest["layers"])]
        files = [PinnedFile(path=role, size=p["size"], sha256=p["digest"].removeprefix("sha256:")) for role, p in parts]
        return Pin(files=files, facts={"digest": digest})

    def _document(self, path: str) -> tuple[str, dict[str, Any]]:
        url = f"{self.url}/{path}"
        try:
            with download.open_url(url, self._token(url), {"Accept": MANIFEST_TYPES}) as response:
                content = response.read(4 << 20)
            document = dict(json.loads(content))
        except (OSError, HTTPException, ValueError) as error:
            raise self._could_not_ask(error) from None
        digest = f"sha256:{hashlib.sha256(content).hexdigest()}"
        if "sha256:" in path and not path.endswith(digest):
            raise HostError(f"{url} has the digest {digest}. Check the mirror.")
        return digest, document

    def _token(self, url: str) -> str | None:
        try:
            try:
                download.open_url(url, None, {"Accept": MANIFEST_TYPES}, method="HEAD").close()
                return None
            except urllib.error.HTTPError as error:
                challenge = dict(re.findall(r'(\w+)="([^"]*)"', error.headers.get("WWW-Authenticate", "")))
                if error.code != 401 or not challenge.get("realm", "").startswith(("http://", "https://")):
                    return None
            with download.open_url(f"{challenge.pop('realm')}?{urlencode(challenge)}") as response:
                granted = json.load(response)
            return str(granted.get("token") or granted["access_token"])
        except (OSError, HTTPException, ValueError, KeyError) as error:
            raise self._could_not_ask(error) from None

    def _could_not_ask(self, error: Exception) -> HostError:
        return HostError(
            f"The workstation could not get {self.name}: {error}.\n"
            "Check the name and tag. Pull a private image on the workstation, and set image: {workstation: NAME}."
        )


def in_registry(pins: Pins, reference: Reference, machine: str, mirrors: Mirrors) -> Pin:
    architecture, repository = ARCHITECTURES.get(machine, machine), Repository.of(reference, mirrors)
    return pins.get(_key(reference, machine), lambda: repository.describe(reference.version, architecture))


def is_pinned(pins: Pins, reference: Reference, machine: str) -> bool:
    return _key(reference, machine) in pins.saved and not pins.upgrade


def _key(reference: Reference, machine: str) -> str:
    return f"image {reference} {ARCHITECTURES.get(machine, machine)}"


def on_workstation(pins: Pins, name: str, machine: str) -> str:
    """Its id."""
    architecture = ARCHITECTURES.get(machine, machine)

    def look_up() -> Pin:
        try:
            (found,) = json.loads(programs.run(["docker", "image", "inspect", "--", name]))
        except Failure as failure:
            raise HostError(f"The workstation's Docker cannot give {name}: {failure}") from None
        _require_architecture(name, {"architecture": found["Architecture"]}, architecture)
        return Pin(facts={"digest": found["Id"]})

    return str(pins.get(f"image on the workstation {name} {architecture}", look_up).facts["digest"])


def _require_architecture(name: str, config: dict[str, Any], architecture: str) -> None:
    if config.get("architecture") != architecture:
        raise HostError(f"{name} is an image for {config.get('architecture')}; this board is {architecture}.")
