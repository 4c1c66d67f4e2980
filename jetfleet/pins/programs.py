"""The workstation's own programs."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from jetfleet.files.helper.core.errors import Failure
from jetfleet.files.helper.store.source import GIT_ENVIRONMENT


def run(
    command: Sequence[str], env: Mapping[str, str] | None = None, seconds: float | None = None, cwd: Path | None = None
) -> str:
    try:
        done = subprocess.run(
            command, env=env, cwd=cwd, input="", capture_output=True, errors="surrogateescape", timeout=seconds
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(f"{command[0]} could not be run on the workstation: {error}") from None
    if done.returncode:
        raise Failure(done.stderr.strip())
    return done.stdout


def git(command: Sequence[str], seconds: float | None = None) -> str:
    return run(command, os.environ | GIT_ENVIRONMENT, seconds)
