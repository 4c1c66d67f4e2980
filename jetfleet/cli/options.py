"""What the commands have in common."""

import json
import resource
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from jetfleet.cli.conduct import Conductor
    from jetfleet.rollout.fleet import Fleet

WELL, FAILED, BAD_USAGE, DRIFT, INTERRUPTED = 0, 1, 2, 3, 130
MOST_OPEN_FILES = 24_000

inventory = click.argument("inventory", type=click.Path(path_type=Path))
limit = click.option(
    "--limit", "-l", multiple=True, metavar="PATTERN", help="Hosts or groups, such as 'orin-*,!orin-07'."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document on stdout, and nothing else.")
service = click.option("--service", metavar="NAME", help="[default: the only one, or chat]")
yes = click.option("--yes", "-y", is_flag=True, help="Do not ask.")
diff = click.option("--diff", is_flag=True, help="Show changes to text files, with secrets masked.")
verify = click.option("--verify", is_flag=True, help="Hash models and builds in full.")
ignore_unreachable = click.option("--ignore-unreachable", is_flag=True, help="Boards that are off do not set exit 1.")
parallel = click.option("--parallel", type=click.IntRange(1), help="Hosts worked on at once.  [default: 20 a core]")


def load_fleet(path: Path, limits: tuple[str, ...]) -> "Fleet":
    from gevent import monkey

    monkey.patch_all()  # as pyinfra's own command does, before anything imports ssl
    from jetfleet.rollout import fleet

    return fleet.load(path, limits)


def conductor(inventory: Path, limit: tuple[str, ...], **given: Any) -> "Conductor":
    # Each host's connection is an open file for the whole run.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_OPEN_FILES)), hard))
    fleet = load_fleet(inventory, limit)
    from jetfleet.cli.conduct import Conductor

    return Conductor(fleet, **given)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=1))
