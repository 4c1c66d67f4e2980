"""What is in a venv."""

import glob
from typing import Dict

from ..core import layout
from ..host import interpreter


def installed(path: str) -> Dict[str, str]:
    sites = glob.glob(layout.stored(path, "lib/*/site-packages"))
    return {name: version for site in sites for name, version, _ in interpreter.distributions(site)}
