"""How often to run a measuring command, and whether one tree's numbers really beat another's.

Two trees are measured in turns, so that a machine which grows busier or quieter does so for both.
Each number of the one is then held against each number of the other. A tree is better when it wins
so many of these pairings that chance is an unlikely cause (the Mann-Whitney test), and its median
is ahead by more than the noise. Ranks and medians are used because a benchmark's noise has spikes,
and one spike must neither make a gain nor hide one.

The turns end as soon as the answer is plain: a clear loss costs two of them, and a clear gain five.
A command that has never given two numbers for one tree, such as a file's size, is "exact". It needs
no statistics, and is repeated only to confirm a gain.

`benchmarks/metric.py` measures how often these rules are wrong.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from tilldone.rules.evidence import Measurement
from tilldone.rules.settings import Direction

Outcome = Literal["better", "not_better", "undecided"]

EXACT_BASE_RUNS = 3  # that must agree for the command to count as exact
NOISY_BASE_RUNS = 5
EXACT_TURNS = 2
CLEAR_LEAD = 2.5  # in standard deviations of chance; five turns are the fewest that reach it
_DEVIATIONS_PER_MAD = 1.4826  # for normal noise


class Effort(NamedTuple):
    """How long a comparison goes on while its answer is not plain."""

    least_turns: int  # before a tree that is not ahead is given up
    most_turns: int


EXPERIMENT = Effort(least_turns=2, most_turns=10)
FINAL = Effort(least_turns=5, most_turns=15)


def figure(values: Sequence[float]) -> float:
    """Return the one number that stands for several runs."""
    return statistics.median(values)


def gain(direction: Direction, value: float, other: float) -> float:
    """Return by how much `value` is better than `other`. It is negative if it is worse."""
    if direction == "minimize":
        return other - value
    return value - other


def is_constant(values: Sequence[float]) -> bool:
    return len(set(values)) <= 1


def noise_in(*samples: Sequence[float]) -> float:
    """Estimate one run's standard deviation, from runs on one tree or several. Spikes aside."""
    distances = []
    for values in filter(None, samples):
        middle = figure(values)
        own = sorted(abs(value - middle) for value in values)
        # The middle one of an odd number of runs is the median itself, and says nothing.
        distances += own[len(own) % 2 :]
    if not distances:
        return 0.0
    return _DEVIATIONS_PER_MAD * statistics.median(distances)


def is_base_measured(values: Sequence[float]) -> bool:
    """Tell whether these runs on the base are enough to know the noise."""
    if is_constant(values):
        return len(values) >= EXACT_BASE_RUNS
    return len(values) >= NOISY_BASE_RUNS


class Comparison:
    """Measures one tree against another. `run` and `run_other` each give one fresh number."""

    def __init__(
        self, direction: Direction, run: Callable[[], float], run_other: Callable[[], float]
    ) -> None:
        self._direction: Direction = direction
        self._run = run
        self._run_other = run_other
        self._values: list[float] = []
        self._against: list[float] = []

    def in_turns(self, effort: Effort) -> Measurement:
        """Take turns until the answer is plain, or the effort is spent."""
        while True:
            outcome = compare(self._direction, self._values, self._against, effort)
            if outcome != "undecided":
                return self._measurement(better=outcome == "better")
            self._take_turn()

    def against_exact(self, other: float) -> Measurement:
        """Compare with a number that has never varied, and so needs no more runs of its own."""
        self._values.append(self._run())
        if gain(self._direction, self._values[0], other) <= 0:
            return self._measurement(better=False)
        self._values.append(self._run())
        if is_constant(self._values):
            return self._measurement(better=True)
        self._against = [self._run_other() for _ in self._values]  # it is noisy after all
        return self.in_turns(EXPERIMENT)

    def in_turns_if_exact(self) -> Measurement:
        """Take the final figure of a number that has never varied, with more turns if it does."""
        for _ in range(EXACT_TURNS):
            self._take_turn()
        if not (is_constant(self._values) and is_constant(self._against)):
            return self.in_turns(FINAL)
        ahead_by = gain(self._direction, self._values[0], self._against[0])
        return self._measurement(better=ahead_by > 0)

    def _take_turn(self) -> None:
        """Run both trees. They go first by turns, in case the second run has it easier."""
        if len(self._values) % 2 == 0:
            self._values.append(self._run())
            self._against.append(self._run_other())
        else:
            self._against.append(self._run_other())
            self._values.append(self._run())

    def _measurement(self, *, better: bool) -> Measurement:
        return Measurement(values=tuple(self._values), against=tuple(self._against), better=better)


def compare(
    direction: Direction,
    values: Sequence[float],
    against: Sequence[float],
    effort: Effort,
) -> Outcome:
    """Tell whether `values` beat `against`, from as many runs. Undecided means: another turn."""
    turns = len(values)
    if turns < effort.least_turns:
        return "undecided"
    lead = _lead(direction, values, against)
    ahead_by = gain(direction, figure(values), figure(against))
    if lead >= CLEAR_LEAD and ahead_by > noise_in(values, against):
        return "better"
    # The longer it has taken, the further ahead a tree must be for more turns to be worth it.
    hopeful_lead = CLEAR_LEAD * (turns - effort.least_turns) / effort.most_turns
    if lead < hopeful_lead or turns >= effort.most_turns:
        return "not_better"
    return "undecided"


def _lead(direction: Direction, values: Sequence[float], against: Sequence[float]) -> float:
    """Return how many more pairings `values` win than chance would, in standard deviations."""
    surplus = 0.0
    for value in values:
        for other in against:
            difference = gain(direction, value, other)
            if difference:
                surplus += math.copysign(0.5, difference)
    pairings = len(values) * len(against)
    return surplus / math.sqrt(pairings * (len(values) + len(against) + 1) / 12)
