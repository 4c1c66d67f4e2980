"""Logins for private package indexes, registries and file servers."""

from collections.abc import Mapping
from typing import Annotated
from urllib.parse import quote, urlsplit

from jetfleet.settings.secrets import Secret, TextOrSecret
from jetfleet.settings.values import Options, Text, matching

Server = Annotated[Text, matching(r"[\w.-]+(:\d+)?", "a server's name, such as nvcr.io, with its port if it has one")]
# NVIDIA's registry takes an API key under this name.
USUAL_USERS = {"nvcr.io": "$oauthtoken"}


class Login(Options):
    user: TextOrSecret | None = None
    """$oauthtoken for nvcr.io and __token__ elsewhere, unless set."""
    password: Secret


def login_for(url: str, logins: Mapping[str, Login]) -> tuple[str, str] | None:
    """None also where the secret cannot be read, as it need not be for a look."""
    server = urlsplit(url).netloc.replace("registry-1.docker.io", "docker.io")
    if not (login := logins.get(server)):
        return None
    user = login.user.known if isinstance(login.user, Secret) else login.user or USUAL_USERS.get(server, "__token__")
    return (user, login.password.known) if user and login.password.known else None


def with_login(url: str, logins: Mapping[str, Login]) -> str:
    return at_address(url, login) if (login := login_for(url, logins)) else url


def at_address(url: str, login: tuple[str, str]) -> str:
    return url.replace("://", "://{}:{}@".format(*(quote(part, safe="") for part in login)), 1)
