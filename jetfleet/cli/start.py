"""From a command's arguments to its fleet, its deploy file and its runner."""

import os
import resource
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from jetfleet.cli import options
from jetfleet.errors import InventoryError

if TYPE_CHECKING:
    from jetfleet.cli.runner import Runner
    from jetfleet.rollout.deploy_file import DeployFile
    from jetfleet.rollout.fleet import Fleet
    from jetfleet.rollout.waves import Pace

MOST_OPEN_FILES = 24_000


def use_gevent() -> None:
    """As pyinfra's own command does, before anything imports ssl."""
    from gevent import monkey

    if not monkey.is_module_patched("socket"):
        monkey.patch_all()


def load_fleet(path: Path, limits: tuple[str, ...]) -> "Fleet":
    use_gevent()
    from jetfleet.rollout import fleet

    return fleet.load(path, limits, click.get_current_context().meta.get(options.VAULT_IDS, ()))


def runner(inventory: Path, limit: tuple[str, ...], **given: Any) -> "Runner":
    # Each host's connection is an open file for the whole run.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_OPEN_FILES)), hard))
    fleet = load_fleet(inventory, limit)
    from jetfleet.cli.runner import Options, Runner
    from jetfleet.engine.context import Flags
    from jetfleet.rollout import deploy_file

    flags = Flags(**{flag.name: given.pop(flag.name) for flag in fields(Flags) if flag.name in given})
    if "deploy_file" in given:
        file = _announced_file(inventory, given.pop("deploy_file"), given.get("deploys", False))
        return Runner(fleet, file, Options(**given), flags)
    # A host with no settings may have its services from the deploy file. A broken one must not stop a rollback.
    try:
        if len(fleet.settings) < len(fleet.targets) and (path := deploy_file.find(inventory)):
            return Runner(fleet, deploy_file.DeployFile.read(path), Options(**given), flags)
    except InventoryError as error:
        click.echo(f"{error}\nThe hosts with no jetfleet settings are left out.", err=True)
    return Runner(fleet, None, Options(**given), flags)


def pace(batch: str | None, max_failures: str, canary: bool) -> "Pace":
    use_gevent()
    from jetfleet.rollout.waves import Pace, Share

    try:
        chosen = Pace(None if batch is None else Share.parse(batch), Share.parse(max_failures), canary)
    except ValueError as error:
        raise click.UsageError(f"--batch and --max-failures: {error}.") from None
    if chosen.batch and not chosen.batch.number:
        raise click.UsageError("--batch has to be more than 0.")
    return chosen


def _announced_file(inventory: Path, named: Path | None, deploys: bool) -> "DeployFile | None":
    from jetfleet.rollout import deploy_file

    if path := named or deploy_file.find(inventory):
        click.echo(
            f"Deploy file: {os.path.relpath(path) if path.absolute().is_relative_to(Path.cwd()) else path}", err=True
        )
        return deploy_file.DeployFile.read(path)
    for other in deploy_file.candidates(inventory) if deploys else ():
        click.echo(
            f"{other} does not import jetfleet, so it is not run. To run it, name it after the inventory.", err=True
        )
    return None
