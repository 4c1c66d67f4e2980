"""The README's picture, from a real run on the lab: python -m benchmarks.picture"""

import io

from rich.console import Console
from rich.text import Text

from benchmarks.timing import lab_fleet
from jetfleet.lab.load import Load
from tests.faults.rollouts import Served
from tests.lab.harness import ROOT

# rich's own would load a font from the network.
SVG = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: monospace; font-size: {char_height}px; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})" class="{unique_id}-matrix">{backgrounds}{matrix}</g>
</svg>
"""


def main() -> None:
    console = Console(record=True, width=118, file=io.StringIO())
    with lab_fleet() as fleet:
        served = Served(fleet, "thor", "orin-nano")
        fleet.deploy()
        served.change_model("Second")
        with Load([served.address(served.server)] * 4) as load:
            said = fleet.execute(fleet.command("deploy", "--yes")).stdout
    console.print("$ jetfleet deploy lab.yml --yes --soak=0", style="bold")
    for line in said.splitlines():
        text = Text(line)
        text.highlight_regex(r"\bchanged\b|(?<=^  )\+", "green")
        text.highlight_regex(r"(?<=^  )~", "yellow")
        if not line.startswith(("memory:", "Logs:")):
            console.print(text)
    console.print(
        f"\n# Meanwhile, through the fleet's one address: {len(load.failures)} of {load.sent} requests failed.",
        style="dim",
    )
    (ROOT / "docs/run.svg").write_text(console.export_svg(title="", code_format=SVG, unique_id="run"))


if __name__ == "__main__":
    main()
