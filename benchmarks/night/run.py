"""Does a long plan survive all the ordinary troubles of a night at once?

Run from the project's root, and not as root: python -m benchmarks.night.run
"""

import argparse
import contextlib
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import rig
from benchmarks.night.findings import findings
from benchmarks.night.night import Night
from benchmarks.night.scene import Scene


def play(folder, seed, options):
    began = time.monotonic()
    scene = Scene(folder.resolve(), seed, options.tasks, options.kills)
    night = Night(scene, options.idle_timeout)
    night.play()
    found = findings(night)
    missed = [finding.what for finding in found if not finding.met]
    print(f"Seed {seed}: {time.monotonic() - began:.0f} s, {len(missed)} missed.", flush=True)
    if missed:
        print((folder / "output").read_text(errors="replace")[-2000:], file=sys.stderr)
    return found


def report(nights):
    """Print the findings of each seed, and return the exit status."""
    rows = []
    for same in zip(*nights.values(), strict=True):
        verdict = rig.verdict(all(finding.met for finding in same))
        rows.append([same[0].what, *(finding.figure for finding in same), verdict])
    rig.print_table(["Measure", *(f"Seed {seed}" for seed in nights), "Result"], rows)
    return int(not all(finding.met for found in nights.values() for finding in found))


def main(argv=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5], help="to play")
    parser.add_argument("--tasks", type=int, default=100, help="with correct workers")
    parser.add_argument("--kills", type=int, default=5, help="in each night")
    parser.add_argument("--idle-timeout", type=int, default=15, help="in seconds")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave each night")
    options = parser.parse_args(argv)
    print(f"{rig.hardware()} Every agent is scripted.\n", flush=True)
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        return report({seed: play(folder / str(seed), seed, options) for seed in options.seeds})


if __name__ == "__main__":
    sys.exit(main())
