"""The facts of a run with --minimize or --maximize, and the words for them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from tilldone.rules import events as ev
from tilldone.rules import noise
from tilldone.rules.evidence import Measurement
from tilldone.rules.numbers import show_number
from tilldone.rules.settings import Direction
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import counted, listed, one_line
from tilldone.views.lines import highlighted, verbatim

PLOT_ROWS = 6
PLOT_COLUMNS = 60


class Experiment(NamedTuple):
    number: int
    value: float | None  # None if it was not measured
    kept: bool
    result: str  # such as "0.81, kept" or "not kept: verify fails"


class MetricFacts(NamedTuple):
    name: str  # of the METRIC line, or else "number"
    direction: Direction
    baseline: float
    best: float
    noise: float  # in the number's own unit
    target: float | None
    best_iteration: int  # 0 while the base is the best
    final: Measurement | None  # once it is taken, the three figures above are from it
    experiments: list[Experiment]

    @property
    def points(self) -> list[Experiment]:
        """What a plot shows: the base as number 0, and then the experiments."""
        return [Experiment(0, self.baseline, True, "the base"), *self.experiments]

    @property
    def scale(self) -> tuple[float, float]:
        """The low and the high end of a plot. One wild miss must not flatten the gains."""
        values = [point.value for point in self.points if point.value is not None]
        span = abs(self.baseline - self.best)
        if not span:
            return min(values), max(values)
        low = max(min(values), min(self.baseline, self.best) - span)
        high = min(max(values), max(self.baseline, self.best) + span)
        return low, high

    @property
    def change(self) -> str:
        """Such as "100 to 80 (20% lower)"."""
        text = f"{show_number(self.baseline)} to {show_number(self.best)}"
        if not self.baseline or self.best == self.baseline:
            return text
        percent = _rounded(100 * abs(self.best - self.baseline) / abs(self.baseline), digits=3)
        way = "lower" if self.best < self.baseline else "higher"
        return f"{text} ({show_number(percent)}% {way})"


def metric_facts(state: State) -> MetricFacts | None:
    """Return None for an ordinary run, and until the base is measured."""
    search = state.search
    if search is None or search.base is None:
        return None
    experiments = []
    for iteration in state.iterations:
        if iteration.decision:
            value = value_of(iteration)
            result = result_of(iteration)
            experiments.append(Experiment(iteration.number, value, iteration.kept, result))
    return MetricFacts(
        name=search.base.source.name or "number",
        direction=search.direction,
        baseline=search.base_figure or 0.0,
        best=search.best_figure or 0.0,
        noise=search.noise or 0.0,
        target=state.settings.target,
        best_iteration=search.best.iteration,
        final=search.final,
        experiments=experiments,
    )


def value_of(iteration: Iteration) -> float | None:
    if iteration.measurement and iteration.measurement.values:
        return noise.figure(iteration.measurement.values)
    return None


def result_of(iteration: Iteration) -> str:
    """Say what an experiment gave, and whether it was kept."""
    fate = fate_of(iteration)
    if iteration.measurement is None or not iteration.measurement.values:
        return fate
    return f"{_side_by_side(iteration.measurement)}, {fate}"


def short_result_of(iteration: Iteration) -> str:
    """Say it in a word and a number, for a table."""
    word = "miss"
    if iteration.decision is None:
        word = "-"
    elif iteration.kept:
        word = "kept"
    elif iteration.failed_check:
        word = "fail"
    elif iteration.decision.loop_done:
        word = "refused"
    value = value_of(iteration)
    if value is None:
        return word
    return f"{word} {show_number(value)}"


def fate_of(iteration: Iteration) -> str:
    if iteration.decision is None:
        return "not judged yet"
    if iteration.kept:
        return "kept"
    return f"not kept: {_why_not_kept(iteration)}"


def _why_not_kept(iteration: Iteration) -> str:
    measurement = iteration.measurement
    if iteration.failed_check:
        return "verify fails"
    if measurement is None:
        return "nothing was changed"
    if measurement.trouble:
        return measurement.trouble[0].lower() + measurement.trouble[1:].removesuffix(".")
    if not measurement.better:
        return "no clear gain"
    if iteration.proof and not iteration.proof.holds:
        return "the proof fails"
    if iteration.verdict:
        return "the gate rejected it"
    return "the gate could not judge it"


def measured(measurement: Measurement) -> str:
    """Such as "80 against 100, in 5 runs of each"."""
    text = _side_by_side(measurement)
    if not measurement.against:
        return text
    return f"{text}, in {counted(len(measurement.values), 'run')} of each"


def _side_by_side(measurement: Measurement) -> str:
    """A machine's speed drifts, so a noisy number says little without the one taken beside it."""
    text = show_number(noise.figure(measurement.values))
    if not measurement.against:
        return text
    return f"{text} against {show_number(noise.figure(measurement.against))}"


def narration(state: State, event: ev.Event) -> Iterator[str]:
    """Say what an event of a run with a metric means."""
    match event:
        case ev.BaseMeasured():
            yield from _base_lines(event)
        case ev.Measured(measurement, final=False) if measurement.values:
            yield f"  measured: {measured(measurement)}"
        case ev.Measured(measurement, final=True) if measurement.values:
            yield f"Final figure: {measured(measurement)}"
        case ev.Decided(kept=True):
            yield highlighted("  ", "kept", ": it is the best so far", "good")
        case ev.Decided(kept=False):
            why = _why_not_kept(state.iterations[-1])
            yield highlighted("  ", "not kept", f": {why}", "notice")


def _base_lines(base: ev.BaseMeasured) -> Iterator[str]:
    values = base.measurement.values
    figure = f"{one_line(base.source.name) or 'the number'} is {show_number(noise.figure(values))}"
    spread = "the same"
    if not noise.is_constant(values):
        spread = f"with noise of {show_noise(noise.noise_in(values))}"
    yield f"Baseline: {figure}, {spread} in {len(values)} runs"
    yield protected_line(base.protected)


def protected_line(paths: list[str] | tuple[str, ...]) -> str:
    if not paths:
        return "No file is taken for a script or data of the measuring command. --protect adds one."
    names = one_line(listed(paths, 8), 400)
    return f"No experiment may change: {names}. --protect adds to these, and --allow frees one."


def show_noise(noise_figure: float) -> str:
    return show_number(_rounded(noise_figure, digits=2))


def _rounded(value: float, digits: int) -> float:
    """Round to this many significant digits."""
    return float(f"{value:.{digits}g}")


def headline(facts: MetricFacts) -> str:
    """Say in a sentence or two what the run has gained, and how sure that is."""
    if not facts.best_iteration:
        return f"No experiment was kept, so the number stays at {show_number(facts.baseline)}."
    text = f"The number went from {facts.change}, as of iteration {facts.best_iteration}."
    if facts.final is None or facts.final.trouble:
        return f"{text} That has not been measured afresh."
    runs = counted(len(facts.final.values), "run")
    text += f" Both were measured afresh, in {runs} each"
    if facts.noise:
        text += f", with noise of {show_noise(facts.noise)}"
    if not facts.final.better:
        return f"{text}, and that is no clear gain."
    return f"{text}."


def summary_lines(state: State) -> Iterator[str]:
    """Give the figures and their plot, for a terminal. An ordinary run has none."""
    facts = metric_facts(state)
    if facts is None:
        return
    yield headline(facts)
    is_cut_short = state.stop and not state.fate and facts.final is None
    if is_cut_short and facts.best_iteration and facts.target is None:
        command = f"tilldone resume {state.id} --max-iter {len(state.iterations)}"
        yield verbatim(f"  {command}  # measure it afresh, and complete")
    if any(experiment.value is not None for experiment in facts.experiments):
        yield ""
        yield from map(verbatim, plot_lines(facts))


def plot_lines(facts: MetricFacts) -> Iterator[str]:
    """Plot the base and each experiment. In a long run, a column shows the best of several."""
    points = facts.points
    shown = _thinned(points, facts.direction)
    low, high = facts.scale
    step = max(1, min(4, PLOT_COLUMNS // len(shown)))
    rows = [[" "] * (step * len(shown)) for _ in range(PLOT_ROWS)]
    axis = ["─"] * (step * len(shown))
    for column, point in enumerate(shown):
        if point.value is None:
            axis[column * step] = "x"
        else:
            row = round(height(point.value, low, high) * (PLOT_ROWS - 1))
            rows[row][column * step] = "●" if point.kept else "·"
    labels = {PLOT_ROWS - 1: show_number(high), 0: show_number(low)}
    width = max(map(len, labels.values()))
    for row in reversed(range(PLOT_ROWS)):
        yield f"  {labels.get(row, ''):>{width}} │ {''.join(rows[row])}".rstrip()
    yield f"  {'':>{width}} └─{''.join(axis)}"
    yield f"  {'':>{width}}   base to iteration {points[-1].number}: ● kept, · not, x no number"


def height(value: float, low: float, high: float) -> float:
    """Place a value on a scale, from 0 to 1. One that is beyond the scale is at its end."""
    if high <= low:
        return 0
    return min(max((value - low) / (high - low), 0), 1)


def _thinned(points: list[Experiment], direction: Direction) -> list[Experiment]:
    def merit(point: Experiment) -> tuple[bool, bool, float]:
        return point.kept, point.value is not None, noise.gain(direction, point.value or 0, 0)

    base, *rest = points
    size = max(1, math.ceil(len(rest) / (PLOT_COLUMNS - 1)))
    groups = [rest[start : start + size] for start in range(0, len(rest), size)]
    return [base, *(max(group, key=merit) for group in groups)]
