"""The benchmark of dependencies at its smallest. Copies are counted, and no speed is judged."""

import sys

from benchmarks import dependencies
from tests.support.outside import unavailable
from tests.support.real_agents import unshare


def test_it_times_each_runner_and_finds_the_copies_within_their_limit(capsys):
    if not unshare():
        unavailable("network namespaces are not available")
    flags = "--files 4 --tasks 2 --jobs 1 --rounds 1"
    dependencies.main(["--python", sys.executable, *flags.split()])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
    assert {"shell loop", "tilldone, --jobs 1"} <= {row[0] for row in rows}
    assert [row[-1] for row in rows if row[0].startswith("Copies on disk")] == ["met"]
