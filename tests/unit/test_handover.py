"""Which way a release takes over, and what an endpoint keeps of its past."""

import pytest

from jetfleet.errors import HostError
from jetfleet.files.helper.serving import haproxy, second_copy
from jetfleet.operations.resources.endpoint import members
from jetfleet.operations.resources.serving import records, ways
from jetfleet.operations.resources.serving.aims import Aim
from jetfleet.operations.resources.serving.standing import Standings
from tests.unit import found
from tests.unit.boards import release_of


@pytest.mark.parametrize(
    ("old", "new", "room", "is_exposed", "may", "way"),
    [
        (2, 2, 4, True, True, "beside"),
        (2, 2, 3, True, True, "in place"),
        (1, 3, 6, True, True, "beside"),
        (1, 3, 5, True, True, "tried beside"),
        (3, 1, 4, True, True, "beside"),
        (None, 2, 3, True, True, "in place"),
        (2, 2, 100, False, True, "tried beside"),
        (2, 2, 100, True, False, "in place"),
    ],
)
def test_way(old, new, room, is_exposed, may, way):
    listener = {"listen": "0.0.0.0:8443"} if is_exposed else None
    now = Standings(chat=found.standing({"id": "old", "memory": old}, listener))
    aim = Aim("chat", {"id": "new", "memory": new, "port": 8000, "side_by_side": may}, listener)
    assert ways.choose([aim], now, room)["chat"].name == way


def test_second_copies_share_the_room_that_other_services_leave():
    listener = {"listen": "0.0.0.0:8443"}
    now = Standings({name: found.standing({"id": "old", "memory": 2}, listener) for name in "abc"})
    aims = [Aim(name, {"id": "new", "memory": 2, "port": 1, "side_by_side": True}, listener) for name in "ab"]
    assert [way.name for way in ways.choose(aims, now, 9).values()] == ["beside", "in place"]


@pytest.mark.parametrize("runtime", ["llama_cpp", "vllm"])
def test_second_copy_differs_only_in_its_port_and_names(tmp_path, runtime):
    record = release_of(tmp_path, "thor", {"runtime": runtime, "model": "a/b", "context": 8000}).record
    copy = second_copy.on_port(record, 28000, second_copy.Copy("c"))
    assert "--port 28000" in copy["unit"] and "--port 8000" not in copy["unit"]
    assert records.variables(copy) == records.variables(record) and ("len 8000" in copy["unit"]) == (runtime == "vllm")
    assert copy["unit"].count("jetfleet-c.beside") == (4 if runtime == "vllm" else 0)


def member(model, **more):
    place = {"host": "h", "service": "chat", "address": "a", "port": 1, "trusted": "", "tokens": ["t"]}
    return place | {"models": [model]} | more


@pytest.mark.parametrize(
    ("wanted", "is_on_b", "kept"), [("c", True, "b"), ("c", False, "ba"), ("a", False, "b"), (None, True, "")]
)
def test_endpoint_keeps_the_entries_that_a_board_may_still_go_by(wanted, is_on_b, kept):
    before = {"members": [member("b")], "former": [member("a")]}
    name = haproxy.server_of(member("b"))
    servers = {"service.chat": {name: "up"}, "model.b": {name: "up" if is_on_b else "away"}}
    assert members.former([member(wanted)] if wanted else [], before, servers, {}) == list(map(member, kept))


@pytest.mark.parametrize(
    ("taken", "is_kept"), [({}, True), ({("h", "chat"): {"old"}}, True), ({("h", "chat"): {"t"}}, False)]
)
def test_old_key_is_kept_until_the_board_is_seen_to_take_the_new(taken, is_kept):
    old, new = member("a", tokens=["old"]), member("a")
    servers = {pool: {haproxy.server_of(new): "up"} for pool in ("service.chat", "model.a")}
    assert members.former([new], {"members": [new], "former": [old]}, servers, taken) == [old] * is_kept


@pytest.mark.parametrize("state", ["up", "Connection refused"])
def test_board_that_leaves_stays_in_the_pool_until_another_serves(state):
    old, new = member("a"), member("a", host="other")
    servers = {"service.chat": {haproxy.server_of(new): state}}
    assert members.former([new], {"members": [old], "former": []}, servers, {}) == [old] * (state != "up")
    assert bool(list(members.outlived({"members": [new], "former": [old]}, servers))) == (state == "up")


def test_new_key_never_travels_to_a_board_that_is_yet_to_get_tls():
    plain = member("a", names=[])
    members.require_sound([plain | {"names": ["h"]}], [plain])
    with pytest.raises(HostError, match="Deploy tls first"):
        members.require_sound([plain | {"names": ["h"], "tokens": ["new"]}], [plain])
