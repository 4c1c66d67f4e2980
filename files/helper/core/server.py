"""Answers the workstation's requests, one JSON line each way, until it hangs up or falls silent.

A line with "bytes": N is followed by N raw bytes, which are the call's last argument. Whatever must not be cut short
runs as a job, so this process may end at any moment.
"""

import json
import os
import queue
import signal
import sys
import threading

from . import calls, secrets_seen
from .calls import Call
from .errors import explain
from .typed import Json

SILENCE_LIMIT = 45

_writing = threading.Lock()


def serve() -> None:
    os.umask(0o022)
    secrets_seen.load()
    requests: "queue.Queue[Call]" = queue.Queue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    while True:
        request = requests.get()
        try:
            result = calls.run(request)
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


def _listen(requests: "queue.Queue[Call]") -> None:
    try:
        while True:
            # A cut link closes nothing. The alarm ends this process, and with it the hold on the device's lock.
            signal.alarm(SILENCE_LIMIT)
            request = json.loads(sys.stdin.buffer.readline().decode())
            if "bytes" in request:
                request["args"].append(_read_payload(request["bytes"]))
            if "function" in request:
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
