"""What `monitoring --out` leaves in a repository, and the routes that a gateway keeps for itself."""

import subprocess

import pytest

KEY = "a-key-that-opens-the-model"
FLEET = """
all:
  hosts:
    orin:
      jetfleet:
        upkeep: true
        endpoint: {port: 8080, api_key: {env: KEY}, tls: false}
        services:
          chat: {runtime: llama_cpp, model: a/b, expose: {port: 8443, api_key: {env: KEY}, tls: false%s}}
"""


def test_monitoring_writes_no_api_key_and_git_takes_no_token(save, jetfleet, tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    save(FLEET % "")
    save("data", "monitoring/.gitignore")
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)

    for _ in range(2):
        jetfleet("monitoring", "fleet.yml", "--out", "monitoring")

    assert [path.name for path in (tmp_path / "monitoring").iterdir() if KEY in path.read_text()] == []
    assert (tmp_path / "monitoring/.gitignore").read_text() == "data\njetfleet-*.key\n"
    assert (tmp_path / "monitoring/jetfleet-1.key").stat().st_mode & 0o777 == 0o600
    added = subprocess.run(["git", "add", "--all", "--dry-run"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert "prometheus.yml" in added and ".key" not in added


@pytest.mark.parametrize("route", ["/jetfleet/ready", "/jetfleet/*"])
def test_route_of_the_gateways_own_is_refused(save, jetfleet, route):
    save(FLEET % f", routes: ['{route}']")
    assert "the paths under /jetfleet/ are the gateway's own" in jetfleet("validate", "fleet.yml", expect=2)
