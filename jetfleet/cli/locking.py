"""jetfleet lock."""

from typing import TYPE_CHECKING, Any

import click

from jetfleet.cli import options, start

if TYPE_CHECKING:
    from jetfleet.engine.visit import Visit

MOST_PARTS_SHOWN = 8


@click.command()
@options.inventory
@options.deploy_file
@options.limit
@options.parallel
@options.as_json
@click.option("--upgrade", is_flag=True, help="Move existing pins to what their names mean now.")
def lock(**given: Any) -> int:
    """Pin models, git refs, packages and images in jetfleet.lock.

    Packages and images are pinned for each kind of board, so boards that have any are asked what they are.

    \b
    Example: jetfleet lock inventory/fleet.yml --upgrade
    """
    runner = start.runner(**given, pins_up_front=True)
    from jetfleet.text import printable

    def pin(visit: "Visit") -> None:
        for plan in visit.survey(visit.tasks, choose=lambda resource: False):
            if plan.error:
                raise plan.error

    pins, visits = runner.run.pins, runner.hosts.visits
    runner.names = [name for name in runner.declare() if any(task.pins_by_board for task in visits[name].tasks)]
    runner.visit(pin)
    moved = [
        (key, pins.saved[key].parts() if key in pins.saved else None, pin.parts()) for key, pin in pins.moved.items()
    ]
    pins.save()
    if runner.as_json:
        errors = {name: {"error": outcome.error} for name, outcome in runner.outcomes.items() if outcome.error}
        options.print_json({"moved": [{"pin": k, "from": old, "to": new} for k, old, new in moved], "hosts": errors})
        return runner.exit_code()
    for key, old, new in moved:
        was = f"\n    was {_only_in(old, new)}" if old else ""
        click.echo(printable(f"{'+' if old is None else '~'} {key}{was}\n    now {_only_in(new, old or [])}"))
    runner.show_errors()
    click.echo(f"Pins: {len(pins.used)}. New or moved: {len(moved)}.")
    return runner.exit_code()


def _only_in(parts: list[str], others: list[str]) -> str:
    own = [part for part in parts if part not in others]
    more = f" and {len(own) - MOST_PARTS_SHOWN} more" if not others and len(own) > MOST_PARTS_SHOWN else ""
    return ", ".join(own[:MOST_PARTS_SHOWN] if more else own) + more or "-"
