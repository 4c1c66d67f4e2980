"""The pins that depend on no board. They are made before any device is touched."""

from collections.abc import Iterable

from jetfleet.pins import models, sources
from jetfleet.pins.pins import Pins
from jetfleet.settings.schema import Settings
from jetfleet.settings.sources import Checkpoint, Model, Source
from jetfleet.settings.values import Options


def resolve(pins: Pins, wanted: Options, settings: Settings) -> None:
    """Pins every model and source that `wanted` names."""
    for model in wanted.find(Model):
        models.gguf(pins, model, settings)
    for checkpoint in wanted.find(Checkpoint):
        models.checkpoint(pins, checkpoint, settings)
    for source in wanted.find(Source):
        sources.origin(pins, source, settings)


def require_files(pins: Pins, fleet: Iterable[Settings]) -> None:
    """The part of `resolve` that is quick and offline."""
    for settings in {id(settings): settings for settings in fleet}.values():
        wanted: list[Model | Checkpoint] = [*settings.find(Model), *settings.find(Checkpoint)]
        for model in wanted:
            models.require_unless_pinned(pins, model)
