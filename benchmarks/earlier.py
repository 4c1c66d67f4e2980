"""A converged run beside that of an earlier commit: python -m benchmarks.earlier COMMIT"""

import click

from benchmarks.contenders import JETFLEET
from benchmarks.speed import compare
from benchmarks.timing import lab_fleet, timed
from tests import toolchains


@click.command()
@click.argument("commit")
@click.option("--devices", default=20, show_default=True)
@click.option("--runs", default=9, show_default=True)
def main(commit: str, devices: int, runs: int) -> None:
    programs = {f"The same at {commit}": toolchains.released(commit)}
    with lab_fleet() as fleet:
        fleet.add(*["orin-nano"] * devices, in_memory=False)
        fleet.settings["services"]["code"] = fleet.chat | {"port": 8001}
        fleet.deploy()
        program, _, inventory = fleet.command("plan")

        def converged(name: str) -> float:
            result = timed([programs.get(name, program), "deploy", inventory, "--yes"], fleet.env)
            assert f"{devices} converged" in result.output, result.output
            return result.seconds

        compare(f"Converged, {devices} devices", (JETFLEET, *programs), runs, converged)


if __name__ == "__main__":
    main()
