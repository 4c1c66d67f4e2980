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
from jetfleet.engine.visit import Visit
from jetfleet.inventory.target import some_of
from jetfleet.link.session import hang_up
from jetfleet.pins import lockfile
from jetfleet.rollout.catching_up import Ledger
from jetfleet.rollout.waves import Pace

JETFLEET = [sys.executable, "-m", "jetfleet"]
VARIABLES = ("group_vars", "host_vars", "group_data")


def keep_deploying(runner: Runner, inventory: Path, pace: Pace, interval: float) -> NoReturn:
    ledger = Ledger(runner.names, pace.max_failures.of(len(runner.names)), interval)
    ends = [name for name, settings in runner.fleet.settings.items() if settings.endpoint]
    known = seen = _stamps(runner, inventory)
    said = ""
    while True:
        before, seen = seen, _stamps(runner, inventory)
        if seen == known:
            if back := _answering(runner, ledger.due(time.monotonic())):
                # An endpoint has to follow its boards, and a board that is held spares its twins.
                beside = [] if ledger.in_the_way else [name for name in (*ends, *ledger.held) if name not in back]
                _round(ledger, back + _answering(runner, beside))
                known = seen = known | {
                    path: t for path, t in _stamps(runner, inventory).items() if path.name == lockfile.NAME
                }
            if (news := _news(ledger)) != said:
                click.echo(f"{time.strftime('%F %T')}  {(said := news)}", err=True)
        elif seen == before and _is_valid(inventory):
            click.echo("The inventory has changed. Starting again.", err=True)
            os.execv(sys.executable, [*JETFLEET, *sys.argv[1:]])
        time.sleep(interval)


def _answering(runner: Runner, names: list[str]) -> list[str]:
    def let_go(visit: Visit) -> None:
        hang_up(visit.device.host)

    return list(runner.visit(let_go, names)) if names else []


def _round(ledger: Ledger, names: list[str]) -> None:
    more = ["--json", "--ignore-unreachable", f"--max-failures={ledger.allowance(names)}"]
    done = subprocess.run(
        [*JETFLEET, *sys.argv[1:], *more, *(f"--among={name}" for name in names)], stdout=subprocess.PIPE
    )
    if done.returncode == options.INTERRUPTED:
        raise click.Abort
    result: dict[str, Any] = json.loads(done.stdout or "{}")
    hosts = result.get("hosts") or {name: {"status": "failed"} for name in names}
    ledger.note(hosts, result.get("canaries", ()), time.monotonic())


def _news(ledger: Ledger) -> str:
    if ledger.in_the_way:
        return f"Holding back until {some_of(sorted(ledger.in_the_way))} is well, or the inventory changes."
    waiting = [name for name in ledger.hosts if name not in ledger.due_at or name in (*ledger.failures, *ledger.held)]
    return f"Waiting for {some_of(waiting)}." if waiting else "Every host is up to date."


def _is_valid(inventory: Path) -> bool:
    vaults = [f"--vault-id={each}" for each in click.get_current_context().meta.get(options.VAULT_IDS, ())]
    return not subprocess.run([*JETFLEET, "validate", str(inventory), *vaults], stdout=subprocess.DEVNULL).returncode


def _stamps(runner: Runner, inventory: Path) -> dict[Path, int]:
    folder = runner.fleet.folder
    trees = [inventory, *(place / name for place in (folder, folder.parent) for name in VARIABLES)]
    paths = [inventory, folder / lockfile.NAME, *([runner.file.path] if runner.file else [])]
    paths += [path for tree in trees for path in tree.rglob("[!.]*")] + [*folder.glob("*.y*ml"), *runner.fleet.private]
    return {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
