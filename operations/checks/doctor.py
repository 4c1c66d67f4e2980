"""Examining one board, whatever it turns out to be."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jetfleet.errors import JetfleetError, Unreachable
from jetfleet.jetson.platform import Platform, readable
from jetfleet.operations import survey
from jetfleet.operations.checks import board as checks
from jetfleet.operations.checks import free_memory, preflight
from jetfleet.operations.checks.verdict import Verdict
from jetfleet.operations.device import Device
from jetfleet.operations.resources.base import Finding

DEFAULT_PORT = 8000


@dataclass
class Examination:
    platform: dict[str, str | None] = field(default_factory=lambda: readable(None))
    facts: dict[str, Any] = field(default_factory=dict)
    verdicts: list[Verdict] = field(default_factory=list)


def examine(device: Device, has_settings: bool) -> Examination:
    facts = survey.board_facts(device)
    calls = [("health.details", {}), ("ports.listener", {"port": DEFAULT_PORT}), ("apt_rehearsal.dead_sources", {})]
    details, listener, dead_sources = device.session.call("server.batch", calls=calls)
    platform = readable(facts)
    result = Examination(platform, {**facts, **details, "l4t": platform["l4t"]})
    verdicts, board, findings = result.verdicts, None, list[Finding]()
    try:
        board = survey.identify(facts)
        device.outcome.kind = survey.kind_of(board)
        verdicts += [*checks.release(board), *checks.toolkit(board, facts)]
        if has_settings:
            findings = survey.differences(device, survey.deployment, board, facts)
            changes = sum(len(finding.changes) for finding in findings)
            suits = Verdict("deploy", "ok", f"The settings suit this board. Changes to make: {changes}.")
            verdicts.append(Verdict.of_error("deploy", device.outcome.hold) if device.outcome.hold else suits)
    except Unreachable:
        raise
    except JetfleetError as refusal:
        verdicts.append(Verdict.of_error("deploy" if board else "platform", refusal))
    verdicts += checks.services(device.session.call("watch.health"))
    verdicts += preflight.before(device, board, findings, thorough=True)
    if board and not any(verdict.check == "torch" for verdict in verdicts):
        verdicts += _torch(device, board)
    verdicts += preflight.reach(device, _named_mirrors(device, verdicts), "warn")
    verdicts += checks.apt_sources(dead_sources)
    verdicts += checks.pip_indexes(details["pip_indexes"])
    verdicts += checks.docker(details["docker"], details["kernel_modules"])
    if board and not any(verdict.check == "memory" for verdict in verdicts):
        verdicts += list(free_memory.held_by_others(device, board)) or [checks.memory(details["memory"])]
    verdicts += [] if any(verdict.check == "disk" for verdict in verdicts) else [checks.disk(facts)]
    verdicts += [] if has_settings else [checks.port(DEFAULT_PORT, listener)]
    return result


def _torch(device: Device, board: Platform) -> Iterator[Verdict]:
    if board.python.torch:
        yield checks.torch_files(board) or preflight.torch_runs(
            device, board.python.path, board.python.torch, "warn", {}
        )


def _named_mirrors(device: Device, verdicts: list[Verdict]) -> list[str]:
    mirrors, urls = device.settings.mirrors, []
    if device.settings.delivery == "device" and not any(v.check == "mirrors" and v.level == "fail" for v in verdicts):
        urls += [mirrors.huggingface] if "huggingface" in mirrors.model_fields_set else []
        urls += [
            *filter(None, [mirrors.python]),
            *mirrors.git.values(),
            *mirrors.http.values(),
            *mirrors.images.values(),
        ]
    return urls
