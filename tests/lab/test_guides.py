"""Each guide, followed on the lab: its files are saved, its commands run, and the output that it shows is expected."""

import os
import re
import subprocess

import pytest
import yaml

from jetfleet.lab.content import standin_model, write_files
from tests.lab.harness import BIN, ROOT

BLOCK = re.compile(r"`([\w./-]+)`:\n\n```\w+\n(.*?)```|```console\n(.*?)```", re.DOTALL)
HOSTS = {
    "192.0.2.10": ("front", "server"),
    "192.0.2.11": ("orin-01", "orin-nano"),
    "192.0.2.12": ("orin-02", "orin-nano"),
}
# No test waits out a canary's minute, or installs into the venv that the tests run in.
SHELL = """
jetfleet() { if [ "$1" = deploy ]; then command jetfleet "$@" --soak=0; else command jetfleet "$@"; fi; }
pip() { HOME=$REAL_HOME command pip "$@" --target "$PYTHONPATH"; }
"""
GUIDES = [
    pytest.param(page, id=page.stem, marks=[pytest.mark.slow] * (page.stem != "first-board"))
    for page in sorted(ROOT.glob("docs/guides/*.md"))
]


def lead_to_the_lab(fleet, text):
    """Through host_vars, so that the guide's own files stay as they are, but for their addresses."""
    own = {key: value for key, value in fleet.variables.items() if key != "ansible_user"}
    for address, (name, kind) in ((address, host) for address, host in HOSTS.items() if address in text):
        board = fleet.add(kind, with_proxies=True)
        text = text.replace(address, board.address)
        services = {"chat": {"source": fleet.chat["source"]}} if "llama_cpp" in text and kind != "server" else {}
        variables = own | {"jetfleet": {"mirrors": fleet.settings["mirrors"], "services": services}}
        write_files(fleet.folder, {f"project/host_vars/{name}.yml": yaml.safe_dump(variables)})
        if "delivery: workstation" in text:
            board.cannot_reach(fleet.lab.network.mirror, fleet.lab.network.storage)
    for size in ("1.7B", "0.6B"):
        fleet.lab.shelves.add_model(
            f"unsloth/Qwen3-{size}-GGUF", {f"Qwen3-{size}-Q4_K_M.gguf": standin_model(seed=size)}
        )
    return text


@pytest.mark.parametrize("page", GUIDES)
def test_guide(fleet, page):
    text, project = lead_to_the_lab(fleet, page.read_text()), fleet.folder / "project"
    env = fleet.env | {"PATH": f"{BIN}:{os.environ['PATH']}", "JETFLEET": str(ROOT), "REAL_HOME": os.environ["HOME"]}
    env |= {
        "PYTHONPATH": str(fleet.folder / "site"),
        "BOARD_PASSWORD": fleet.lab.password,
        "BOARD_KEY": "guide-key-8c1f",
    }
    for name, content, session in BLOCK.findall(text):
        write_files(project, {name: content} if name else {})
        for step in re.split(r"(?m)^\$ ", session)[1:]:
            command, *shown = step.splitlines()
            done = subprocess.run(
                ["bash", "-c", SHELL + command], cwd=project, env=env, input="", capture_output=True, text=True
            )
            said, code = done.stdout + done.stderr, re.search(r"# exits with (\d)", command)
            assert done.returncode == (int(code[1]) if code else 0), f"{command}\n{said}"
            assert [line for line in shown if line not in said] == [], f"{command}\n{said}"
