"""Floods of output from a scripted agent and from verify."""

import os
import subprocess
import sys

import pytest

from tests.support.repos import TILLDONE
from tests.support.watching import journal_path, scripted

MEGABYTES = int(os.environ.get("FLOOD_MEGABYTES", 200))  # more than the runner may hold
FLOODS = {"lines": "yes 'an error, on a line of its own'", "one line": "cat /dev/zero"}


@pytest.mark.parametrize("flood", FLOODS)
def test_a_flood_stays_out_of_memory_and_off_the_disk(repo, flood):
    spew = f"echo first; {FLOODS[flood]} | head -c {MEGABYTES * 2**20}; echo"
    agent = f"({spew}){' >&2' * (flood == 'one line')}; touch done.txt"
    verify = f"test -f done.txt || {{ {spew}; echo last; false; }}"
    # Started from a small process, since a child's peak begins at the size of its parent.
    measure = """import resource, subprocess, sys
code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [sys.executable, "-c", measure, *TILLDONE, *scripted(agent, verify)]
    code, peak = map(int, subprocess.check_output(command, cwd=repo.root).split())
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{megabytes:.0f} MB at the peak")
    assert (code, megabytes < 150) == (0, True)
    logs = journal_path().parent / "logs"
    assert sum(path.stat().st_size for path in logs.rglob("*")) < 20 * 2**20
    kept = (logs / "0000/verify.log").read_bytes()
    assert (kept[:6], kept[-5:]) == (b"first\n", b"last\n")
