"""An endpoint as a resource of its host."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from jetfleet.engine.connection import Connection, Job
from jetfleet.engine.device import Device
from jetfleet.engine.peers import Peers
from jetfleet.engine.report import Change, Notes
from jetfleet.engine.resource import Phase, Resource
from jetfleet.errors import HostError
from jetfleet.files.helper.host.ports import PortHolder
from jetfleet.files.helper.serving import certificate, endpoint, haproxy, nginx, timeline
from jetfleet.files.helper.serving.endpoint import FoundEndpoint
from jetfleet.files.helper.serving.endpoint_formats import EndpointRecord, Member
from jetfleet.files.helper.serving.formats import Listener
from jetfleet.inventory.target import some_of
from jetfleet.link.wire import Query, both, query
from jetfleet.operations.resources.endpoint import members
from jetfleet.operations.resources.host.packages import Packages
from jetfleet.operations.resources.host.user import User
from jetfleet.operations.resources.serving.aims import port_of
from jetfleet.operations.resources.serving.gateway import changed_settings

# Ubuntu 22.04 began with this one. It can route by a field of a request's JSON, and reload under idle clients.
OLDEST = "2.4.14"
Found = tuple[FoundEndpoint, tuple[str | None, PortHolder | None]]


@dataclass(frozen=True)
class Endpoint(Resource[Found]):
    listener: Listener
    members: tuple[Member, ...]
    """One with `names` and nothing `trusted` has yet to make its certificate."""
    peers: Peers

    phase = Phase.ACTIVATE
    key = "endpoint"
    is_setting = True

    @property
    def needs(self) -> list[Resource]:
        return [Packages(("haproxy", *["openssl"] * bool(self.listener["names"]))), User(haproxy.USER)]

    def observe(self, verify: bool) -> Query[Found]:
        return both(
            query(endpoint.observe), both(query(endpoint.version), query(endpoint.holder, port_of(self.listener)))
        )

    def compare(self, found: Found) -> list[Change]:
        state, (version, holder) = found
        if version and Version(version) < Version(OLDEST):
            raise HostError(
                f"This host's HAProxy is {version}, which cannot route by a request's model; wanted {OLDEST} or newer."
                "\nPut endpoint on a host with Ubuntu 22.04, Debian 12, JetPack 6 or newer. This one can be behind it."
            )
        if holder:
            raise HostError(
                f"Port {port_of(self.listener)} is taken by {holder['name']} (pid {holder['pid']}).\n"
                "Stop that, or set endpoint.port to a free one."
            )
        members.require_sound(self.members, members.former(self.members, state["record"], state["servers"], {}))
        if not (before := state["record"]):
            names = ", ".join(sorted({member["service"] for member in self.members})) or "no exposed service yet"
            return [Change("+", self.key, f"is not set up ({self.listener['listen']}, for {names})", goes_first=True)]
        news = list(members.differences(before["members"], self.members))
        news += [f"gets another {said}"] if (said := changed_settings(before["listener"], self.listener)) else []
        reason = "; ".join([*news, *members.outlived(before, state["servers"]), *state["troubles"]])
        return [Change("~", self.key, reason, is_repair=not news, goes_first=True)] if reason else []

    def notes(self, found: Found) -> Notes:
        record, servers = found[0]["record"], found[0]["servers"]
        settled = [member for member in self.members if servers and record and member in record["members"]]
        return Notes(list(_warnings(settled, servers)), secrets=record["listener"]["keys"] if record else ())

    def apply(self, device: Device, found: Found) -> None:
        lacking = {m["host"]: m["names"] for m in self.members if m["names"] and not m["trusted"]}
        made = self.peers.visit(lacking, lambda board: board.call(certificate.made_for, lacking[board.name]))
        ready = [m for m in self.members if m["trusted"] or not m["names"]]
        ready += [m | {"trusted": made[m["host"]]} for m in self.members if m not in ready and m["host"] in made]
        before = found[0]["record"]
        known = members.by_place(before["members"] if before else [])
        ready += [known[p] for p in members.by_place(self.members).keys() - members.by_place(ready) if p in known]
        asked = self.peers.visit({m["host"] for m in before["former"]} if before else (), _tokens_taken)
        tokens = {(host, name): taken for host, each in asked.items() for name, taken in each.items()}
        former = members.former(ready, before, found[0]["servers"], tokens)
        record = EndpointRecord(listener=self.listener, members=ready, former=former, addresses={})
        device.job(Job("endpoint", self.key), endpoint.apply, record)


class NoEndpoint(Resource[FoundEndpoint]):
    phase = Phase.ACTIVATE
    key = "endpoint"
    is_setting = True

    def observe(self, verify: bool) -> Query[FoundEndpoint]:
        return query(endpoint.observe)

    def compare(self, found: FoundEndpoint) -> list[Change]:
        return [Change("-", self.key, "is removed")] if found["exists"] else []

    def apply(self, device: Device, found: FoundEndpoint) -> None:
        device.job(Job("endpoint", self.key), endpoint.remove)


def _tokens_taken(board: Connection) -> dict[str, set[str]]:
    return {name: set(map(nginx.token_of, each["keys"])) for name, each in board.call(timeline.listeners).items()}


def _warnings(settled: list[Member], servers: endpoint.Servers) -> Iterator[str]:
    hosts = dict[str, list[str]]()
    for host, why in members.unreached(settled, servers).items():
        hosts.setdefault(why, []).append(host)
    return (f"The endpoint does not reach {some_of(names)} just now: {why}." for why, names in hosts.items())
