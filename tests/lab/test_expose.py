"""The gateway, seen from outside the board."""

import http.client
import os
import ssl
import subprocess
import threading
from contextlib import suppress

import pytest
from cryptography import x509

from jetfleet.lab import inventory
from jetfleet.lab.content import standin_checkpoint
from tests.lab.harness import eventually

AWKWARD = """it's "a" $HOME 100% \\n \\ größe;{}#"""


def status(board, path="/v1/models", port=8443, tls=None, body=None, **headers):
    kind, options = (http.client.HTTPSConnection, {"context": tls}) if tls else (http.client.HTTPConnection, {})
    connection = kind(board.address, port, timeout=10, **options)
    sent = {name.replace("_", "-"): value.encode() for name, value in headers.items()}
    try:
        connection.request("POST" if body else "GET", path, body, sent)
        return connection.getresponse().status
    except ConnectionRefusedError:
        return "closed"


def open_ports(board):
    addresses = [line.split()[3] for line in board.run("ss -Hltn").splitlines()]
    return sorted({int(address.rpartition(":")[2]) for address in addresses if not address.startswith("127.")})


def test_gateway_from_first_key_to_closed_port(fleet, serving):
    fleet.env["KEY"], pid = "first-key-4f9a", serving.pid()
    fleet.chat["expose"] = {"port": 8443, "api_key": {"env": "KEY"}, "tls": False, "max_body": "1K"}
    assert fleet.deploy().changed == ["packages", "user jetfleet_gateway", "gateway"]
    key = {"Authorization": "Bearer first-key-4f9a"}
    assert [status(serving, **key), status(serving, x_api_key="first-key-4f9a")] == [200, 200]
    for wrong in ({}, {"Authorization": "Bearer "}, {"x_api_key": "FIRST-KEY-4F9A"}, {"x_api_key": "first-key-4f9a0"}):
        assert status(serving, **wrong) == 401
    assert [status(serving, path, **key) for path in ("/slots", "/v1/models/../../slots", "/x/../v1/models")] == [
        404,
        404,
        200,
    ]
    assert status(serving, "/v1/chat/completions", body="x" * 2000, **key) == 413
    assert status(serving, port=8000) == "closed" and open_ports(serving) == [22, 8443]
    assert serving.run("systemd-analyze verify /etc/systemd/system/jetfleet.gateway.service 2>&1") == ""

    gateway = serving.run("systemctl show -p MainPID --value jetfleet.gateway")
    fleet.env["KEY"] = AWKWARD
    assert fleet.deploy().changed == ["gateway"]
    eventually(lambda: status(serving, **key) == 401, 5)
    assert status(serving, x_api_key=AWKWARD) == 200 and serving.pid() == pid
    assert serving.run("systemctl show -p MainPID --value jetfleet.gateway") == gateway

    for damage in ("systemctl disable --now jetfleet.gateway", "sed -i /401/d /opt/jetfleet/gateway/nginx.conf"):
        serving.run(damage)
        assert fleet.deploy().changed == ["gateway"] and status(serving) == 401
    fleet.chat["port"] = 8001
    fleet.deploy()
    eventually(lambda: status(serving, x_api_key=AWKWARD) == 200, 5)
    fleet.jetfleet("rollback", "--yes")
    serving.power_cycle()
    eventually(lambda: status(serving, x_api_key=AWKWARD) == 200)
    assert open_ports(serving) == [22, 8443]

    fleet.chat["port"] = 8000
    fleet.settings["services"] = {"chat": None, "successor": fleet.chat | {"args": ["--nope"]}}
    assert fleet.deploy(expect=1).only["status"] == "rolled_back"
    eventually(lambda: status(serving, x_api_key=AWKWARD) == 200, 5)
    del fleet.settings["services"]["successor"]["args"]
    fleet.deploy()
    eventually(lambda: status(serving, x_api_key=AWKWARD) == 200, 5)

    fleet.settings["services"]["successor"]["expose"] = None
    assert fleet.deploy().changed == ["gateway"]
    assert open_ports(serving) == [22] and serving.pid("successor") and fleet.plan().changed == []


def test_gateway_goes_back_with_a_release_that_fails(fleet, thor):
    fleet.env["KEY"], fleet.chat["expose"] = "first-key-4f9a", {"port": 8443, "api_key": {"env": "KEY"}, "tls": False}
    fleet.deploy()
    fleet.env["KEY"], fleet.chat["expose"]["port"], fleet.chat["args"] = "second-key-b21e", 8444, ["--nope"]
    assert fleet.deploy(expect=1).only["status"] == "rolled_back"
    assert status(thor, x_api_key="first-key-4f9a") == 200 and open_ports(thor) == [22, 8443]


def test_certificate_made_on_the_board_and_keys_that_rotate_with_no_gap(fleet):
    boards, keys = fleet.add("thor", "orin-nano"), {"OLD": "first-key-4f9a", "NEW": "second-key-b21e"}
    fleet.env |= keys
    expose = fleet.chat["expose"] = {"port": 8443, "api_key": {"env": "OLD"}, "tls": "auto"}
    fleet.deploy()
    trusted = fleet.execute(fleet.command("trust")).stdout
    tls = ssl.create_default_context(cadata=trusted)
    tls.verify_flags |= ssl.VERIFY_X509_STRICT
    for certificate in x509.load_pem_x509_certificates(trusted.encode()):
        assert (certificate.not_valid_before_utc.year, certificate.not_valid_after_utc.year) == (1970, 9999)
    assert "PRIVATE" not in trusted + fleet.plan("--diff").output

    for names in (["OLD"], ["NEW", "OLD"], ["NEW"]):
        expose["api_key"] = [{"env": name} for name in names]
        fleet.deploy()
        wanted = [200 if name in names else 401 for name in keys] * 2
        eventually(lambda: [status(b, tls=tls, x_api_key=key) for b in boards for key in keys.values()] == wanted, 9)  # noqa: B023
    assert fleet.execute(fleet.command("trust")).stdout == trusted


@pytest.mark.slow
def test_tls_beside_an_nginx_that_the_owner_runs(fleet, serving):
    serving.run("apt-get update; apt-get install -qy nginx-light")
    theirs, files = serving.run("cat /run/nginx.pid"), serving.run("ls -lR /etc/nginx")
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=board", "-keyout", "key.pem"]
    subprocess.run([*request, "-out", "cert.pem", "-addext", f"subjectAltName=IP:{serving.address}"], cwd=fleet.folder)
    fleet.env["KEY"] = "first-key-4f9a"
    expose = fleet.chat["expose"] = {
        "port": 80,
        "api_key": {"env": "KEY"},
        "tls": {"certificate": "cert.pem", "key": "key.pem"},
    }
    assert "Port 80 is taken by nginx" in fleet.deploy(expect=1).only["error"]

    expose["port"] = 443
    fleet.deploy()
    tls = ssl.create_default_context(cafile=fleet.folder / "cert.pem")
    assert status(serving, port=443, tls=tls, x_api_key="first-key-4f9a") == 200
    expose["address"] = serving.address
    fleet.deploy()
    assert serving.run("ss -Hltn sport = 443").split()[3] == f"{serving.address}:443"
    expose["address"] = "192.0.2.1"
    assert "Cannot assign requested address" in fleet.deploy(expect=1).only["error"]
    assert status(serving, port=443, tls=tls) == 401
    assert (serving.run("cat /run/nginx.pid"), serving.run("ls -lR /etc/nginx")) == (theirs, files)
    assert status(serving, "/", port=80) == 200


@pytest.mark.parametrize(
    "command", [("pyinfra", "-y", "-vvv", "--debug", "--diff"), ("deploy", "--yes", "--diff")], ids=lambda c: c[0]
)
def test_planted_secrets_show_nowhere(fleet, command):
    thor = fleet.add("thor", with_docker=True)
    planted = {
        "KEY": "planted-key-91c2",
        "TOKEN": "hf_planted_77ab",
        "SUDO": fleet.lab.password,
        "OWN": "planted-own-3d",
    }
    fleet.env |= planted
    inventory.service(fleet.lab, "vllm")
    fleet.lab.shelves.add_model("lab/Gated", standin_checkpoint(), token=planted["TOKEN"])
    del fleet.variables["ansible_become_password"]
    fleet.settings |= {"hf_token": {"env": "TOKEN"}, "sudo_password": {"env": "SUDO"}}
    chat = fleet.settings["services"]["chat"] = {"runtime": "vllm", "model": "lab/Gated"}
    chat |= {
        "expose": {"port": 8443, "api_key": {"env": "KEY"}, "tls": False},
        "env": {"OWN": {"env": "OWN"}, "ODD": AWKWARD},
    }

    lines, done = set(), threading.Event()

    def watch_processes():
        while not done.wait(0.05):
            for pid in filter(str.isdigit, os.listdir("/proc")):
                with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as command_line:
                    lines.add(command_line.read())

    threading.Thread(target=watch_processes, daemon=True).start()
    try:
        shown = fleet.execute(fleet.command(*command)).output
    finally:
        done.set()

    assert status(thor, "/invocations", body="{}", x_api_key=planted["KEY"]) == 404
    assert thor.run("cat /proc/$(pgrep -x vllm)/environ").split("\0").count(f"ODD={AWKWARD}") == 1
    assert any(b"helper.core.jobs" in line for line in lines)
    shown += (
        b"\n".join(set(lines)).decode(errors="replace")
        + fleet.plan("--diff").output
        + fleet.jetfleet("validate").output
    )
    shown += thor.journal() + "".join(
        p.read_text() for p in [fleet.folder / "jetfleet.lock", *fleet.folder.rglob("*.log")]
    )
    places = "/opt/jetfleet /etc /run /tmp /var/log /var/lib/jetfleet* /var/cache/jetfleet* /home"
    shown += thor.attempt(f"runuser -u nobody -- grep -rhasD skip -f - {places}", "planted\nx70.x6c").stdout
    assert [name for name, secret in planted.items() if secret in shown] == [] and "x70" not in shown
