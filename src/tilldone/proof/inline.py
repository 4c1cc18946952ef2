"""The earlier names of what is now in `regions` and `ecosystems.python_source`."""

from tilldone.proof import regions
from tilldone.proof.ecosystems.python_source import lines_of as lines_of
from tilldone.proof.ecosystems.python_source import parse_python as parse_python
from tilldone.proof.regions import with_lost_doctests as with_lost_doctests


def with_original_tests(path: str, base: str, work: str, is_run: bool) -> str:
    return regions.restore(path, base, work, is_run=is_run)
