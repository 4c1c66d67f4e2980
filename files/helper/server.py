"""Answers the workstation's requests, one JSON line each way, until it hangs up or falls silent.

A line with "bytes": N is followed by N raw bytes. Whatever must not be cut short runs as a job, so this process may
end at any moment.
"""

import importlib
import json
import os
import queue
import signal
import sys
import threading
from typing import Any, Callable, Dict, List

from .errors import explain
from .fs import Json

SILENCE_LIMIT = 45
SOURCES: Dict[str, str] = {}

_writing = threading.Lock()
_memos: List[Dict[Any, Any]] = []


def call(name: str, arguments: Json) -> Any:
    """`store.observe` is the function `observe` in store.py."""
    module, function = name.split(".")
    return getattr(importlib.import_module("." + module, __package__), function)(**arguments)


def batch(calls: Any) -> Any:
    """Calls that only read."""
    _memos.append({})
    try:
        return [call(name, arguments) for name, arguments in calls]
    finally:
        _memos.pop()


def once(key: Any, look: Callable[[], Any]) -> Any:
    """Within a batch nothing changes, so nothing has to be read twice."""
    memo = _memos[-1] if _memos else {}
    if key not in memo:
        memo[key] = look()
    return memo[key]


def serve(sources: Dict[str, str]) -> None:
    SOURCES.update(sources)
    os.umask(0o022)
    call("secrets_seen.load", {})
    requests: "queue.Queue[Json]" = queue.Queue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        request = requests.get()
        try:
            result = call(request["call"], request["arguments"])
        except Exception as error:
            _send({"error": explain(error)})
        else:
            if isinstance(result, bytes):
                _send({"bytes": len(result)}, result)
            else:
                _send({"result": result})


def _send(message: Json, payload: bytes = b"") -> None:
    with _writing:
        sys.stdout.buffer.write(json.dumps(message).encode() + b"\n" + payload)
        sys.stdout.buffer.flush()


def _listen(requests: "queue.Queue[Json]") -> None:
    try:
        while True:
            # A cut link closes nothing. The alarm ends this process, and with it the hold on the device's lock.
            signal.alarm(SILENCE_LIMIT)
            request = json.loads(sys.stdin.buffer.readline().decode())
            if "bytes" in request:
                request["arguments"]["data"] = _read_payload(request["bytes"])
            if "call" in request:
                requests.put(request)
            elif not _writing.locked():  # a reply under way is sign of life enough
                _send({})
    finally:
        os._exit(0)


def _read_payload(size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        signal.alarm(SILENCE_LIMIT)
        piece = sys.stdin.buffer.read(min(1 << 18, size - len(data)))
        if not piece:
            raise EOFError
        data += piece
    return bytes(data)
