"""pyinfra runs this before it connects."""

import sys
from pathlib import Path

# pyinfra puts the working folder last on the path, where an installed jetfleet would win.
sys.path.insert(0, str(Path(__file__).resolve().parent))

# An installed jetfleet does this through an entry point.
import jetfleet.ssh.connector  # noqa: F401
