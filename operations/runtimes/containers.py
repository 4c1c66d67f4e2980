"""From an image's name to the resource that puts it on a board."""

from jetfleet.errors import HostError
from jetfleet.jetson.interpreter import Interpreter
from jetfleet.operations.resources.base import Resource
from jetfleet.operations.resources.docker import Docker
from jetfleet.operations.resources.image import Image, RegistryImage, WorkstationImage
from jetfleet.operations.resources.services import Services
from jetfleet.operations.runtimes.base import Context, Part
from jetfleet.pins import images
from jetfleet.settings import images as settings


def image(context: Context, wanted: settings.Image) -> Image | None:
    """None while it cannot be told, because the board's Docker is not running."""
    machine, mirrors = context.board.machine, context.settings.mirrors
    if wanted.registry:
        reference = settings.Reference.parse(wanted.registry)
        pin = images.in_registry(context.pins, reference, machine, mirrors)
        return RegistryImage(wanted.name, pin.facts["digest"], pin, images.Repository.of(reference, mirrors))
    if wanted.workstation:
        return WorkstationImage(wanted.name, images.on_workstation(context.pins, wanted.name, machine))
    found = context.look("images.on_board", name=wanted.name)
    if found["installed"] and not found["running"]:
        return None
    if not found["id"]:
        raise HostError(f"This board has no image {wanted.name}.\nCopy it there, or set image: {{workstation: NAME}}.")
    return Image(wanted.name, found["id"])


def python_in(context: Context, found: Image | None) -> Interpreter | None:
    """None until the image is on the board."""
    facts = found and context.look("images.python", path=found.path)
    return Interpreter(**facts) if facts else None


def awaiting(context: Context, found: Image | None, *meanwhile: Resource, gpu: bool = True) -> list[Part]:
    return [found or Docker(), *meanwhile, Services(awaited=(context.service,), awaits_gpu=gpu)]
