from collections.abc import Iterator

from jetfleet.engine.context import Context
from jetfleet.engine.report import Notes
from jetfleet.engine.resource import Later, Part
from jetfleet.files.helper.host import system
from jetfleet.link.wire import both, query
from jetfleet.operations.resources.host.system import KINDS, Off
from jetfleet.operations.resources.serving.reboot import Reboot
from jetfleet.operations.sections.base import Section
from jetfleet.settings.schema import SystemSettings


class System(Section[SystemSettings]):
    def resources(self, wanted: SystemSettings, context: Context) -> list[Part]:
        named = [k for k in KINDS if k.name in wanted.model_fields_set and context.scope.covers("system", k.name)]
        if named:
            context.require_jetson()
        settings = tuple(kind(value) if (value := getattr(wanted, kind.name)) else Off(kind) for kind in named)
        return [*settings, *([Reboot(True, settings)] if context.flags.reboot else [])]

    def removal(self, context: Context) -> list[Part]:
        return [Off(kind) for kind in KINDS]

    def listing(self, context: Context) -> list[Part]:
        def notes(found: tuple[list[str], list[str]]) -> Iterator[Notes]:
            unnamed = context.scope.unclaimed("system", found[0], context.settings.system.model_fields_set)
            left = [f"system.{name}. To put back what the board had, set it to false." for name in unnamed]
            yield Notes(left=left, pending_reboot=found[1])

        return [Later(both(query(system.changed), query(system.pending)), notes)]
