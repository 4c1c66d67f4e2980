"""Which services an endpoint leads to, and which earlier entries it has to keep while the boards catch up. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from jetfleet.errors import HostError
from jetfleet.files.helper.serving import haproxy
from jetfleet.files.helper.serving.haproxy import Servers
from jetfleet.inventory.target import some_of

# The tokens of a pool travel in one header.
MOST_KEYS = 200
SETTING_OF = {"tokens": "api_key", "models": "model", "trusted": "certificate", "certified": "certificate"}
SETTING_OF |= {"names": "certificate", "named": "address"}


Member = Any
EndpointRecord = Any
Place = tuple[str, str]


def place_of(member: Member) -> Place:
    return member["host"], member["service"]


def by_place(members: Sequence[Member]) -> dict[Place, Member]:
    return {place_of(member): member for member in members}


def former(
    members: Sequence[Member], before: EndpointRecord | None, servers: Servers, tokens: Mapping[Place, Set[str]]
) -> list[Member]:
    """An endpoint changes before its boards do, and a board may go back by itself. So the last entry stays too.

    `tokens` has those that the boards which were asked now take.
    """
    if not before:
        return []
    wanted, last = by_place(members), by_place(before["members"])

    def is_superseded(old: Member) -> bool:
        """Whether its board has been seen with the entry after it."""
        new = last.get(place_of(old))
        has_key = new and (old["tokens"] == new["tokens"] or tokens.get(place_of(old), set()) & set(new["tokens"]))
        return bool(new and has_key and _is_in_use(new, servers))

    every = [*last.values(), *(old for old in before["former"] if not is_superseded(old))]
    return [
        old
        for old in every
        if (old != wanted[place_of(old)] if place_of(old) in wanted else _awaits_a_successor(old, members, servers))
    ]


def outlived(record: EndpointRecord, servers: Servers) -> Iterator[str]:
    """What the endpoint should no longer keep of the past."""
    now = by_place(record["members"])
    pairs = [(old, now[place_of(old)]) for old in record["former"] if place_of(old) in now]
    if hosts := [new["host"] for old, new in pairs if old["trusted"] != new["trusted"] and _is_in_use(new, servers)]:
        yield f"still accepts the former TLS settings of {some_of(hosts)}"
    gone = [old for old in record["former"] if place_of(old) not in now]
    if hosts := [old["host"] for old in gone if not _awaits_a_successor(old, record["members"], servers)]:
        yield f"still leads to {some_of(hosts)}"


def _awaits_a_successor(gone: Member, members: Sequence[Member], servers: Servers) -> bool:
    others = [member for member in members if member["service"] == gone["service"]]
    return bool(others) and not any(
        haproxy.is_reached(member, servers, haproxy.pools([member])[0]) for member in others
    )


def require_sound(members: Sequence[Member], former: Sequence[Member]) -> None:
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
        plain = {token for m in former if m["service"] == pool.name and not _is_private(m) for token in m["tokens"]}
        if plain and keys[1] - keys[0] - plain:
            raise HostError(
                f"Boards of {pool.name} still speak plain HTTP, and the new key's token would reach them in the clear."
                "\nDeploy tls first, and the new api_key after that."
            )


def _is_private(member: Member) -> bool:
    return bool(member["trusted"] or member["names"]) or member["address"] in ("127.0.0.1", "::1")


def _is_in_use(member: Member, servers: Servers) -> bool:
    return all(servers.get(pool.backend, {}).get(haproxy.server_of(member)) == "up" for pool in haproxy.pools([member]))
