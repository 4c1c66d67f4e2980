"""Has Ollama load its model at each start: `warm_up.py PORT ROUTE REQUEST BACKEND`. Run by its unit.

At a boot the GPU may come up late, and Ollama would then stay on the CPU for good. So it is ended, and systemd retries.
"""

import json
import os
import signal
import sys
import time
from http.client import HTTPConnection

SECONDS = 240


def ask(port: int, route: str, request: "str | None" = None) -> bytes:
    connection = HTTPConnection("127.0.0.1", port, timeout=SECONDS)
    connection.request("POST" if request else "GET", route, request)
    return connection.getresponse().read()


def main(port: int, route: str, request: str, backend: str) -> None:
    server = int(os.environ["MAINPID"])
    while os.path.exists(f"/proc/{server}"):
        try:
            ask(port, route, request)
        except ConnectionRefusedError:
            time.sleep(0.2)
            continue
        if backend == "cuda" and any(m["size_vram"] != m["size"] for m in json.loads(ask(port, "/api/ps"))["models"]):
            print("The model is not on the GPU, or not all of it. If the CPU is what you want, set backend: cpu.")
            os.kill(server, signal.SIGTERM)
        return


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
