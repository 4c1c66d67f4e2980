"""Which services an endpoint leads to, and which earlier entries it has to keep while the boards catch up. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence

from jetfleet.errors import HostError
from jetfleet.files.helper.serving import haproxy
from jetfleet.files.helper.serving.endpoint import Servers
from jetfleet.files.helper.serving.formats import EndpointRecord, Member
from jetfleet.inventory.target import some_of

# The tokens of a pool travel in one header.
MOST_KEYS = 200
SETTING_OF = {"tokens": "api_key", "models": "model", "trusted": "certificate", "certified": "certificate"}
SETTING_OF |= {"names": "certificate", "named": "address"}


def by_place(members: Sequence[Member]) -> dict[tuple[str, str], Member]:
    return {(member["host"], member["service"]): member for member in members}


def former(members: Sequence[Member], before: EndpointRecord | None, servers: Servers) -> list[Member]:
    """An endpoint changes before its boards do, and a board may go back by itself. So the last entry stays too."""
    if not before:
        return []
    wanted, last = by_place(members), by_place(before["members"])
    displaced = [old for place, old in last.items() if wanted.get(place, old) != old]
    # An older one is needed until the board has been seen with the entry after it.
    older = [old for old in before["former"] if not _is_in_use(last[old["host"], old["service"]], servers)]
    return [old for old in displaced + older if wanted.get((old["host"], old["service"]), old) != old]


def outlived(record: EndpointRecord, servers: Servers) -> list[str]:
    """The boards that have left a certificate, or plain HTTP, which the endpoint would still accept of them."""
    now = by_place(record["members"])
    pairs = ((old, now[old["host"], old["service"]]) for old in record["former"])
    return [new["host"] for old, new in pairs if old["trusted"] != new["trusted"] and _is_in_use(new, servers)]


def differences(before: Sequence[Member], after: Sequence[Member]) -> Iterator[str]:
    old, new, hosts = by_place(before), by_place(after), dict[str, list[str]]()
    for host, service in sorted({*old, *new}):
        was, now = old.get((host, service)), new.get((host, service))
        if was and now:
            changed = dict.fromkeys(SETTING_OF.get(key, key) for key, value in now.items() if was.get(key) != value)
            said = changed and f"{service} gets another {', '.join(changed)} on"
        else:
            said = f"{service} joins it from" if now else f"{service} leaves it on"
        if said:
            hosts.setdefault(said, []).append(host)
    return (f"{said} {some_of(names)}" for said, names in hosts.items())


def unreached(members: Sequence[Member], servers: Servers) -> Mapping[str, str]:
    """Why, by host."""
    return {m["host"]: haproxy.state_of(m, servers) for m in members if not haproxy.is_reached(m, servers)}


def require_sound(members: Sequence[Member]) -> None:
    for member in (member for member in members if not re.fullmatch(r"[\w.:%-]+", member["address"])):
        raise HostError(f"{member['address']!r} is no address for {member['host']}.\nSet its ansible_host.")
    for pool in haproxy.pools(list(members)):
        keys = [{t for m in pool.members if _is_private(m) == kind for t in m["tokens"]} for kind in (False, True)]
        if len(keys[0] | keys[1]) > MOST_KEYS:
            raise HostError(f"The boards of {pool.name} have over {MOST_KEYS} keys between them.\nShare one.")
        if keys[0] and keys[1] - keys[0]:
            raise HostError(
                f"Some boards of {pool.name} have tls: false, and what opens the others would reach them in the clear."
                "\nSet tls on all of them."
            )


def _is_private(member: Member) -> bool:
    return bool(member["trusted"] or member["names"]) or member["address"] in ("127.0.0.1", "::1")


def _is_in_use(member: Member, servers: Servers) -> bool:
    return all(servers.get(pool.backend, {}).get(haproxy.server_of(member)) == "up" for pool in haproxy.pools([member]))
