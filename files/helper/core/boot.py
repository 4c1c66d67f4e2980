"""The first code that a device runs. It imports the helper from memory, so that looking at a device writes nothing.

Work that outlives the connection starts from a copy: `python3 boot.py MODULE:FUNCTION`, in a folder with the sources.
"""

import importlib
import json
import sys
from importlib.machinery import ModuleSpec
from typing import Any, Dict, Optional

CORE = "jetfleet.files.helper.core"
COPY = "helper.sources"


class MemoryImporter:
    """A package is empty unless its own text was sent."""

    def __init__(self, sources: Dict[str, str]) -> None:
        self.sources = sources
        self.packages = {name[:end] for name in sources for end, char in enumerate(name) if char == "."}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Optional[ModuleSpec]:
        loader: Any = self
        is_package = name in self.packages
        return ModuleSpec(name, loader, is_package=is_package) if is_package or name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self.sources.get(module.__name__, ""), module.__name__, "exec"), module.__dict__)


def start(sources: Dict[str, str], function: str) -> Any:
    sys.meta_path.insert(0, MemoryImporter(sources))
    calls = importlib.import_module(CORE + ".calls")
    calls.SOURCES.update(sources)
    return calls.run({"function": function, "args": [], "kwargs": {}})


if __name__ == "__main__":
    with open(COPY) as file:
        start(json.load(file), sys.argv[1])
