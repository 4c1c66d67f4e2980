"""Running the device's programs."""

import grp
import os
import pwd
import subprocess
import time
from typing import Callable, Dict, List, Optional, Sequence, Tuple

from . import fs, masking
from .errors import Failure

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TIMED_OUT = 124


def environment(extra: Optional[Dict[str, str]] = None) -> Dict[str, str]:
    """Messages in English, because they are read by code."""
    return {**os.environ, "PATH": PATH, "LC_ALL": "C.UTF-8", "LANGUAGE": "", **(extra or {})}


def becoming(user: str, more_groups: Sequence[str] = ()) -> Callable[[], None]:
    """For a child process to call, to be that user."""
    account = pwd.getpwnam(user)
    groups = os.getgrouplist(user, account.pw_gid) + [g.gr_gid for g in grp.getgrall() if g.gr_name in more_groups]

    def become() -> None:
        os.setgroups(groups)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)

    return become


def attempt(
    command: Sequence[str],
    env: Optional[Dict[str, str]] = None,
    user: Optional[str] = None,
    folder: Optional[str] = None,
    seconds: Optional[float] = None,
    more_groups: Sequence[str] = (),
) -> Tuple[int, str]:
    try:
        done = subprocess.run(
            ["/usr/bin/timeout", "--kill-after=5", str(seconds), *command] if seconds else command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment(env),
            cwd=folder,
            preexec_fn=becoming(user, more_groups) if user else None,
        )
    except (OSError, KeyError) as error:
        return 127, str(error)
    return done.returncode, done.stdout.decode(errors="replace")


def run(*command: str) -> str:
    code, output = attempt(command)
    if code:
        raise Failure(f"{' '.join(command)} failed:\n{tail(output.splitlines())}")
    return output


def tail(lines: List[str], count: int = 12) -> str:
    return "\n".join("  " + masking.mask(line)[:240] for line in [line for line in lines if line.strip()][-count:])


def now() -> Tuple[str, int]:
    """This boot, and the microseconds into it. Boards without a clock battery cannot be asked the date."""
    return (fs.read_text("/proc/sys/kernel/random/boot_id") or "").strip(), int(time.monotonic() * 1e6)


def memory(field: str) -> int:
    """Bytes, from /proc/meminfo."""
    lines = (fs.read_text("/proc/meminfo") or "").splitlines()
    return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(field + ":")), 0)
