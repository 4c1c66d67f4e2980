"""From `expose` to what the board's gateway is told."""

import ipaddress
from collections.abc import Sequence

from jetfleet.files.helper.serving.formats import Listener
from jetfleet.settings.expose import Expose, Tls


def listener_of(addresses: Sequence[str], expose: Expose, routes: tuple[str, ...]) -> Listener:
    address = f"[{expose.address}]" if ":" in expose.address else expose.address
    return {
        "listen": f"{address}:{expose.port}",
        "max_body": expose.max_body,
        "routes": list(dict.fromkeys(expose.routes or routes)),
        "keys": expose.keys,
        "certificate": expose.tls.pem if isinstance(expose.tls, Tls) else None,
        "names": _names(addresses, expose) if expose.tls == "auto" else [],
    }


def _names(addresses: Sequence[str], expose: Expose) -> list[str]:
    """By which a client may know the board."""
    bound = [] if ipaddress.ip_address(expose.address).is_unspecified else [expose.address]
    return sorted({name.lower() for name in (*addresses, *bound)})
