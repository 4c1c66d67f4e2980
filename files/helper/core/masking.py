"""Taking secrets out of text, in whatever way a program has quoted them. The workstation uses this too."""

import base64
import re
from functools import lru_cache
from typing import Iterable, Pattern, Set

COLOUR = re.compile(r"\x1b\[[0-9;]*m")
ESCAPED = r"""(?:%(?:25)?[0-9a-fA-F]{2}|\\{1,8}(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{3})){1,%d}"""
SPECIAL = {" ": r"\+", "\t": r"\\{1,8}t| +", "'": r"""'"'"'|'\\''"""}
# A value this short occurs inside other words by chance, so it is masked only where it stands alone.
SHORT = 3
# A longer one is known by its start too, where a program has cut it off.
START = 16
# On a board: every secret that a release or the gateway has had.
KNOWN: Set[str] = set()


def mask(text: str, secrets: Iterable[str] = KNOWN) -> str:
    text = COLOUR.sub("", text)
    for secret in sorted(secrets, key=len, reverse=True):
        # Most text has no trace of it, and a pattern is slow to compile.
        if secret.strip() and any(trace in text for trace in _traces(secret)):
            text = _pattern(secret).sub("***", text)
    return text


def without_logins(text: str) -> str:
    """Takes the user name and password out of each web address in the text."""
    return re.sub(r"(https?://)[^/\s]*@", r"\1", text)


@lru_cache(maxsize=None)
def _traces(secret: str) -> Set[str]:
    return {max(re.findall("[A-Za-z0-9]*", form[:START]), key=len) for form in _forms(secret)}


def _forms(secret: str) -> Set[str]:
    """A server may take several keys in one variable."""
    parts = [part for part in secret.split(",") if len(part) >= 8]
    encoded = base64.b64encode(secret.encode()).decode().rstrip("=")
    return {secret.strip(), *parts, *([encoded] if len(secret) >= 8 else [])}


@lru_cache(maxsize=None)
def _pattern(secret: str) -> Pattern[str]:
    forms = sorted(_forms(secret), key=len, reverse=True)
    whole = [_spelt(form) if len(form) > SHORT else f"(?<![A-Za-z0-9]){_spelt(form)}(?![A-Za-z0-9])" for form in forms]
    return re.compile("|".join(whole + [_spelt(form[:START]) + r"\S*" for form in forms if len(form) > START]))


def _spelt(text: str) -> str:
    return "".join(map(_ways_to_write, re.findall(r"\\+|.", text, re.DOTALL)))


def _ways_to_write(piece: str) -> str:
    """Of one character, or of a run of backslashes."""
    if re.match("[A-Za-z0-9]", piece):
        return piece
    plain = r"\\+" if piece[0] == "\\" else r"\\{0,8}" + re.escape(piece)
    escaped = ESCAPED.replace("%d", str(len(piece.encode())))
    return "(?:" + "|".join(filter(None, (SPECIAL.get(piece), r"&#?\w{2,6};", escaped, plain))) + ")"
