import os
from pathlib import Path

import pytest

from jetfleet.lab import system
from jetfleet.lab.lab import Lab
from tests.lab.harness import Fleet
from tests.lab.test_field_reports import REPORTS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.lab)
        if any(test in item.nodeid for *_, test in REPORTS):
            item.add_marker(pytest.mark.field_report)


@pytest.fixture(scope="session", autouse=True)
def lab_can_run():
    reason = system.obstacle() or (os.geteuid() and "its tests need root; `make test` sees to that")
    if reason:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The lab cannot run: {reason}")


@pytest.fixture(scope="session")
def lab():
    lab = Lab(f"test-{os.getpid()}")
    lab.up(owner=os.getpid())
    yield lab
    lab.down()


@pytest.fixture
def fleet(lab, tmp_path):
    with Fleet(lab, tmp_path) as fleet:
        yield fleet


@pytest.fixture
def thor(fleet):
    """A Thor with nothing deployed, and the only host of `fleet`."""
    return fleet.add("thor")


@pytest.fixture
def serving(fleet, thor):
    fleet.deploy()
    return thor
