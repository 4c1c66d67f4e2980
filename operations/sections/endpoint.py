import ipaddress
from collections.abc import Iterator

from jetfleet.engine.context import Context
from jetfleet.engine.report import Notes
from jetfleet.engine.resource import Later, Part
from jetfleet.files.helper.serving import certificate, endpoint, haproxy, nginx
from jetfleet.files.helper.serving.endpoint import FoundEndpoint
from jetfleet.files.helper.serving.endpoint_formats import Member
from jetfleet.inventory.target import some_of
from jetfleet.link.wire import query
from jetfleet.operations.resources.endpoint.members import by_place
from jetfleet.operations.resources.endpoint.proxy import Endpoint, NoEndpoint
from jetfleet.operations.resources.endpoint.trust import chain_and_name
from jetfleet.operations.resources.serving import unread_secrets
from jetfleet.operations.resources.serving.listener import certificate_names, listener_of
from jetfleet.operations.runtimes.base import Runtime, runtimes_of
from jetfleet.operations.sections.base import Section
from jetfleet.settings.expose import Expose, Opening, Tls


class EndpointSection(Section[Opening]):
    def resources(self, wanted: Opening, context: Context) -> list[Part]:
        return [Later(query(endpoint.observe), lambda found: _parts(wanted, context, found))]

    def removal(self, context: Context) -> list[Part]:
        return [] if context.flags.services else [NoEndpoint()]

    def listing(self, context: Context) -> list[Part]:
        if (
            "endpoint" in context.settings.model_fields_set
            or context.flags.services
            or not context.scope.reaches("endpoint")
        ):
            return []
        left = Notes(left=["endpoint. To remove it, set endpoint to null."])
        return [Later(query(endpoint.stored), lambda record: [left] if record else [])]


def _parts(wanted: Opening, context: Context, found: FoundEndpoint) -> Iterator[Part]:
    """With --service, only the entries of those services change."""
    record = found["record"]
    if context.flags.services and not record:
        return
    wanted, unread = unread_secrets.opening(wanted, record["listener"] if record else None, "endpoint")
    known = by_place(record["members"]) if record else {}
    members = [
        _member(context, host, name, runtime, known.get((host, name)))
        for host, (_, settings) in context.peers.everyone.items()
        for name, runtime in runtimes_of(settings).items()
        if runtime.expose and (host == context.host or not ipaddress.ip_address(runtime.expose.address).is_loopback)
    ]
    # A board that the endpoint reaches has shown that it has the certificate that is known. Only the others are asked.
    doubtful = {
        member["host"]: member["names"]
        for member in members
        if member["names"] and not (member in known.values() and haproxy.is_reached(member, found["servers"]))
    }
    said = context.peers.visit(doubtful, lambda board: board.call(certificate.public_for, doubtful[board.name]))
    members = [m | {"trusted": said[m["host"]]} if m["names"] and m["host"] in said else m for m in members]
    strangers = [m for m in members if m["names"] and not m["trusted"] and m["host"] not in said]
    if hosts := list(dict.fromkeys(member["host"] for member in strangers)):
        yield Notes([f"The endpoint will have {some_of(hosts)} after a run that reaches both, to get the certificate."])
    yield Notes(not_compared=unread)
    listener, chosen = listener_of(context.addresses, wanted), context.flags.services
    changing = by_place([m for m in members if m not in strangers and m["service"] in (chosen or [m["service"]])])
    staying = {
        p: m for p, m in known.items() if p in by_place(strangers) or m["service"] not in (chosen or [m["service"]])
    }
    every = staying | changing
    listed = [every.pop(place) for place in by_place(members) if place in every]
    yield Endpoint(record["listener"] if record and chosen else listener, (*listed, *every.values()), context.peers)


def _member(context: Context, host: str, name: str, runtime: Runtime, before: Member | None) -> Member:
    """What this run cannot find out is taken to be as the endpoint has it."""
    (named, settings), expose, api = context.peers.everyone[host], runtime.expose, runtime.pinned_api(context.pins)
    assert expose
    reached, is_auto = context.peers.addresses(host), expose.tls == "auto"
    address = reached[-1] if reached else before["address"] if before and before["named"] == named else named
    if not ipaddress.ip_address(expose.address).is_unspecified:
        address = expose.address
    elif host == context.host:
        address = "::1" if ":" in expose.address else "127.0.0.1"
    # A board has one certificate for all of its ports.
    names = sorted({n for each in settings.find(Opening) for n in certificate_names(reached or (host, named), each)})
    own = expose.tls.beside_inventory(expose.tls.certificate) if isinstance(expose.tls, Tls) else None
    chain, certified = chain_and_name(own) if own else ("", "")
    return {
        "host": host,
        "service": name,
        "named": named,
        "address": address,
        "port": expose.port,
        "names": (before["names"] if before and before["names"] and not reached else names) if is_auto else [],
        "trusted": before["trusted"] if is_auto and before and before["names"] else chain,
        "certified": certified,
        "tokens": _tokens(context, expose, before),
        "models": nginx.models_of(api.record if api else None),
        "routes": list(expose.routes or (api.routes if api else ())),
        "max_body": expose.max_body,
    }


def _tokens(context: Context, expose: Expose, before: Member | None) -> list[str]:
    if all(secret.known for secret in expose.api_key) or (context.flags.reads_secrets and not before):
        return sorted(map(nginx.token_of, expose.keys))
    return before["tokens"] if before else []
