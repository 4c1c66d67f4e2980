"""What vouches for a gateway that has the user's own certificate."""

import re
from functools import cache
from pathlib import Path

from jetfleet.errors import InventoryError


@cache
def chain_and_name(path: Path) -> tuple[str, str]:
    """The file's certificates without any key, and a name that the first is for."""
    from cryptography import x509  # slow to import, and most fleets have tls: auto
    from cryptography.hazmat.primitives.serialization import Encoding

    try:
        chain = x509.load_pem_x509_certificates(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InventoryError(f"{path} is not a certificate in PEM: {error}") from None
    alternatives = [each.value for each in chain[0].extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    names = [name for each in alternatives for name in each.get_values_for_type(x509.DNSName)]
    names += [str(each.value) for each in chain[0].subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)]
    name = next((name.replace("*", "any") for name in names if re.fullmatch(r"[\w*.:-]+", name)), "")
    if not name and chain[0].issuer != chain[0].subject:
        raise InventoryError(f"{path} is for no host's name, so an endpoint cannot tell it from its issuer's others.")
    return "".join(each.public_bytes(Encoding.PEM).decode() for each in chain), name
