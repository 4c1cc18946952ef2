"""SIGKILL runs, plans and accepts at seeded instants: does every resume lose nothing?

Run from the project's root: python -m benchmarks.kills

The agents are scripted. Even seeds run one task, and odd ones a plan.
"""

import argparse
import itertools
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.kills import PlanTrial, Trial


def play(seed):
    with tempfile.TemporaryDirectory() as folder:
        return (PlanTrial if seed % 2 else Trial)(Path(folder).resolve(), seed).play()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=500, help="at least this many")
    parser.add_argument("--seed", type=int, default=0, help="the first")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    seeds, trials, kills = itertools.count(options.seed), [], Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        while kills.total() < options.kills:
            for trial in pool.map(play, itertools.islice(seeds, 2 * options.jobs)):
                trials.append(trial)
                kills.update(trial.kills)
                for fault in trial.faults:
                    print(fault, flush=True)
    whole = sum(not trial.faults for trial in trials)
    print(f"{whole} of {len(trials)} trials lost nothing, over {kills.total()} kills.")
    print("During:", ", ".join(f"{step} {count}" for step, count in kills.most_common()))
    return whole < len(trials)


if __name__ == "__main__":
    sys.exit(main())
