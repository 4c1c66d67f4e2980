"""What the host of an endpoint stores."""

from typing import Dict, List

from ..core.typed import TypedDict
from .formats import Listener


class Member(TypedDict):
    """One exposed service, as an endpoint knows it."""

    host: str
    service: str
    named: str
    """The host's address in the inventory."""
    address: str
    port: int
    names: List[str]
    """Those of the certificate that the board makes for itself, if it does."""
    trusted: str
    """The certificates that vouch for it. It is empty for plain HTTP."""
    certified: str
    """With the user's own certificate: a name that it is for."""
    tokens: List[str]
    models: List[str]
    routes: List[str]
    max_body: int


class EndpointRecord(TypedDict):
    """endpoint.state"""

    listener: Listener
    members: List[Member]
    former: List[Member]
    """Earlier entries of the same services, which their boards may still go by."""
    addresses: Dict[str, str]
    """The IP address of each member's `address`."""
