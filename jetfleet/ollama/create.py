"""Has Ollama make its store of GGUF files: `create.py OLLAMA NAMES FILES`, in a folder that has `out`.

NAMES is a JSON list of what to call the model, and FILES maps each file's path to its checksum. Only a running server
can create a model, and it is the one that knows which template suits it.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path


def create(port: int, request: object) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/api/create", json.dumps(request))
    answer = connection.getresponse().read().decode()
    if '"success"' not in answer:
        sys.exit(f"error: Ollama does not take the model: {answer}")


def main(ollama: str, names: "list[str]", files: "dict[str, str]") -> None:
    Path("out/blobs").mkdir()
    for path, sha256 in files.items():
        shutil.copyfile(path, f"out/blobs/sha256-{sha256}")  # it sets their dates, so it has to own them
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    own = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": os.path.abspath("out")}
    with subprocess.Popen([ollama, "serve"], env={**os.environ, **own}) as server:
        try:
            while server.poll() is None:
                with socket.socket() as client:
                    if not client.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.1)
            digests = {os.path.basename(path): f"sha256:{sha256}" for path, sha256 in files.items()}
            for name in names:
                create(port, {"model": name, "files": digests, "stream": False})
        finally:
            server.terminate()
    used = "".join(path.read_text() for path in Path("out/manifests").rglob("*") if path.is_file())
    for path, sha256 in files.items():
        os.unlink(f"out/blobs/sha256-{sha256}")
        if sha256 in used:
            os.symlink(path, f"out/blobs/sha256-{sha256}")


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]), json.loads(sys.argv[3]))
