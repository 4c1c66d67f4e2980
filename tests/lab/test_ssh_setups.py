"""One board, many ways to reach it. The real ssh and both front doors have to agree on each."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest

from jetfleet.lab.content import write_files
from jetfleet.lab.system import run
from tests.lab.harness import Fleet, eventually

pytestmark = pytest.mark.xdist_group("ssh")

# Port: what that sshd of the board has beside an Ed25519 host key.
SERVERS = {
    2201: "HostKey /srv/ssh/ecdsa\nHostKey /srv/ssh/rsa",
    2202: "PubkeyAuthentication no",
    2203: "PubkeyAuthentication no\nPasswordAuthentication no\nKbdInteractiveAuthentication yes",
    2204: "AuthenticationMethods publickey,password",
    2205: "AuthorizedKeysFile none\nTrustedUserCAKeys /srv/ssh/ca.pub",
    2206: "HostCertificate /srv/ssh/good-cert.pub",
    2207: "HostCertificate /srv/ssh/expired-cert.pub",
    2208: "HostCertificate /srv/ssh/stranger-cert.pub",
    2209: "HostCertificate /srv/ssh/sha1-cert.pub",
    2210: "HostKey /srv/ssh/rsa\nHostCertificate /srv/ssh/rsa-cert.pub\n"
          "HostKeyAlgorithms rsa-sha2-512-cert-v01@openssh.com",
}  # fmt: skip
STRICT, KNOWN, CHANGED = "StrictHostKeyChecking yes\n", "{ip} {host}\n", "{ip} {other}\n"
AUTHORITY = "@cert-authority * {ca}\n"
KEY = "IdentityFile {keys}/user\n"


@dataclass
class Setup:
    is_accepted: bool
    config: str = ""
    known_hosts: str = KNOWN
    login: str = KEY
    has_password: bool = False
    said: str = ""
    files: dict = field(default_factory=dict)


def on_port(port, known=""):
    return {"config": f"Port {port}\n{STRICT}", "known_hosts": known or f"[{{ip}}]:{port} {{host}}\n"}


# `ask` alone is missing: ssh would ask about a new host, and jetfleet records it.
SETUPS = {
    "known": Setup(True, STRICT),
    "changed": Setup(False, "", CHANGED, said="ssh-keygen -R"),
    "changed to another type": Setup(False, "", "{ip} {ecdsa}\n", said="does not match"),
    "changed, accept-new": Setup(False, "StrictHostKeyChecking accept-new\n", CHANGED, has_password=True),
    "new, accept-new": Setup(True, "StrictHostKeyChecking accept-new\n", ""),
    "new, strict": Setup(False, STRICT, "", has_password=True, said="StrictHostKeyChecking is yes"),
    "new, no file": Setup(False, "StrictHostKeyChecking accept-new\nUserKnownHostsFile none\n", ""),
    "new, /dev/null": Setup(True, "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n", CHANGED),
    "changed, not strict, key": Setup(True, "StrictHostKeyChecking no\n", CHANGED),
    "changed, not strict, password": Setup(False, "StrictHostKeyChecking no\n", CHANGED, "", True, "gets no password"),
    "changed below an authority": Setup(False, "", AUTHORITY + CHANGED),
    "changed below a damaged line": Setup(False, "", "x ssh-ed25519 !!\n\xff rubbish\n" + CHANGED),
    "changed, by pattern": Setup(False, "", "1* {other}\n"),
    "left out of a pattern": Setup(False, STRICT, "*,!{ip} {host}\n"),
    "hashed": Setup(True, STRICT, "{hashed}\n"),
    "Windows line ends": Setup(True, STRICT, "# mine\r\n{ip} {host} old\r\n"),
    "old and new key": Setup(True, STRICT, CHANGED + KNOWN),
    "revoked": Setup(False, "", KNOWN + "@revoked * {host}\n", said="revoked"),
    "revoked by list": Setup(False, "RevokedHostKeys {own}/list\n", files={"list": "{host}\n"}, said="RevokedHostKeys"),
    "not on the list": Setup(True, "RevokedHostKeys {own}/list\n", files={"list": "{other}\n"}),
    "revoked by KRL": Setup(False, "RevokedHostKeys {keys}/krl\n"),
    "in the global file": Setup(True, STRICT + "GlobalKnownHostsFile {own}/all\n", "", files={"all": KNOWN}),
    "changed in the global file": Setup(False, "GlobalKnownHostsFile {own}/all\n", "", files={"all": CHANGED}),
    "second file, with a space": Setup(False, 'UserKnownHostsFile {own}/a "{own}/b c"\n', files={"b c": CHANGED}),
    "second file, relative": Setup(False, "UserKnownHostsFile {own}/known fleet_hosts\n", CHANGED),
    "revoked without the port": Setup(False, **on_port(2201, KNOWN + "@revoked {ip} {host}\n")),
    "changed, by a signature's name": Setup(False, "", "{ip} rsa-sha2-512 {rsa_key}\n"),
    "from a command": Setup(True, STRICT + "KnownHostsCommand /bin/echo %H {host}\n", ""),
    "changed in a command": Setup(False, "KnownHostsCommand /bin/echo %H {other}\n", ""),
    "alias": Setup(True, STRICT + "HostKeyAlias robot\n", "robot {host}\n" + CHANGED),
    "changed alias": Setup(False, "HostKeyAlias robot\n", "robot {other}\n" + KNOWN),
    "alias for an address that is checked": Setup(
        True, STRICT + "HostKeyAlias robot\nCheckHostIP yes\n", "robot {host}\n" + CHANGED),
    "known without the port": Setup(True, **on_port(2201, KNOWN)),
    "known by ECDSA": Setup(True, **on_port(2201, "[{ip}]:2201 {ecdsa}\n")),
    "known by RSA": Setup(True, **on_port(2201, "[{ip}]:2201 {rsa}\n")),
    "RSA too small": Setup(False, "Port 2201\nRequiredRSASize 4096\n", "[{ip}]:2201 {rsa}\n", said="RequiredRSASize"),
    "host key algorithm ruled out": Setup(False, "HostKeyAlgorithms ecdsa-sha2-nistp256\n"),
    "certified host": Setup(True, **on_port(2206, AUTHORITY)),
    "certified RSA host": Setup(True, **on_port(2210, AUTHORITY)),
    "expired certificate": Setup(False, **on_port(2207, AUTHORITY)),
    "certificate of another host": Setup(False, **on_port(2208, AUTHORITY)),
    "certificate signed with SHA-1": Setup(False, **on_port(2209, "@cert-authority * {rsa}\n")),
    "another authority": Setup(False, **on_port(2206, "@cert-authority * {other}\n")),
    "revoked authority": Setup(False, **on_port(2206, AUTHORITY + "@revoked * {ca}\n")),
    "missing key, then a good one": Setup(True, login="IdentityFile {own}/gone\n" + KEY),
    "missing key, then a password": Setup(True, login="IdentityFile {own}/gone\n", has_password=True),
    "wrong key, then a good one": Setup(True, login="IdentityFile {keys}/other\n" + KEY),
    "wrong key": Setup(False, login="IdentityFile {keys}/other\n", said="ssh-copy-id"),
    "RSA key": Setup(True, login="IdentityFile {keys}/rsa\n"),
    "key named by token": Setup(True, login="IdentityFile {keys}/%r\n"),
    "key that others can read": Setup(False, login="IdentityFile {keys}/open\n", said="chmod 600"),
    "key type ruled out": Setup(False, "PubkeyAcceptedAlgorithms rsa-sha2-512\n", said="PubkeyAcceptedAlgorithms"),
    "keys turned off": Setup(False, "PubkeyAuthentication no\n"),
    "agent": Setup(True, login="IdentityAgent {keys}/agent\n"),
    "agent, identities only": Setup(False, "IdentitiesOnly yes\n", login="IdentityAgent {keys}/agent\n"),
    "agent, named by its public key": Setup(
        True, "IdentitiesOnly yes\n", login="IdentityAgent {keys}/agent\nIdentityFile {keys}/user.pub\n"),
    "certified user": Setup(True, **on_port(2205), login=KEY + "CertificateFile {keys}/signed-cert.pub\n"),
    "certificate beside the key": Setup(True, **on_port(2205), login="IdentityFile {keys}/signed\n"),
    "user with no certificate": Setup(False, **on_port(2205)),
    "password": Setup(True, **on_port(2202), has_password=True),
    "no password to give": Setup(False, **on_port(2202), said="no terminal"),
    "passwords turned off": Setup(False, "PasswordAuthentication no\n", login="", has_password=True),
    "only keys preferred": Setup(False, "PreferredAuthentications publickey\n", login="", has_password=True),
    "keyboard-interactive": Setup(True, **on_port(2203), has_password=True),
    "key and password": Setup(True, **on_port(2204), has_password=True),
    "key where both are wanted": Setup(False, **on_port(2204)),
    "cipher that the board lacks": Setup(False, "Ciphers aes128-cbc\n"),
    "one cipher, MAC and exchange": Setup(
        True, "Ciphers aes256-ctr\nMACs hmac-sha2-512\nKexAlgorithms curve25519-sha256\nCompression yes\n"),
    "IPv6 only": Setup(False, "AddressFamily inet6\n"),
    "included twice": Setup(
        True, "Host a\nInclude {own}/inc\nHost *\nInclude {own}/inc\n", login="", files={"inc": KEY}),
    "quoted include": Setup(True, 'Include "{own}/my inc"\n', login="", files={"my inc": KEY}),
    "match exec": Setup(True, "Match exec true\n" + KEY + "Match all\n", login=""),
    "match exec that fails": Setup(False, "Match exec false\n" + KEY + "Match all\n", login=""),
    "mistyped setting": Setup(False, "Prot 22\n", said="Bad configuration option"),
    "proxy command": Setup(True, "Host board\nProxyCommand ssh -F {own}/config -W %h:%p gate\nHost *\n"),
    "proxy command that fails": Setup(False, "ProxyCommand false\n"),
    "two jumps": Setup(True, "Host board\nProxyJump nvidia@gate,%r@gate:2201\nHost *\n" + STRICT),
    "jump host that changed": Setup(
        False, "Host board\nProxyJump gate\nHost gate\nHostKeyAlias gate\nHost *\n", KNOWN + "gate {other}\n",
        said="Jump host gate"),
    "nothing listens": Setup(False, "Port 2299\n", said="Connection refused"),
    "no SSH server": Setup(False, "Port 2298\n"),
}  # fmt: skip


def make_keys(fleet, board, keys):
    """Returns what the set-ups are filled in with."""

    def keygen(*arguments):
        subprocess.run(["ssh-keygen", "-q", *arguments], cwd=keys, check=True, capture_output=True)

    for name, kind in {"other": "ed25519", "ca": "ed25519", "ecdsa": "ecdsa", "rsa": "rsa"}.items():
        keygen("-t", kind, "-N", "", "-f", name)
    public, private = fleet.lab.key.with_suffix(".pub").read_text(), fleet.lab.key.read_text()
    write_files(keys, dict.fromkeys(("user", "signed", "nvidia", "open"), private))
    write_files(keys, dict.fromkeys(("user.pub", "signed.pub"), public))
    for name in ("user", "signed", "nvidia"):
        (keys / name).chmod(0o600)
    keygen("-s", "ca", "-I", "id", "-n", "nvidia", "signed.pub")
    for name, options in {
        "good": ["-s", "ca", "-n", board.address],
        "expired": ["-s", "ca", "-n", board.address, "-V", "-2d:-1d"],
        "stranger": ["-s", "ca", "-n", "stranger"],
        "sha1": ["-s", "rsa", "-t", "ssh-rsa", "-n", board.address],
        "rsa": ["-s", "ca", "-n", board.address],
    }.items():
        write_files(keys, {} if name == "rsa" else {f"{name}.pub": board.device.host_key})
        keygen("-h", "-I", "id", *options, f"{name}.pub")
    keygen("-k", "-f", "krl", "good.pub")
    write_files(keys, {"hashed": f"{board.address} {board.device.host_key}"})
    keygen("-H", "-f", "hashed")
    values = {
        name: " ".join((keys / f"{name}.pub").read_text().split()[:2]) for name in ("other", "ca", "ecdsa", "rsa")
    }
    hashed, host = (keys / "hashed").read_text().strip(), board.device.host_key.strip()
    return values | {
        "ip": board.address,
        "host": host,
        "hashed": hashed,
        "keys": keys,
        "rsa_key": values["rsa"].split()[1],
    }


def start_servers(board, keys):
    common = "HostKey /etc/ssh/ssh_host_ed25519_key\nUsePAM yes\nKbdInteractiveAuthentication no\nMaxStartups 200\n"
    configs = {f"{port}.conf": f"Port {port}\n{own}\n{common}" for port, own in SERVERS.items()}
    write_files(board.root() / "srv/ssh", configs | {p.name: p.read_text() for p in keys.glob("*") if p.name != "krl"})
    board.run("""
        cd /srv/ssh; chmod 600 ecdsa rsa; cat rsa.pub >> ~nvidia/.ssh/authorized_keys
        for conf in *.conf; do /usr/sbin/sshd -f $PWD/$conf; done
        echo 'MaxStartups 200' > /etc/ssh/sshd_config.d/many.conf; systemctl restart ssh
        systemd-run python3 -m http.server 2298
    """)


@pytest.fixture(scope="module")
def verdicts(lab, tmp_path_factory):
    """For each set-up: whether ssh got in, whether plain pyinfra did, and what jetfleet says."""
    with Fleet(lab, tmp_path_factory.mktemp("ssh")) as fleet:
        board, keys = fleet.add("orin-nano"), fleet.folder / "keys"
        keys.mkdir()
        values = make_keys(fleet, board, keys)
        start_servers(board, keys)
        fleet.started.append(subprocess.Popen(["ssh-agent", "-Da", keys / "agent"], stdout=subprocess.DEVNULL))
        eventually((keys / "agent").exists)
        run("env", f"SSH_AUTH_SOCK={keys}/agent", "ssh-add", keys / "user")
        write_files(keys, {"askpass": f"#!/bin/sh\necho '{lab.password}'\n"})

        def lay_out():
            """Anew for each client, as one may record a key."""
            for number, setup in enumerate(SETUPS.values()):
                own = fleet.folder / f"setup-{number}"
                rest = "Host *\nHostName {ip}\nUser nvidia\nUserKnownHostsFile {own}/known\nIdentityFile {own}/none\n"
                files = {"config": setup.config + setup.login + rest, "known": setup.known_hosts, **setup.files}
                write_files(own, {name: text.format(own=own, **values) for name, text in files.items()})

        def ssh(number, setup):
            env = {"PATH": os.environ["PATH"]}
            env |= {"SSH_ASKPASS": f"{keys}/askpass", "SSH_ASKPASS_REQUIRE": "force"} if setup.has_password else {}
            command = ["ssh", "-F", fleet.folder / f"setup-{number}/config", "board", "true"]
            done = subprocess.run(command, env=env, input="", capture_output=True, text=True, start_new_session=True)
            return done.returncode == 0

        lay_out()
        with ThreadPoolExecutor(4) as pool:
            by_ssh = list(pool.map(ssh, range(len(SETUPS)), SETUPS.values()))
        fleet.variables.clear()
        fleet.hosts.clear()
        for number, setup in enumerate(SETUPS.values()):
            host = fleet.hosts[f"h{number}"] = {"ansible_host": "board", "jetfleet": {}}
            host |= {
                "ssh_config_file": f"setup-{number}/config",
                "ansible_password": (setup.has_password and lab.password) or None,
            }
        lay_out()
        plain = fleet.execute(
            [*fleet.command("pyinfra")[:2], "--parallel=6", "-y", "exec", "--", "true"], 1, quickly=True
        )
        lay_out()
        planned = fleet.plan("--parallel=6", expect=1)
        assert "Traceback" not in plain.output + planned.output
    hosts = zip(SETUPS, by_ssh, planned.hosts.items(), strict=True)
    connected = re.findall(r"\[(h\d+)\] +Connected", plain.output)
    return {name: (got_in, host in connected, said) for name, got_in, (host, said) in hosts}


@pytest.mark.parametrize("name", SETUPS)
def test_same_as_ssh(verdicts, name):
    by_ssh, by_pyinfra, by_jetfleet = verdicts[name]
    found = [by_ssh, by_pyinfra, by_jetfleet["status"] != "unreachable"]
    assert found == [SETUPS[name].is_accepted] * 3, by_jetfleet["error"]
    assert SETUPS[name].said in (by_jetfleet["error"] or "")
