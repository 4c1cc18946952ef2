"""What a run with --minimize or --maximize knows: the base's number, and the best tree so far.

Each iteration of such a run is an experiment. It becomes the best tree only once it has passed
verify, beaten the best tree by more than the noise, held in the proof, and been approved by the
gate. So the best tree can be handed over at any instant, and nothing is ever built on a cheat.
"""

from typing import NamedTuple

from tilldone.rules import events as ev
from tilldone.rules import noise
from tilldone.rules.evidence import Measurement
from tilldone.rules.settings import Metric


class Best(NamedTuple):
    version: ev.Version
    iteration: int  # that made it; 0 for the base
    measurement: Measurement


class Search:
    """Only `State.apply` changes it."""

    def __init__(self, metric: Metric, base: ev.Version) -> None:
        self.command = metric.command
        self.direction = metric.direction
        self.base: ev.BaseMeasured | None = None
        self.best = Best(base, 0, Measurement())
        self.exact = True  # no tree has given two different numbers
        self._finals: dict[str, Measurement] = {}  # by tree
        self._best_after: dict[str, Best] = {}  # the iteration that first made each tree

    @property
    def has_gain(self) -> bool:
        """Whether an experiment was kept."""
        return self.best.iteration > 0

    @property
    def final(self) -> Measurement | None:
        """The best tree against the base. It is taken once, and not again in hope of better."""
        return self._finals.get(self.best.version.tree)

    @property
    def base_figure(self) -> float | None:
        """The base's number, from the final measurement if there is one."""
        if self.final and self.final.against:
            return noise.figure(self.final.against)
        if self.base:
            return noise.figure(self.base.measurement.values)
        return None

    @property
    def best_figure(self) -> float | None:
        """The best tree's number, from the final measurement if there is one."""
        if self.final and self.final.values:
            return noise.figure(self.final.values)
        if self.best.measurement.values:
            return noise.figure(self.best.measurement.values)
        return None

    @property
    def noise(self) -> float | None:
        """By how much one run typically differs from the next, in the number's own unit."""
        if self.final and self.final.values:
            return noise.noise_in(self.final.values, self.final.against)
        if self.base:
            return noise.noise_in(self.base.measurement.values)
        return None

    @property
    def final_seconds(self) -> float:
        """About how long the final measurement will take."""
        if self.base is None:
            return 0
        turns = noise.EXACT_TURNS if self.exact else noise.FINAL.least_turns
        return 2 * turns * self.base.measurement.seconds

    def reaches(self, target: float | None) -> bool:
        """Tell whether an experiment has been kept whose number meets the target."""
        best = self.best_figure
        if target is None or best is None or not self.has_gain:
            return False
        return noise.gain(self.direction, best, target) >= 0

    def note_base(self, measured: ev.BaseMeasured) -> None:
        self.base = measured
        self.best = self.best._replace(measurement=measured.measurement)
        self._best_after[self.best.version.tree] = self.best
        self._note_runs(measured.measurement)

    def note_measured(self, measured: ev.Measured) -> None:
        self._note_runs(measured.measurement)
        if measured.final:
            self._finals[self.best.version.tree] = measured.measurement

    def keep(self, best: Best) -> None:
        self.best = best
        self._best_after[best.version.tree] = best

    def note_miss(self, tree: str) -> None:
        self._best_after.setdefault(tree, self.best)

    def rewind(self, tree: str) -> None:
        """Forget the gains that came after this tree. One that the user made undoes none."""
        self.best = self._best_after.get(tree, self.best)

    def forget_failed_finals(self) -> None:
        """Have a final measurement that gave no number taken again: its cause may be mended."""
        self._finals = {tree: final for tree, final in self._finals.items() if not final.trouble}

    def _note_runs(self, measurement: Measurement) -> None:
        if not (noise.is_constant(measurement.values) and noise.is_constant(measurement.against)):
            self.exact = False
