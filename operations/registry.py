"""The runtimes and the sections that this installation has."""

from functools import cache
from typing import get_args

from jetfleet import entry_points
from jetfleet.entry_points import RUNTIMES, SECTIONS
from jetfleet.operations.runtimes.base import Runtime
from jetfleet.operations.sections.base import Section
from jetfleet.settings.parse import Parser
from jetfleet.settings.schema import HostSettings


@cache
def runtimes() -> dict[str, type[Runtime]]:
    found = entry_points.classes(RUNTIMES, Runtime)  # type: ignore[type-abstract]
    for name, runtime in found.items():
        if get_args(runtime.model_fields["runtime"].annotation) != (name,):
            raise entry_points.unusable(entry_points.of(RUNTIMES)[name], f'it lacks `runtime: Literal["{name}"]`')
    return found


@cache
def sections() -> dict[str, Section]:
    found = entry_points.classes(SECTIONS, Section)  # type: ignore[type-abstract]
    for key in found.keys() - entry_points.BUILT_IN[SECTIONS].keys():
        if key in HostSettings.model_fields or hasattr(HostSettings, key) or not found[key].model:
            why = "jetfleet uses that name itself" if found[key].model else "it has no `model`"
            raise entry_points.unusable(entry_points.of(SECTIONS)[key], why)
    return {key: section() for key, section in found.items()}


def parser() -> Parser:
    return Parser(runtimes(), {key: section.model for key, section in sections().items() if section.model})
