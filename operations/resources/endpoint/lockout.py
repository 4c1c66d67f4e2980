"""A gateway must not change so that the fleet's endpoints, which know nothing of it, are left outside."""

from collections.abc import Iterable, Iterator

from jetfleet.engine.context import Context
from jetfleet.engine.report import Notes
from jetfleet.errors import HostError
from jetfleet.files.helper.serving.formats import Listener
from jetfleet.inventory.target import some_of
from jetfleet.operations.resources.serving.aims import Aim
from jetfleet.operations.resources.serving.standing import Standings


def guard(context: Context, aims: Iterable[Aim], now: Standings) -> Iterator[Notes]:
    for name in (aim.service for aim in aims if _locks_out(now[aim.service].listener, aim.listener)):
        ends = [host for host, (_, settings) in context.peers.everyone.items() if settings.endpoint]
        if absent := [host for host in ends if not context.peers.addresses(host)]:
            said = f"The endpoint on {some_of(absent)} is not in this run, and cannot follow the new expose of {name}."
            if absent == ends:
                raise HostError(f"{said}\nInclude it, or take its endpoint out of the inventory.")
            yield Notes([said])


def _locks_out(old: Listener | None, new: Listener | None) -> bool:
    def way(listener: Listener) -> object:
        return listener["listen"], listener["certificate"], bool(listener["names"])

    return bool(old and new and (way(old) != way(new) or not set(old["keys"]) & set(new["keys"])))
