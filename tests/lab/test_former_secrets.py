"""A secret stays masked after the inventory has dropped it."""


def test_failing_operation_of_a_deploy_file_shows_no_former_secret(fleet, thor):
    fleet.env["TOKEN"] = "former-zq7k-secret"
    det = fleet.detector()
    det["env"]["TOKEN"] = {"env": "TOKEN"}
    fleet.deploy()
    del det["env"]["TOKEN"]
    thor.run(f"echo 'token {fleet.env.pop('TOKEN')} was refused' > /srv/app.log")
    fleet.deploy_file("""
        server.shell(["cat /srv/app.log; exit 1"], name="ignored", _ignore_errors=True)
        server.shell(["cat /srv/app.log; exit 1"], name="fatal")
    """)

    failed = fleet.deploy(expect=1)

    assert "token *** was refused" in failed.only["error"] and "token *** was refused" in str(failed.only["warnings"])
    with open(failed.only["log"]) as log:
        assert "zq7k" not in failed.output + log.read()
