"""A release as a board stores it. Its id follows from the record alone, so old records can be worked with too."""

import hashlib
import re
from collections.abc import Mapping
from functools import cache
from typing import Any

from jetfleet.files.helper import secrets_seen
from jetfleet.operations.templates import render
from jetfleet.text import fingerprint

Record = dict[str, Any]


def variables(record: Record) -> dict[str, str]:
    return secrets_seen.variables(record["env"])


def secrets(record: Record | None) -> dict[str, str]:
    return {name: value for name, value in variables(record).items() if name in record["secrets"]} if record else {}


def assignments(env: str) -> dict[str, str]:
    """The variables of a .env.jetson that anyone may have edited, with their values as written."""
    return dict(re.findall(r"^\s*(?:export )?(\w+)=(.*)$", env, re.MULTILINE))


def identity(record: Record, with_secrets: bool = True) -> str:
    hidden = {name: _stretched(value) if with_secrets else "" for name, value in secrets(record).items()}
    gate, api, health = record["gate"], record["api"], record["gate"]["health"]
    proof = (
        health.get("path", ""),
        health.get("command", []),
        gate["loopback"],
        api and (gate["request"], api["context"]),
    )
    return fingerprint(_unit(record, "ID"), variables(record) | hidden, record["port"], proof, record["needs"])


def identified(record: Record) -> Record:
    return record | {"id": (release := identity(record)), "unit": _unit(record, release)}


def with_secrets(record: Record, values: Mapping[str, str]) -> Record:
    """The same release with other values for its secrets."""
    before = secrets(record)
    changed = {name: values[name] for name in before if values.get(name, before[name]) != before[name]}
    if not changed:
        return record
    gate, health = record["gate"], record["gate"]["health"]
    headers = next(
        (bearer(new) for name, new in changed.items() if bearer(before[name]) == gate["headers"]), gate["headers"]
    )
    return identified(
        record
        | {
            "env": render("env.jetson.j2", name=record["service"], variables=variables(record) | changed),
            "gate": gate
            | {"headers": headers, "health": health | ({"env": health["env"] | changed} if "env" in health else {})},
            "api": record["api"] and record["api"] | {"headers": headers},
        }
    )


def bearer(keys: str) -> dict[str, str]:
    """With the first of a server's own keys. http.client sends a header's characters as Latin-1."""
    return {"Authorization": f"Bearer {keys.split(',')[0]}".encode().decode("latin-1")}


def _unit(record: Record, release: str) -> str:
    return str(record["unit"].replace(f"/releases/{record['id']}/.env.jetson", f"/releases/{release}/.env.jetson"))


@cache
def _stretched(secret: str) -> str:
    """A release's id can be read by anyone on the device. It should be no cheap way to test guesses at a secret."""
    return hashlib.pbkdf2_hmac("sha256", secret.encode(), b"jetfleet release", 200_000).hex()
