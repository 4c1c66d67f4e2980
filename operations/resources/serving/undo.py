"""Which run a rollback undoes, and what that comes to on each board."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from jetfleet.engine.context import Context
from jetfleet.engine.device import Device
from jetfleet.engine.resource import Later, Part
from jetfleet.errors import HostError, InventoryError
from jetfleet.files.helper.core import history
from jetfleet.files.helper.serving import services as on_board
from jetfleet.files.helper.serving.formats import Milestone
from jetfleet.files.helper.serving.timeline import UNRECORDED
from jetfleet.link.wire import both, query
from jetfleet.memory.budget import room_on
from jetfleet.operations.resources.serving import aims, records
from jetfleet.operations.resources.serving.aims import Aim
from jetfleet.operations.resources.serving.service_set import ServiceSet
from jetfleet.operations.resources.serving.standing import Standings
from jetfleet.settings.schema import Settings
from jetfleet.settings.secrets import Secret

FORWARD = ("deploy", "remove")


@dataclass(frozen=True)
class Past:
    """One board's."""

    entries: list[history.Entry]
    services: dict[str, on_board.Past]

    @classmethod
    def of(cls, device: Device) -> "Past":
        return cls(*device.ask(both(query(history.read), query(on_board.past))))

    def steps(self, services: tuple[str, ...] = ()) -> Iterator[Milestone]:
        for name, service in self.services.items():
            yield from (step for step in service["timeline"] if step["run"] and name in (services or [name]))

    def deploys(self, services: tuple[str, ...]) -> Iterator[Milestone | history.Entry]:
        """A deploy that failed or was cut short counts too, or the undo would hit the good one before it."""
        yield from (step for step in self.steps(services) if step.get("command", "deploy") in FORWARD)
        for entry in (entry for entry in self.entries if entry.get("command") in FORWARD):
            releases = {change["resource"] for change in entry.get("changes", ()) if change.get("is_release")}
            if {f"service {name}" for name in services} & releases or (
                not services and entry.get("is_repair") is False
            ):
                yield entry


@dataclass(frozen=True)
class Undo:
    """Of one run, or with `is_goal`, of all that came after it."""

    run: str
    order: float
    is_goal: bool
    services: tuple[str, ...]
    earlier: frozenset[str | None] = frozenset()
    """Where switches were not recorded: the releases that some board has left. A board on one missed that deploy."""

    @classmethod
    def choose(cls, pasts: list[Past], goal: str | None, services: tuple[str, ...]) -> "Undo | None":
        if goal:
            known = [entry["order"] for past in pasts for entry in past.entries if entry.get("run") == goal]
            known += [step["order"] for past in pasts for step in past.steps() if step["run"] == goal]
            if not known:
                raise InventoryError(f"No board that answered knows the run {goal}. jetfleet history lists the runs.")
            return cls(goal, known[0], True, services)
        last = max(
            (run for past in pasts for run in past.deploys(services)), key=lambda run: run["order"], default=None
        )
        timelines = [service["timeline"] for past in pasts for service in past.services.values()]
        left = {steps[0]["release"] for steps in timelines if steps[1:] and steps[1]["run"] == UNRECORDED}
        return cls(str(last["run"]), last["order"], False, services, frozenset(left)) if last else None

    def __call__(self, context: Context) -> list[Part]:
        return [Later(both(Standings.observe(), query(on_board.past)), lambda found: self._parts(context, *found))]

    def _parts(self, context: Context, now: Standings, past: dict[str, on_board.Past]) -> Iterator[Part]:
        yield now.notes
        timelines = {name: service["timeline"] for name, service in past.items()}
        goals = {name: goal for name, steps in timelines.items() if (goal := self._goal(name, steps))}
        # A rename is undone whole, also where the old name was no longer deployed.
        for name in list(goals):
            lender = timelines[name][-1].get("data_from")
            goals |= {lender: timelines[lender][-1]} if lender and lender in timelines and lender not in goals else {}
        holders = {name: _holder(name, goal, timelines) for name, goal in goals.items()}
        named = {name for pair in holders.items() if set(pair) & set(self.services or pair) for name in pair}
        chosen = {
            name: _aim(context.settings, name, holders[name], goals[name], past, now) for name in goals if name in named
        }
        for name, holder in holders.items():
            is_given_up = holder != name and not (goals.get(holder) or timelines[holder][-1])["release"]
            if name in chosen and is_given_up and now[holder].has_data and not now[name].is_deployed:
                chosen[name] = replace(chosen[name] or Aim(name, is_undo=True), data_from=holder)
        if now:
            yield ServiceSet(tuple(filter(None, chosen.values())), now, room=room_on(context.board))

    def _goal(self, name: str, steps: list[Milestone]) -> Milestone | None:
        if self.is_goal:
            reached = [step for step in steps if step["order"] <= self.order]
            if not reached and name in (self.services or [name]):
                raise HostError(f"This board no longer knows what {name} was at run {self.run}.\nDeploy that instead.")
            return reached[-1] if reached else None
        # After an undo, or the board's own way back, the last step is no longer the deploy's.
        last = steps[-1]
        is_due = last["run"] == self.run and [step["run"] for step in steps].count(self.run) == 1 and steps[1:]
        if is_due and self.run == UNRECORDED and (last["release"] in self.earlier or not steps[-2]["release"]):
            return None
        return steps[-2] if is_due else None


def _holder(name: str, goal: Milestone, timelines: Mapping[str, list[Milestone]]) -> str:
    """The service that has, by now, the data that this one had then."""
    later = [(step, other) for other, steps in timelines.items() for step in steps if step["order"] > goal["order"]]
    for step, other in sorted(later, key=lambda pair: pair[0]["order"]):
        name = other if step.get("data_from") == name else name
    return name


def _aim(
    settings: Settings, name: str, holder: str, goal: Milestone, past: Mapping[str, on_board.Past], now: Standings
) -> Aim | None:
    live, kept = now[name], past[name]["records"]
    if goal["release"] and goal["release"] not in kept:
        raise HostError(f"This board no longer has release {goal['release']} of {name}.\nDeploy its settings instead.")
    aim = Aim(name, kept.get(goal["release"] or ""), goal["listener"], is_undo=True)
    if aims.plain_signature(aim.record, aim.listener) == aims.plain_signature(live.record, live.listener):
        return None
    # The latest that the board has had under either name, and over those, the inventory's where they can be read.
    values, listener = dict[str, str](), None
    for each in dict.fromkeys((name, holder)):
        for step in past[each]["timeline"]:
            values |= records.secrets(past[each]["records"].get(step["release"] or ""))
            listener = step["listener"] or listener
    keys, certificate = aims.credentials(listener)
    for service in filter(None, map(settings.services.get, (name, holder))):
        values |= {
            key: str(value.known) for key, value in service.env.items() if isinstance(value, Secret) and value.known
        }
        if service.expose and all(secret.known for secret in service.expose.api_key):
            keys = service.expose.keys
    return aims.with_todays_secrets(aim, values, keys, certificate)
