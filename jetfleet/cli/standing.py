"""jetfleet deploy --watch. Each round is a deploy in a process of its own, so that nothing piles up in this one."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

import click

from jetfleet.cli import options
from jetfleet.cli.runner import Runner
from jetfleet.files.helper.upkeep import pauses
from jetfleet.inventory.target import some_of
from jetfleet.link.session import hang_up
from jetfleet.pins import lockfile
from jetfleet.rollout.catching_up import Ledger
from jetfleet.rollout.waves import Pace

JETFLEET = [sys.executable, "-m", "jetfleet"]
VARIABLES = ("group_vars", "host_vars", "group_data")


def keep_deploying(runner: Runner, inventory: Path, pace: Pace, interval: float) -> NoReturn:
    ledger = Ledger(runner.names, pace.max_failures.of(len(runner.names)), interval)
    ends = [name for name, settings in runner.desired.settings(runner.names).items() if settings.endpoint]
    known = seen = refused = _stamps(runner, inventory)
    said = ""
    while True:
        before, seen = seen, _stamps(runner, inventory)
        if seen == known:
            if back := _answering(runner, ledger.due(time.monotonic())):
                # An endpoint has to follow its boards.
                beside = [] if ledger.in_the_way else sorted({*ends, *ledger.witnesses} - set(back))
                _round(ledger, back + _answering(runner, beside))
                known = seen = known | {
                    path: t for path, t in _stamps(runner, inventory).items() if path.name == lockfile.NAME
                }
            if (news := _news(ledger)) != said:
                click.echo(f"{time.strftime('%F %T')}  {(said := news)}", err=True)
        elif seen == before != refused:
            refused = seen
            if subprocess.run([*JETFLEET, *sys.argv[1:], "--only-load"]).returncode:
                click.echo("Nothing is deployed until that is corrected.", err=True)
                continue
            click.echo("The inventory has changed. Starting again.", err=True)
            os.execv(sys.executable, [*JETFLEET, *sys.argv[1:]])
        time.sleep(interval)


def _answering(runner: Runner, names: list[str]) -> list[str]:
    """Nobody has asked for this deploy just now, so it keeps away from a board that someone is working on."""
    paused = runner.visit(lambda visit: visit.device.call(pauses.described), names) if names else {}
    for name in names:
        hang_up(runner.hosts.visits[name].device.host)
    # One that is reached and then fails, as over sudo, gets a round, which says why.
    return [
        name for name in names if not paused.get(name) and (name in paused or runner.outcomes[name].status == "failed")
    ]


def _round(ledger: Ledger, names: list[str]) -> None:
    more = ["--json", "--ignore-unreachable", f"--max-failures={ledger.allowance(names)}"]
    done = subprocess.run(
        [*JETFLEET, *sys.argv[1:], *more, *(f"--among={name}" for name in names)], stdout=subprocess.PIPE
    )
    if done.returncode == options.INTERRUPTED:
        raise click.Abort
    result: dict[str, Any] = json.loads(done.stdout or "{}")
    hosts = result.get("hosts") or {name: {"status": "failed"} for name in names}
    ledger.note(hosts, result.get("waves", ()), time.monotonic())


def _news(ledger: Ledger) -> str:
    if ledger.in_the_way:
        return f"Holding back until {some_of(sorted(ledger.in_the_way))} is well, or the inventory changes."
    waiting = [name for name in ledger.hosts if name not in ledger.due_at or name in (*ledger.failures, *ledger.held)]
    return f"Waiting for {some_of(waiting)}." if waiting else "Every host is up to date."


def _stamps(runner: Runner, inventory: Path) -> dict[Path, int]:
    folder = runner.fleet.folder
    trees = [inventory, *(place / name for place in (folder, folder.parent) for name in VARIABLES)]
    paths = [inventory, folder / lockfile.NAME, *([runner.file.path] if runner.file else [])]
    paths += [path for tree in trees for path in tree.rglob("[!.]*")] + [*folder.glob("*.y*ml"), *runner.fleet.private]
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
