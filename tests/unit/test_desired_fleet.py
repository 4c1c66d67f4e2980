"""What the fleet should be comes from the inventory and the deploy file together, for every command."""

import json
import socket
from pathlib import Path

import pytest

from jetfleet.operations import registry
from jetfleet.operations.declarations import Call, Declarations
from jetfleet.settings.merge import merge

CHAT = {"runtime": "llama_cpp", "model": "a/b"}
HERE = Call("deploy.py:1")
IF = Call("deploy.py:2", is_conditional=True)
IMPORTS = """
from pyinfra import host, inventory
from pyinfra.facts.server import Hostname
from pyinfra.operations import python
from jetfleet import operations as jetson
"""
EXPOSED = "expose={'port': 9443, 'api_key': {'env': 'OTHER_KEY'}, 'tls': False}"


@pytest.fixture
def fleet(save, monkeypatch):
    """Two boards that are off. The result saves a deploy file."""
    monkeypatch.setenv("KEY", "inventory-key-51c2")
    monkeypatch.setenv("OTHER_KEY", "deploy-file-key-90ab")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        board = {"ansible_host": "127.0.0.1", "ansible_port": closed.getsockname()[1]}
        chat = CHAT | {"context": 32768, "expose": {"port": 8443, "api_key": {"env": "KEY"}, "tls": False}}
        variables = {"jetfleet": {"services": {"chat": chat}, "upkeep": True}}
        save(json.dumps({"all": {"hosts": {"one": board, "two": board}, "vars": variables}}))
        yield lambda body, name="deploy.py": save(IMPORTS + body, name)


def declared(inventory):
    return Declarations(merge([("fleet.yml", {"jetfleet": inventory})]), registry.parser(), Path())


def test_combined_settings_have_the_inventory_the_overrides_and_the_removals():
    so_far = declared({"services": {"chat": CHAT, "code": CHAT | {"port": 8001}, "gone": None}})
    so_far.entries(HERE, "services", {"chat": {"model": "c/d"}})
    so_far.converge(HERE, {"services": {"code": {"context": 512}}})
    so_far.entries(HERE, "services", {"extra": CHAT | {"port": 8002}})
    so_far.entries(HERE, "services", {"old": None})

    settings = so_far.combined()
    assert {name: each.model.repo for name, each in settings.services.items()} == {
        "chat": "c/d",
        "code": "a/b",
        "extra": "a/b",
    }
    assert settings.services["code"].context == 512
    assert set(settings.removed.services) == {"gone", "old"}


def test_file_that_never_converges_may_reuse_a_port_of_the_inventory():
    so_far = declared({"services": {"chat": CHAT}})
    so_far.entries(HERE, "services", {"other": CHAT})
    assert list(so_far.combined().services) == ["other"]


def test_conditional_services_are_named_and_are_not_certain():
    so_far = declared({"services": {"chat": CHAT}})
    so_far.entries(IF, "services", {"a": CHAT | {"port": 8001}})
    so_far.entries(IF, "services", {"b": CHAT | {"port": 8001}})
    assert list(so_far.combined().services) == ["chat", "a"]
    assert so_far.conditional_services() == {"a", "b"}


def test_monitoring_and_opencode_follow_the_file_and_run_none_of_its_operations(fleet, jetfleet, tmp_path):
    fleet(f"""
print("noise")
python.call(function=lambda: open("ran", "w"))
jetson.service("chat", {EXPOSED})
jetson.converge()
""")
    scrape = json.dumps(jetfleet("monitoring", "fleet.yml", "--part", "scrape", "--json"))
    assert ":9443" in scrape and ":8443" not in scrape
    printed = jetfleet("opencode", "fleet.yml", "--limit", "one")
    assert ":9443" in printed and "{env:OTHER_KEY}" in printed
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "question",
    [
        "jetson.board()",
        "jetson.system(swap='1G').will_change",
        "host.get_fact(Hostname)",
        "inventory.get_host('two').get_fact(Hostname)",
        "jetson.venv('v', requirements=['x']).resource",
    ],
)
def test_board_that_is_off_keeps_its_services_and_fails_no_other(fleet, jetfleet, question):
    fleet(f"""
if host.name == "two":
    {question}
jetson.service("chat", {EXPOSED})
""")
    printed = jetfleet("monitoring", "fleet.yml", "--part", "scrape", expect=1)
    assert ":9443" in printed and ":8443" in printed
    assert "settings are not known" in printed and "(for two)" in printed
    assert "not known" not in jetfleet("monitoring", "fleet.yml", "--limit", "one")


def test_mistake_in_the_file_is_bad_input(fleet, jetfleet):
    fleet("jetson.service('chat', contxt=1)")
    assert "Did you mean context? (for one, two)" in jetfleet("monitoring", "fleet.yml", expect=2)


def test_validate_checks_the_file_and_connects_to_nothing(fleet, jetfleet):
    fleet("jetson.service('chat', model='c/d')\njetson.service('gone', present=False)", "other.py")
    host = jetfleet("validate", "fleet.yml", "--deploy-file", "other.py", "--json")["hosts"]["one"]
    assert host["settings"]["services"]["chat"]["model"] == "c/d:Q4_K_M" and host["removed"]["services"] == ["gone"]

    fleet("try:\n    jetson.board()\nexcept Exception:\n    pass")
    assert "asks about a board that this command has not reached" in jetfleet("validate", "fleet.yml")
    fleet("raise SystemExit(0)")
    assert "deploy.py:5: SystemExit" in jetfleet("validate", "fleet.yml", expect=2)


def test_lock_knows_a_service_that_only_the_file_has(fleet, jetfleet, save):
    save(b"GGUF one", "m.gguf")
    fleet("jetson.service('own', runtime='llama_cpp', model='./m.gguf', port=8001)")
    jetfleet("lock", "fleet.yml")
    save(b"GGUF two", "m.gguf")
    (moved,) = jetfleet("lock", "fleet.yml", "--upgrade", "own", "--json")["moved"]
    assert moved["pin"] == "file m.gguf"


def test_inventory_that_exits_is_bad_input(jetfleet, save):
    save("raise SystemExit(0)", "fleet.py")
    assert "SystemExit" in jetfleet("deploy", "fleet.py", "--yes", "--json", expect=2)["error"]
