"""What the workstation itself costs: python -m benchmarks.workstation"""

import json
import os
import subprocess
import time
from pathlib import Path
from statistics import median

import click

from benchmarks.timing import lab_fleet, spread, table, timed
from jetfleet.lab.content import write_files
from tests.lab.harness import BIN, Board, Fleet
from tests.unit.real_ansible import encrypted

THOUSAND = """all:
  hosts:
{hosts}
  vars:
    jetfleet: {{services: {{chat: {{runtime: llama_cpp, model: "unsloth/Qwen3-1.7B-GGUF:Q4_K_M"}}}}}}
"""
LINKS = {"1 Gbit/s": "tbf rate 1gbit burst 1m latency 50ms", "not limited": "pfifo limit 10000"}


def with_templates(folder: Path) -> Path:
    """Each host has three templates to work out, a key from a vault file, and an encrypted password of its own."""
    password = json.dumps(encrypted("nvidia", "sesame"))
    hosts = "\n".join(f"    orin-{number}: {{ansible_become_password: !vault {password}}}" for number in range(1000))
    env = {"N": "n{{ inventory_hostname | regex_replace('^orin-', '') }}", "KEY": "{{ vault_key }}"}
    variables = {"ansible_host": "{{ inventory_hostname }}.example", "jetfleet": {"services": {"chat": {"env": env}}}}
    files = {"ansible.cfg": "[defaults]\nvault_password_file = pass", "pass": "sesame"}
    files |= {"group_vars/all/vault.yml": encrypted("vault_key: first-key-4f9a", "sesame")}
    files |= {"group_vars/all/main.yml": json.dumps(variables), "thousand.yml": THOUSAND.format(hosts=hosts)}
    return write_files(folder, files) / "thousand.yml"


def offline(fleet: Fleet, runs: int) -> None:
    own = "    orin-{0}: {{ansible_host: orin-{0}.example, jetfleet: {{services: {{chat: {{env: {{N: n{0}}}}}}}}}}}"
    (path := fleet.folder / "thousand.yml").write_text(THOUSAND.format(hosts="\n".join(map(own.format, range(1000)))))
    commands = {"--help": ["--help"], "validate, 1,000 hosts with settings of their own": ["validate", path]}
    commands["The same with templates and a vault"] = ["validate", with_templates(fleet.folder / "project")]
    times: dict[str, list[float]] = {name: [] for name in commands}
    for name, words in [*commands.items()] * 3 * runs:
        times[name].append(timed([BIN / "jetfleet", *words], fleet.env).seconds)
    table(["Command", "Seconds"], [[name, spread(found)] for name, found in times.items()])


def write_model(path: Path, size: int) -> None:
    with path.open("wb") as file:
        file.write(b"GGUF" + size.to_bytes(8, "little"))
        while (left := size - file.tell()) > 0:
            file.write(os.urandom(min(left, 1 << 24)))


def scp(fleet: Fleet, board: Board, path: Path) -> float:
    known_hosts = f"-oUserKnownHostsFile={fleet.variables['ssh_known_hosts_file']}"
    seconds = timed(["scp", "-i", fleet.lab.key, known_hosts, path, f"nvidia@{board.address}:"], fleet.env).seconds
    board.run(f"rm /home/nvidia/{path.name}")
    return seconds


def push(fleet: Fleet, board: Board) -> tuple[float, float]:
    """The seconds from the first byte until the last is on the device, and the run's peak memory."""
    board.run("rm -rf /opt/jetfleet/models")
    command = ["/usr/bin/time", "--format=%M", *fleet.command("deploy", "--yes")]
    with subprocess.Popen(command, env=fleet.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        lines = [(time.monotonic(), line) for line in run.stdout or ()]
    assert run.returncode == 0, lines
    began, ended = (next(when for when, line in lines if f": {step}" in line) for step in ("sending", "verifying"))
    return ended - began, int(lines[-1][1]) * 1024 / 1e6


@click.command()
@click.option("--size", default=2 * 10**9, show_default=True, help="Of the model, in bytes. 0 leaves it out.")
@click.option("--runs", default=3, show_default=True)
def main(size: int, runs: int) -> None:
    with lab_fleet() as fleet:
        offline(fleet, runs)
        if not size:
            return
        board, rows = fleet.add("thor", in_memory=False), []
        write_model(model := fleet.folder / "big.gguf", size)
        fleet.chat["model"] = "./big.gguf"
        for link, discipline in LINKS.items():
            fleet.lab.run("tc", "qdisc", "replace", "dev", f"port{board.device.number}", "root", *discipline.split())
            theirs, ours, memory = zip(
                *[(scp(fleet, board, model), *push(fleet, board)) for _ in range(runs)], strict=True
            )
            rates = [spread([size / 1e6 / seconds for seconds in found]) for found in (theirs, ours)]
            rows.append([link, *rates, f"{median(theirs) / median(ours):.0%}", f"{max(memory):.0f}"])
        table(["Link", "scp, MB/s", "jetfleet, MB/s", "Of scp's rate", "Peak memory, MB"], rows)


if __name__ == "__main__":
    main()
