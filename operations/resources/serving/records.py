"""A release as a board stores it. Its id follows from the record alone, so old records can be worked with too."""

import hashlib
from collections.abc import Mapping
from functools import cache

from jetfleet.files.helper.core import secrets_seen
from jetfleet.files.helper.serving.formats import ReleaseRecord
from jetfleet.files.helper.serving.releases import secrets_of
from jetfleet.rendering import render
from jetfleet.text import fingerprint


def variables(record: ReleaseRecord) -> dict[str, str]:
    return secrets_seen.variables(record["env"])


def secrets(record: ReleaseRecord | None) -> dict[str, str]:
    return secrets_of(record) if record else {}


def identity(record: ReleaseRecord, with_secrets: bool = True) -> str:
    hidden = {name: _stretched(value) if with_secrets else "" for name, value in secrets(record).items()}
    gate, api, health = record["gate"], record["api"], record["gate"]["health"]
    proof = (
        health.get("path", ""),
        health.get("command", []),
        gate["loopback"],
        api and (gate["request"], api["context"]),
    )
    return fingerprint(_unit(record, "ID"), variables(record) | hidden, record["port"], proof, record["needs"])


def identified(record: ReleaseRecord) -> ReleaseRecord:
    return record | {"id": (release := identity(record)), "unit": _unit(record, release)}


def with_secrets(record: ReleaseRecord, values: Mapping[str, str]) -> ReleaseRecord:
    """The same release with other values for its secrets."""
    before = secrets(record)
    changed = {name: values[name] for name in before if values.get(name, before[name]) != before[name]}
    if not changed:
        return record
    gate, health = record["gate"], record["gate"]["health"]
    headers = next(
        (bearer(new) for name, new in changed.items() if bearer(before[name]) == gate["headers"]), gate["headers"]
    )
    if "env" in health:
        health = health | {"env": health["env"] | changed}
    env = render("env.jetson.j2", name=record["service"], variables=variables(record) | changed)
    api = record["api"] | {"headers": headers} if record["api"] else None
    return identified(record | {"env": env, "gate": gate | {"headers": headers, "health": health}, "api": api})


def bearer(keys: str) -> dict[str, str]:
    """With the first of a server's own keys. http.client sends a header's characters as Latin-1."""
    return {"Authorization": f"Bearer {keys.split(',')[0]}".encode().decode("latin-1")}


def _unit(record: ReleaseRecord, release: str) -> str:
    return record["unit"].replace(f"/releases/{record['id']}/.env.jetson", f"/releases/{release}/.env.jetson")


@cache
def _stretched(secret: str) -> str:
    """A release's id can be read by anyone on the device. It should be no cheap way to test guesses at a secret."""
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), b"jetfleet release", 200_000).hex()
