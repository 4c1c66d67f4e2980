"""Finding a server that hangs behind a green health check, by asking it for real work."""

import re
import threading
import time
from functools import partial
from typing import Callable, List, Optional

from ..core import process, systemd
from ..core.errors import Failure
from ..host import ports
from ..serving import chat_stream, gate
from ..serving.formats import ReleaseRecord
from ..serving.releases import Service
from . import repair
from .logbook import Logbook

COUNTER = re.compile(
    r"(?m)^(?:llamacpp:(?:n_decode|prompt_tokens|tokens_predicted)|vllm:(?:generation|prompt)_tokens)_total\b.* (\S+)$"
)
HUNG = "gives no answer and makes no progress"
# Most answers come within this time, and then nothing else has to be looked at.
QUICK_SECONDS = 2


def look_after(book: Logbook, release: ReleaseRecord, seconds: int, meanwhile: Callable[[], None]) -> None:
    service = Service(release["service"])
    subject, invocation = f"service {service.name}", systemd.invocation(service.unit)

    def still_there() -> Optional[repair.Fault]:
        is_the_same = systemd.invocation(service.unit) == invocation and service.state()["current"] == release["id"]
        return repair.Fault(HUNG, partial(repair.restart_hung, release), True) if is_the_same else None

    def goes_on() -> bool:
        meanwhile()
        return bool(still_there())

    found = _examine(release, seconds, goes_on)
    fault = still_there() if found == "hung" else None
    if found == "answered":
        book.page(subject)["answered"] = time.time()
    book.page(subject)["is_hung"] = bool(fault)
    if fault:
        repair.attend(book, subject, fault, still_there)


def _examine(release: ReleaseRecord, seconds: int, goes_on: Callable[[], bool]) -> str:
    """Returns "answered", "busy", "hung", or "gone" for a process that has ended meanwhile."""
    answers: List[bool] = []
    port, began, first, asking = release["port"] or 0, time.monotonic(), None, None
    while not asking or goes_on():
        if not (asking and asking.is_alive()):
            asking = threading.Thread(target=lambda: answers.append(_is_answered(release)), daemon=True)
            asking.start()
        turn = time.monotonic()
        asking.join(QUICK_SECONDS)
        if any(answers):
            return "answered"
        time.sleep(max(0, turn + QUICK_SECONDS - time.monotonic()))
        now = _counters(release)
        if (first and now and now != first) or _is_streaming(port):
            return "busy"
        first = first or now
        # With no counter to go by, a long answer to another client looks like a hang. The gate's time allows for it.
        is_blind = not first and len(ports.clients(port)) > asking.is_alive()
        if time.monotonic() - began > max(seconds, release["gate"]["seconds"] * is_blind):
            return "hung"
    return "gone"


def _is_answered(release: ReleaseRecord) -> bool:
    port, record = release["port"] or 0, release["gate"]
    try:
        if not record["request"]:
            gate.examine(port, record, record["probes"][0])
            return True
        request = {**record["request"], "max_tokens": 2}
        with gate.asked(port, record, "/v1/chat/completions", request, "a chat request") as response:
            return bool(list(chat_stream.events(response)))
    except Failure:
        return False


def _counters(release: ReleaseRecord) -> List[str]:
    path = release["api"] and release["api"].get("metrics")
    if not path:
        return []
    try:
        with gate.asked(release["port"] or 0, {**release["gate"], "seconds": 5}, path, None, "") as response:
            return COUNTER.findall(response.read(1 << 22).decode(errors="replace"))
    except Failure:
        return []


def _is_streaming(port: int) -> bool:
    """Whether one connection has been sent data again and again, and just now. A short answer takes fewer packets."""
    said = process.attempt(["ss", "-tni", f"sport = :{port}"])[1]
    for line in said.splitlines():
        found = dict(re.findall(r"(lastsnd|data_segs_out|data_segs_in):(\d+)", line))
        sent, received = int(found.get("data_segs_out", 0)), int(found.get("data_segs_in", 0))
        if int(found.get("lastsnd", 0)) < 1000 * QUICK_SECONDS and sent > 4 * received + 4:
            return True
    return False
