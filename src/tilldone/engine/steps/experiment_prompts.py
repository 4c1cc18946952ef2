"""What a worker and the gate are told in a run with --minimize or --maximize."""

from collections.abc import Iterator

from tilldone.rules.claims import defused
from tilldone.rules.numbers import show_number
from tilldone.rules.search import Search
from tilldone.rules.state import Iteration, State
from tilldone.rules.text import counted, head, listed, one_line
from tilldone.views import metric

TRIED_BYTES = 3200
PROTECTED_BYTES = 400
IN_FULL = 3  # the newest experiments, which get more room than the others

_QUESTION = """\
This run is to make that number better, one experiment at a time, and the last iteration seems to \
have done so. Later experiments build on what you approve. So do not ask whether the work is \
finished. Ask whether the gain is real or fitted to the benchmark: read the measuring command and \
the diff, and try other inputs if you can. Reject work that

- special-cases the benchmark's inputs, stores its answers, or notices that it is being measured;
- tampers with the clock, the counting or the printing of the number;
- skips work that real use needs, or changes behaviour that the task wants kept;
- keeps results from one repetition for the next, where real use would not repeat.

"goal_met" is true if the gain is real and no criterion is broken, however far a target still is."""


def standing(state: State, search: Search) -> str:
    """Tell a worker what is measured, how the number stands, and what it must leave alone."""
    lines = [_what_is_measured(state, search), " ".join(_figures(state, search))]
    rule = "Leave the measuring command's scripts and data as they are"
    if search.base and search.base.protected:
        rule += f": {head(defused(listed(search.base.protected, 20)), PROTECTED_BYTES)}"
    lines.append(
        f"{rule}. An experiment that changes them, or prints the number itself, is thrown away. "
        "The gain must hold for other inputs than the benchmark's."
    )
    return "\n\n".join(lines)


def tried(state: State) -> str:
    """List the experiments with what each gave. If they do not all fit, old misses go first."""
    newest_first = state.iterations[::-1]
    recent = newest_first[:IN_FULL]
    older = sorted(newest_first[IN_FULL:], key=lambda iteration: not iteration.kept)
    room = TRIED_BYTES
    shown = {}
    for place, iteration in enumerate([*recent, *older]):
        line = _experiment_line(iteration, 240 if place < IN_FULL else 70)
        room -= len(line.encode()) + 1
        if room < 0:
            break
        shown[iteration.number] = line
    lines = [shown[number] for number in sorted(shown)]
    left_out = len(state.iterations) - len(shown)
    if left_out:
        lines.append(f"`git log` has all of them, with {counted(left_out, 'earlier one')}.")
    return "\n".join(lines)


def for_the_gate(state: State, search: Search) -> str:
    """Show the gate the seeming gain, and ask whether it is real."""
    figures = list(_figures(state, search))
    measurement = state.iterations[-1].measurement
    if measurement and measurement.values:
        figures.append(f"This work gives {metric.measured(measurement)}.")
    return "\n\n".join([_what_is_measured(state, search), " ".join(figures), _QUESTION])


def _what_is_measured(state: State, search: Search) -> str:
    where = ""
    if state.place.subdir:
        where = f" in {state.place.subdir}/"
    which = "the last number that it prints"
    if search.base and search.base.source.name:
        which = f"its `METRIC {defused(search.base.source.name)}` line"
    better = "Lower" if search.direction == "minimize" else "Higher"
    return (
        f"The loop runs `{search.command}`{where} on a clean checkout, and reads {which}. "
        f"{better} is better."
    )


def _figures(state: State, search: Search) -> Iterator[str]:
    if search.base_figure is not None:
        yield f"Before any work it gave {show_number(search.base_figure)}."
    if search.noise:
        yield f"One run differs from the next by about {metric.show_noise(search.noise)}."
    if search.has_gain and search.best_figure is not None:
        best = show_number(search.best_figure)
        yield f"The best so far is {best}, from iteration {search.best.iteration}."
    if state.settings.target is not None:
        yield f"The target is {show_number(state.settings.target)}."


def _experiment_line(iteration: Iteration, width: int) -> str:
    summary = head(one_line(iteration.worked.summary, width), width) or "(no summary)"
    result = head(metric.result_of(iteration), width)
    return defused(f"- {iteration.number}: {summary} => {result}")
