"""Make an editable install of the user's checkout import from tilldone's checkout instead.

Every Python that the project starts runs this, so it keeps to old syntax and imports little.
"""

import os
import sys
from importlib import machinery

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(os.path.realpath(__file__))
SOURCE = os.environ.get("TILLDONE_IMPORTS_FROM", "")
ROOT = os.environ.get("TILLDONE_IMPORTS_TO", "")


def inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def moved(path: str) -> str:
    """The same place in tilldone's checkout, if a path lies in the user's."""
    real = os.path.realpath(path)
    if not os.path.isabs(path) or not inside(real, SOURCE) or inside(real, ROOT) or real == HERE:
        return path
    ours = ROOT + real[len(SOURCE) :]
    for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix)):
        if inside(prefix, SOURCE) and inside(real, prefix) and not os.path.exists(ours):
            return path  # the interpreter's own library, which was not copied
    return ours


class MovingFinder:
    """Stands in for a finder that an install added, and moves what it finds."""

    def __init__(self, finder: "Any") -> None:
        self.finder = finder

    def __getattr__(self, name: str) -> "Any":
        return getattr(self.finder, name)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        spec = self.finder.find_spec(name, path, target)
        if spec is None or not spec.origin or moved(spec.origin) == spec.origin:
            return spec
        from importlib.util import spec_from_file_location

        origin = moved(spec.origin)
        if not os.path.exists(origin):  # the work has removed the module
            return None
        return spec_from_file_location(name, origin)


def move_imports() -> None:
    """Redirect each kind of editable install: a path, a table of setuptools, or a finder."""
    sys.path[:] = map(moved, sys.path)
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools keeps its places in two tables
            for package, path in getattr(module, "MAPPING", {}).items():
                module.MAPPING[package] = moved(path)
            for paths in getattr(module, "NAMESPACES", {}).values():
                paths[:] = map(moved, paths)
    for index, finder in enumerate(sys.meta_path):
        owner = getattr(finder, "__module__", "")
        if "editable" in owner and not owner.startswith("__editable__"):
            sys.meta_path[index] = MovingFinder(finder)


def run_next_sitecustomize() -> None:
    """Run the sitecustomize that this one hides. Looking only further on lets several chain."""
    folders = [os.path.realpath(path) for path in sys.path]
    if HERE not in folders:
        return
    later = [folder for folder in folders[folders.index(HERE) :] if folder != HERE]
    spec = machinery.PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        spec.loader.exec_module(module_from_spec(spec))


if SOURCE and ROOT:
    move_imports()
run_next_sitecustomize()
