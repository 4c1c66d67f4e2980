"""Runs `jetfleet` or `pyinfra` in a fork of a process that has imported it. Imports are most of a short run."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
import traceback
from functools import cache
from pathlib import Path

PROGRAMS = {"jetfleet": "jetfleet.cli", "pyinfra": "pyinfra_cli.main"}
STEPS = ("jobs.start", "blobs.append", "archives.listing", "venv_state.link", "history.append")


@cache
def _server():
    return subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run(arguments, cwd, env):
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps([list(map(str, arguments)), str(cwd), env, scratch]), file=_server().stdin, flush=True)
        code = int(_server().stdout.readline())
        return subprocess.CompletedProcess(arguments, code, *(Path(scratch, name).read_text() for name in "12"))


def _announce_steps(address):
    """Before each request that changes a device, names it to whoever listens there, and waits to be told to go on."""
    import socket

    from jetfleet.operations.session import Session

    listener, call = socket.socket(socket.AF_UNIX), Session.tell
    listener.connect(address)

    def announcing(session, name, /, *data, **arguments):
        if name in STEPS:
            listener.sendall(f"{os.getpid()} {arguments.get('call', name)}\n".encode())
            listener.recv(1)
        return call(session, name, *data, **arguments)

    Session.tell = announcing


def _be(arguments, cwd, env, scratch):
    main = importlib.import_module(PROGRAMS[Path(arguments[0]).name]).main
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor in (0, 1, 2):
        os.dup2(os.open(f"{scratch}/{descriptor}", os.O_RDWR | os.O_CREAT), descriptor)
    sys.argv = arguments
    if "STEPS_SOCKET" in env:
        _announce_steps(env["STEPS_SOCKET"])
    try:
        main()
    except SystemExit as end:
        return end.code or 0
    except BaseException:
        traceback.print_exc()
    return 99


def _warm_up():
    """Does once what each run would do for itself. The result has to be kept: pydantic's cache is a weak one."""
    from pyinfra.api.connectors import get_all_connectors

    from jetfleet.operations import session, templates
    from jetfleet.operations.runtimes import RUNTIMES
    from jetfleet.settings.parse import Parser

    for module in (*PROGRAMS.values(), "jetfleet.cli.conduct", "jetfleet.pins.hub", "gevent.resolver.thread"):
        importlib.import_module(module)
    get_all_connectors()
    session._helper_sources()
    for name in ("service.j2", "env.jetson.j2"):
        templates._load(name)
    parser = Parser(RUNTIMES)
    parser.model.model_rebuild()
    return parser


if __name__ == "__main__":
    fork, waitpid = os.fork, os.waitpid
    from gevent import monkey

    monkey.patch_all()
    import gc

    from jetfleet.cli import GC_THRESHOLD

    warm = _warm_up()
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    for line in sys.stdin:
        if not (child := fork()):
            code = _be(*json.loads(line))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(code)
        print(os.waitstatus_to_exitcode(waitpid(child, 0)[1]), flush=True)
