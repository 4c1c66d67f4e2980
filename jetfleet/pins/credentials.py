"""Credentials in the addresses of Python packages. The lock file has each address without, and they are put back."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit, urlunsplit

from jetfleet.files.helper.core.masking import without_logins

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
ADDRESS = re.compile(r"""https?://[^\s"',;]+""")


class Credentials:
    """Of the addresses that a project's requirements have."""

    def __init__(self, texts: Iterable[str]) -> None:
        written = [address.partition("#")[0] for text in texts for address in ADDRESS.findall(text)]
        self._variables = {name: os.environ.get(name, "") for each in written for name in VARIABLE.findall(each)}
        self._addresses = [self._expanded(address) for address in written]

    @property
    def netrc(self) -> str:
        """uv reads logins from such a file, which keeps them off its command line."""
        logins = {part.hostname: part for part in map(urlsplit, self._addresses) if part.password}
        return "".join(
            f"machine {host} login {_quoted(part.username)} password {_quoted(part.password)}\n"
            for host, part in logins.items()
        )

    def add(self, other: "Credentials") -> None:
        self._variables |= other._variables
        self._addresses += other._addresses

    @property
    def secrets(self) -> set[str]:
        parts = list(map(urlsplit, self._addresses))
        logins = [part.password or part.username or "" for part in parts]
        queries = [pair.partition("=")[2] for part in parts for pair in part.query.split("&")]
        return {
            unquote(value)
            for value in (*logins, *(v for v in (*queries, *self._variables.values()) if len(v) > 7))
            if value
        }

    def public(self, url: str) -> str:
        """A query is a credential in a signed address, and a variable may be one anywhere."""
        url = without_logins(url)
        is_signed = any(_place(url) == _place(address) and urlsplit(address).query for address in self._addresses)
        url = url.partition("?")[0] if is_signed else url
        for name, value in sorted(self._variables.items(), key=lambda pair: -len(pair[1])):
            url = url.replace(value, f"${{{name}}}") if len(value) > 3 else url
        return url

    def whole(self, url: str) -> str:
        url = self._expanded(url)
        if same := [address for address in self._addresses if _place(address) == _place(url)]:
            return same[0]
        # A file of an index needs that index's login.
        parts = urlsplit(url)
        logins = [
            p.netloc for p in map(urlsplit, self._addresses) if (p.scheme, p.netloc.rpartition("@")[2]) == parts[:2]
        ]
        return urlunsplit(parts._replace(netloc=max(logins, key=len))) if logins else url

    def _expanded(self, text: str) -> str:
        return VARIABLE.sub(lambda match: self._variables.get(match[1]) or match[0], text)


def _quoted(part: str | None) -> str:
    return '"' + re.sub(r'(["\\])', r"\\\1", unquote(part or "")) + '"'


def _place(url: str) -> str:
    return unquote(without_logins(url).partition("?")[0].partition("#")[0])
