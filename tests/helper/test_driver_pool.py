"""Thor's driver keeps an ended process's memory until the caches are dropped."""

import builtins
import os
from types import SimpleNamespace

import pytest
from helper.core import process
from helper.core.errors import Failure
from helper.store import build, generated
from helper.switch import exclusive_build, handover

GB = 10**9
RECIPE = {"memory": 8 * GB}


class Began(Exception):
    """The work got past its check of the memory."""


def begin(*_):
    raise Began


@pytest.fixture
def thor(root, tmp_path, monkeypatch):
    """The switch for the caches is a file of the test's own."""
    thor, switch, real_open = SimpleNamespace(free=1 * GB, pooled=60 * GB), tmp_path / "drop_caches", open
    thor.has_dropped = switch.exists

    def redirected(path, *rest, **options):
        return real_open(str(switch) if path == "/proc/sys/vm/drop_caches" else path, *rest, **options)

    monkeypatch.setattr(builtins, "open", redirected)
    monkeypatch.setattr(process, "memory", lambda field: thor.free + (thor.pooled if switch.exists() else 0))
    monkeypatch.setattr(generated, "BuildFolder", begin)
    return thor


def test_engine_is_built_on_an_idle_board(thor, quiet):
    with pytest.raises(Began):
        generated.make(quiet, "engines/a", "user", RECIPE)


def test_board_that_is_really_full_still_refuses(thor, quiet):
    thor.pooled = 1 * GB
    with pytest.raises(Failure, match=r"2\.0 GB is available"):
        generated.make(quiet, "engines/a", "user", RECIPE)


def test_caches_stay_when_there_is_room(thor, quiet):
    thor.free = 9 * GB
    with pytest.raises(Began):
        generated.make(quiet, "engines/a", "user", RECIPE)
    assert not thor.has_dropped()


def test_live_service_is_not_stopped_for_a_build(thor, quiet, monkeypatch):
    monkeypatch.setattr(exclusive_build.Service, "current", lambda self: {"id": "live"})
    monkeypatch.setattr(exclusive_build.lock, "switching", lambda: pytest.fail("It would stop the service."))
    with pytest.raises(Began):
        exclusive_build.build(quiet, "engines/a", "user", RECIPE, "chat")


def test_switch_keeps_its_second_copy(thor, quiet, monkeypatch):
    monkeypatch.setattr(handover, "_is_answering", lambda service: True)
    monkeypatch.setattr(handover.Copy, "start", begin)
    with pytest.raises(Began):
        handover.Handover(quiet).try_beside({"service": "chat", "memory": 8 * GB}, handover.BESIDE)


def test_compiler_gets_every_core(thor, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(14)))
    assert build.job_count(2 * GB) == 14
