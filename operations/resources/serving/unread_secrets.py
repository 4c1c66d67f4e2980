"""Looking at a board without the secrets: what cannot be read here is taken to be what the board has."""

import os
from copy import deepcopy

from jetfleet.operations.resources.serving import records
from jetfleet.operations.resources.serving.aims import credentials
from jetfleet.operations.resources.serving.standing import Standings
from jetfleet.settings.expose import Tls
from jetfleet.settings.schema import Settings
from jetfleet.settings.secrets import Secret

UNKNOWN = "not-known-here"


def are_all_readable(settings: Settings) -> bool:
    return all(secret.known for secret in settings.find(Secret)) and all(map(_is_readable, settings.find(Tls)))


def filled_in(settings: Settings, now: Standings) -> tuple[Settings, list[str]]:
    """Returns also the names of those that were."""
    settings, names = deepcopy(settings), []
    for name, service in settings.services.items():
        values, (keys, certificate) = records.secrets(now[name].record), credentials(now[name].listener)
        for variable, secret in service.env.items():
            if isinstance(secret, Secret) and not secret.known:
                vars(secret)["value"] = values.get(variable, UNKNOWN)
                names.append(f"services.{name}.env.{variable}")
        if (expose := service.expose) and not all(secret.known for secret in expose.api_key):
            vars(expose)["keys"] = keys or [UNKNOWN]
            names.append(f"services.{name}.expose.api_key")
        if expose and isinstance(expose.tls, Tls) and not _is_readable(expose.tls):
            vars(expose.tls)["pem"] = certificate or UNKNOWN
            names.append(f"services.{name}.expose.tls")
    return settings, names


def _is_readable(tls: Tls) -> bool:
    return os.access(tls.beside_inventory(tls.key), os.R_OK)
