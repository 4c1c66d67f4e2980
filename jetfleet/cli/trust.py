"""jetfleet trust."""

from typing import Any

import click

from jetfleet.cli import options
from jetfleet.errors import HostError


@click.command()
@options.inventory
@options.limit
@options.as_json
def trust(**given: Any) -> int:
    """Print the certificates that a client of the exposed services needs, as PEM.

    \b
    Example: jetfleet trust inventory/fleet.yml > fleet.pem
    """
    conductor = options.conductor(**given)
    conductor.console.stderr = True
    from jetfleet.text import printable

    found = conductor.visit(lambda device: {"certificates": device.session.call("gateway.certificates")})
    if conductor.as_json:
        options.print_json({"hosts": conductor.with_errors(found)})
        return conductor.exit_code()
    certificates = dict.fromkeys(printable(pem) for host in found.values() for pem in host["certificates"])
    click.echo("".join(f"{pem}\n" for pem in certificates), nl=False)
    conductor.show_errors()
    if not certificates:
        raise HostError("No board that answered serves with TLS. Set expose.tls to auto, and deploy.")
    return conductor.exit_code()
