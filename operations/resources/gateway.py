"""From `expose` to what the board's gateway is told."""

import ipaddress

from jetfleet.operations.aims import Door
from jetfleet.operations.device import Device
from jetfleet.settings.expose import Expose, Tls


def door_of(device: Device, expose: Expose, routes: tuple[str, ...]) -> Door:
    address = f"[{expose.address}]" if ":" in expose.address else expose.address
    return {
        "listen": f"{address}:{expose.port}",
        "max_body": expose.max_body,
        "routes": list(dict.fromkeys(expose.routes or routes)),
        "keys": expose.keys,
        "certificate": expose.tls.pem if isinstance(expose.tls, Tls) else None,
        "names": _names(device, expose) if expose.tls == "auto" else [],
    }


def _names(device: Device, expose: Expose) -> list[str]:
    """By which a client may know the board."""
    client = getattr(device.host.connector, "client", None)
    bound = None if ipaddress.ip_address(expose.address).is_unspecified else expose.address
    known = (device.name, device.host.data.get("ssh_hostname"), getattr(client, "hostname", None), bound)
    return sorted({name.lower() for name in known if name})
