"""Exit 0 means that the fleet is as the command said."""

import pytest

RESOURCE = """
    import sys
    from jetfleet.engine.report import Change
    from jetfleet.engine.resource import Phase, Resource
    from jetfleet.link.wire import NOTHING

    class Leaving(Resource):
        phase = Phase.FINISH
        key = "leaving"

        def observe(self, verify):
            return NOTHING

        def compare(self, found):
            if host.data.leaves_in == "compare":
                sys.exit(0)
            return [Change("+", "leaving", "is missing")]

        def apply(self, device, found):
            if host.data.leaves_in == "apply":
                sys.exit(0)

    def callback():
        if host.data.leaves_in == "callback":
            sys.exit(0)

    jetson.ensure(Leaving())
    python.call(function=callback)
"""


def test_exit_in_a_hosts_work_fails_that_host(fleet, thor):
    fleet.settings["services"] = {}
    fleet.deploy_file(RESOURCE)
    for place in ("compare", "apply", "callback"):
        fleet.variables["leaves_in"] = place
        failed = fleet.deploy(expect=1).only
        assert failed["status"] == "failed" and "SystemExit" in failed["error"] and "deploy.py:" in failed["error"]
    for place in ("compare", "apply"):
        fleet.variables["leaves_in"] = place
        assert "SystemExit" in fleet.pyinfra("-y", expect=1).output


@pytest.mark.parametrize("command", [("deploy", "--yes"), ("pyinfra", "-y")], ids=lambda command: command[0])
def test_ignored_failure_of_a_release_runs_the_rest_and_fails_the_host(fleet, thor, command):
    fleet.detector()["env"]["FIRST"] = "exit('no camera here')"
    fleet.deploy_file("""
        jetson.converge(_ignore_errors=True)
        files.file("/tmp/after")
    """)
    output = fleet.execute(fleet.command(*command), expect=1, quickly=True).output
    assert "no camera here" in output and "converged" not in output
    assert thor.has("/tmp/after")


def test_ignored_refusal_is_not_reported_as_converged(fleet, thor):
    fleet.settings["requires"] = {"soc": "orin"}
    fleet.deploy_file("jetson.converge(_ignore_errors=True)")
    assert fleet.plan(expect=1).only["status"] == "failed"
    assert "Flash the board" in fleet.deploy(expect=1).only["error"]
