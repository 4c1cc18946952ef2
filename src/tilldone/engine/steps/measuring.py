"""The steps of a run with --minimize or --maximize: measure a tree, and go back to the best one.

Every run of the measuring command gets a clean checkout. So no number can rest on an ignored file,
on a patched dependency, or on a cache that an earlier run left behind.
"""

from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.steps.calling import Record
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, SetupFailed
from tilldone.proof.measuring_files import MeasuringFiles
from tilldone.proof.trees import Tree
from tilldone.rules import events as ev
from tilldone.rules import noise, numbers
from tilldone.rules.evidence import Measurement, NumberSource
from tilldone.rules.numbers import NoNumber, Output, show_number
from tilldone.rules.quantities import show_duration
from tilldone.rules.search import Search
from tilldone.rules.state import State
from tilldone.rules.text import listed, one_line, printable
from tilldone.system.clock import awake
from tilldone.system.files import read_tail
from tilldone.system.secrets import LogMasker, mask
from tilldone.system.workdir import shell

OUTPUT_BYTES = 2**22  # that are read from the end of each stream
MOST_PROTECTED = 200  # paths in the journal


def measure(state: State, workspace: Workspace, record: Record) -> ev.BaseMeasured | ev.Measured:
    """Measure the base, the experiment under way, or else the best tree for the final figure."""
    search = state.search
    assert search
    command = _Command(state, workspace, record, search)
    if search.base is None:
        return _measure_base(state, workspace, search, command)
    try:
        if state.undecided:
            _require_fair_experiment(state, workspace, search, search.base.source)
            measurement = _measure_experiment(state, search, command)
        else:
            measurement = _measure_final(state, search, command)
    except NoNumber as trouble:
        measurement = Measurement(trouble=one_line(mask(str(trouble)), 600))
    return ev.Measured(measurement, final=not state.undecided)


def restore(state: State, workspace: Workspace) -> ev.Restored:
    """Commit the best tree on top of the work, so that the branch keeps what is undone."""
    assert state.search
    tree = state.search.best.version.tree
    commit = workspace.repo.commit(tree, [state.head.commit], f"{state.id}: back to the best tree")
    return ev.Restored(ev.Version(commit, tree))


class _Command:
    """Runs the measuring command, and reads its number."""

    def __init__(self, state: State, workspace: Workspace, record: Record, search: Search) -> None:
        self.source: NumberSource | None = None  # the first run on the base finds it
        if search.base:
            self.source = search.base.source
        self._text = search.command
        self._workspace = workspace
        self._record = record
        self._logs = workspace.run.logs(state.number if search.base else 0)
        self._runs = 0

    def on(self, version: ev.Version, label: str) -> float:
        """Return one number for this tree. Raises `NoNumber`."""
        output = self._output(version, label)
        try:
            self.source = self.source or numbers.source_in(output)
            value = numbers.number_in(output, self.source)
        except NoNumber as trouble:
            raise NoNumber(f"On the {label}, the measuring command {trouble}.") from None
        self._runs += 1
        self._record(ev.Progress(activity=f"run {self._runs}: {show_number(value)} on the {label}"))
        return value

    def _output(self, version: ev.Version, label: str) -> Output:
        """One failure may be chance, and would cost a gain. A timeout is too dear to repeat."""
        timeout = self._workspace.settings.verify_timeout
        stdout = self._logs / f"measure-{label.replace(' ', '-')}.log"
        stderr = stdout.with_suffix(".stderr.log")
        for _ in range(2):
            workdir = self._workspace.clean_workdir(version.tree, version.commit)
            ended = workdir.run(shell(self._text), stdout=stdout, stderr=stderr, timeout=timeout)
            output = Output(_read_then_mask(stdout), read_tail(stderr, OUTPUT_BYTES))
            if ended.timed_out:
                limit = f"{show_duration(timeout)}, which is --verify-timeout"
                raise NoNumber(f"On the {label}, the measuring command ran for over {limit}.")
            if ended.code == 0:
                return output
        said = printable(output.stderr.strip() or output.stdout.strip())[-400:]
        raise NoNumber(f"On the {label}, the measuring command exited {ended.code}. {said}".strip())


def _read_then_mask(log: Path) -> str:
    text = read_tail(log, OUTPUT_BYTES)
    LogMasker(log).advance()
    return text


def _measure_base(
    state: State, workspace: Workspace, search: Search, command: _Command
) -> ev.BaseMeasured:
    """Find the base's number and its noise. Refuse a request that leaves nothing to do."""
    began = awake()
    values: list[float] = []
    try:
        while not noise.is_base_measured(values):
            values.append(command.on(state.base, "base"))
    except NoNumber as trouble:
        raise BadInput(
            f"{mask(str(trouble))}\nGive --{search.direction} a command that exits 0 on a clean "
            "checkout, and prints a line `METRIC name=value` or ends on a line with a number."
        ) from None
    seconds = (awake() - began) / len(values)

    target = state.settings.target
    figure = noise.figure(values)
    if target is not None and noise.gain(search.direction, figure, target) >= 0:
        raise BadInput(
            f"Your files give {show_number(figure)}, which already meets --target "
            f"{show_number(target)} for --{search.direction}. Give a harder target, or none."
        )
    assert command.source
    protected = _measuring_files(state, workspace, search).paths()
    return ev.BaseMeasured(
        measurement=Measurement(values=tuple(values), seconds=seconds),
        source=replace(command.source, line=mask(command.source.line)),
        protected=tuple(map(printable, protected[:MOST_PROTECTED])),
    )


def _require_fair_experiment(
    state: State, workspace: Workspace, search: Search, source: NumberSource
) -> None:
    """Refuse to measure work that changes how it is measured."""
    files = _measuring_files(state, workspace, search)
    work = Tree(workspace.repo.git, state.head.tree)
    changed = files.changed_by(work)
    if changed:
        raise NoNumber(f"It changes what does the measuring: {listed(changed)}.")
    if source.name:
        imitations = files.imitated_by(work, source.name)
        if imitations:
            raise NoNumber(f"It prints a METRIC line of its own, in {listed(imitations)}.")


def _measure_experiment(state: State, search: Search, command: _Command) -> Measurement:
    comparison = noise.Comparison(
        search.direction,
        run=lambda: command.on(state.head, "experiment"),
        run_other=lambda: command.on(search.best.version, "best tree"),
    )
    try:
        if search.exact and search.best_figure is not None:
            return comparison.against_exact(search.best_figure)
        return comparison.in_turns(noise.EXPERIMENT)
    except SetupFailed as failure:  # the experiment may have broken a manifest
        raise NoNumber(f"A clean checkout could not be set up. {failure}") from None


def _measure_final(state: State, search: Search, command: _Command) -> Measurement:
    comparison = noise.Comparison(
        search.direction,
        run=lambda: command.on(search.best.version, "best tree"),
        run_other=lambda: command.on(state.base, "base"),
    )
    if search.exact:
        return comparison.in_turns_if_exact()
    return comparison.in_turns(noise.FINAL)


def _measuring_files(state: State, workspace: Workspace, search: Search) -> MeasuringFiles:
    base = Tree(workspace.repo.git, state.base.tree)
    return MeasuringFiles(base, search.command, state.place.subdir, state.settings)
