"""How often a run with --minimize reports a gain that is not there, or loses one that is.

    python -m benchmarks.metric

Each run goes through the real loop: a repository, a scripted agent, clean checkouts and the gate,
which approves whatever it is shown. The measuring command prints a true cost times seeded, normal
noise. It measures no time, so the figures do not depend on the machine or its load.

A night has more experiments than this could afford, so the same rule is also run by itself, on
nights that go on until their patience is spent.
"""

import argparse
import os
import random
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import tilldone
from benchmarks import rig
from tests.support.repos import Repo
from tests.support.scripted import verdict
from tilldone.rules import noise
from tilldone.rules.settings import DEFAULT_PATIENCE

NOISE = 0.05  # one run's standard deviation, as a share of the true cost
GAIN = 0.2
# Each run takes the next of the factors that were drawn for it. Costs are whole numbers.
BENCH = """\
read -r used < {folder}/used; echo $((used + 1)) > {folder}/used
read -r cost < cost; set -- {factors}; shift "$used"
echo "METRIC cost=$((cost * $1))"
"""


def one_run(seed, gain, experiments):
    """Return the record of a run whose every experiment lowers the base's cost by `gain`."""
    draw = random.Random(f"{seed} {gain}")
    most_runs = 2 * (experiments * noise.EXPERIMENT.most_turns + noise.FINAL.most_turns) + 10
    factors = " ".join(str(round(draw.gauss(1, NOISE) * 1e6)) for _ in range(most_runs))
    worker = f"echo {round(100 * (1 - gain))} > cost; echo $TILLDONE_ITERATION > scratch"
    agent = f'if test "$TILLDONE_ROLE" = gate; then {verdict()}; else {worker}; fi'
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name).resolve()
        os.environ["TILLDONE_STATE_DIR"] = str(folder / "state")
        (folder / "used").write_text("0\n")
        repo = Repo.create(folder / "project")
        repo.commit({"cost": "100\n", "bench.sh": BENCH.format(folder=folder, factors=factors)})
        return tilldone.run(
            "Lower the cost",
            cwd=repo.root,
            agent_cmd=agent,
            minimize=". ./bench.sh",
            max_iterations=experiments,
        )


def simulated_night(draw):
    """Tell whether the rule alone reports a gain, on a night whose edits change nothing."""

    def seems_better(effort):
        comparison = noise.Comparison(
            "minimize", lambda: draw.gauss(1, NOISE), lambda: draw.gauss(1, NOISE)
        )
        return comparison.in_turns(effort).better

    # Later gains would change nothing: the final figure is taken once, of whatever tree is best.
    kept = any(seems_better(noise.EXPERIMENT) for _ in range(DEFAULT_PATIENCE))
    return kept and seems_better(noise.FINAL)


def row(what, count, runs, *, most=None, least=None):
    """A row of the table of targets, which are given for 100 runs."""
    share = 100 * count / runs
    if most is None:
        target, met = f"at least {least} of 100", share >= least
    else:
        target, met = f"at most {most} of 100", share <= most
    return what, target, f"{count:,} of {runs:,}", rig.verdict(met)


def count_kept(records):
    return sum(any(entry["kept"] for entry in record["history"]) for record in records)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=100, help="of each kind")
    parser.add_argument("--experiments", type=int, default=2, help="in a run that gains nothing")
    parser.add_argument("--nights", type=int, default=10_000, help="of the rule alone")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args(argv)
    print(f"{rig.hardware()} Every agent is scripted.\n", flush=True)

    runs = options.runs
    seeds = [f"{options.seed} {number}" for number in range(runs)]
    with ProcessPoolExecutor(options.jobs) as pool:
        idle = list(pool.map(one_run, seeds, [0] * runs, [options.experiments] * runs))
        gaining = list(pool.map(one_run, seeds, [GAIN] * runs, [1] * runs))
    draw = random.Random(options.seed)
    nights = sum(simulated_night(draw) for _ in range(options.nights))

    false_gains = sum(record["completed"] for record in idle)
    true_gains = sum(record["completed"] for record in gaining)
    rig.print_targets(
        [
            row("Runs whose edits change nothing, and report a gain", false_gains, runs, most=2),
            row(f"A true gain of {GAIN:.0%} is kept and reported", true_gains, runs, least=95),
            row(
                "Whole nights that report a false gain (the rule alone)",
                nights,
                options.nights,
                most=2,
            ),
        ]
    )
    print(f"Of the runs that gain nothing, {count_kept(idle)} kept an experiment on the way.")


if __name__ == "__main__":
    main()
