"""The steps that run the user's own checks: the baseline, verify and the proof."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.steps.calling import Record
from tilldone.engine.steps.checkpointing import checkpoint_again
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput, BrokenEnvironment, SetupFailed
from tilldone.project import missing_files, toolchain
from tilldone.proof import same_failure
from tilldone.proof.case import Case
from tilldone.proof.checks import CheckSet
from tilldone.proof.prove import prove
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.proof.trials import Trials
from tilldone.proof.verify import plain_failure, run_baseline, run_narrowed, run_verify
from tilldone.rules import events as ev
from tilldone.rules.assessment import is_said_to_be_done
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.system import excludes
from tilldone.system.workdir import Workdir

OnPass = Callable[[VerifyResult, Path], None]  # is given the result and its log
_NO_TEST = "no_test_has_this_name"


def baseline(state: State, workspace: Workspace) -> ev.Baselined:
    """Run verify on the files as they were before any work. Refuse a command that cannot run."""
    settings = state.settings
    command = settings.verify or ""
    log = baseline_log(workspace)
    is_untouched = not state.touched and state.head == state.base

    def workdir_of_base() -> Workdir:
        if is_untouched:
            return workspace.worker_workdir()
        return workspace.clean_workdir(state.base.tree, state.base.commit)

    def fails_plain_too(report: Report) -> bool:
        sample = same_failure.sample(Tree(workspace.repo.git, state.base.tree), report)
        if sample is None:
            return False
        output = _plain_failure(workspace, sample.tree, log.with_suffix(".sample.log"))
        workdir_of_base()  # the baseline goes on there
        return output is not None and sample.is_shown_in(output)

    with ExitStack() as afterwards:
        if is_untouched:
            workdir = afterwards.enter_context(_tidied_workdir(workspace))
        else:
            workdir = workdir_of_base()
        check = run_baseline(workdir, command, log, settings.verify_timeout, fails_plain_too)
    _require_that_it_ran(command, check, workdir, workspace, state.task.goal)
    hints = missing_files.hints(check, workdir, workspace.repo.root)
    return baselined(state, workspace, check, hints)


def baselined(
    state: State, workspace: Workspace, check: VerifyResult, hints: Sequence[str] = ()
) -> ev.Baselined:
    """Make the event for a result on the base, whose log and report are at `baseline_log`."""
    settings = state.settings
    warnings = list(hints)
    if check.timed_out:
        warnings.append("Verify ran out of time. If it is just slow, raise --verify-timeout.")
    base = Tree(workspace.repo.git, state.base.tree)
    report = Report.load(baseline_log(workspace))
    command = settings.verify or ""
    subdir = workspace.place.subdir
    checks = CheckSet(base, command, subdir, settings.protect, report, check.excerpt)
    return ev.Baselined(check, tuple(warnings), checks.groups())


def baseline_log(workspace: Workspace) -> Path:
    return workspace.run.logs(0) / "verify.log"


def require_runnable(
    workspace: Workspace, settings: Settings, base: ev.Version, goal: str = ""
) -> None:
    """Try a new verify or setup command before the run takes it on, so a typo changes nothing."""
    before = workspace.settings
    if (settings.verify, settings.setup) == (before.verify, before.setup):
        return
    trial = Workspace(workspace.run, workspace.place, lambda: settings)
    with trial.guardian:
        workdir = trial.clean_workdir(base.tree, base.commit)  # which runs the setup command
        command = settings.verify
        if not command:
            return
        log = trial.run.logs(0) / "verify-trial.log"
        # The baseline is yet to come. To find a typo, the command need only reach its end.
        check = run_narrowed(workdir, command, log, settings.verify_timeout, [_NO_TEST])
        if not check.passed and not check.timed_out and Report.load(log).runners:
            check = run_verify(workdir, command, log, settings.verify_timeout)
        _require_that_it_ran(command, check, workdir, trial, goal)


def verify(
    state: State, workspace: Workspace, record: Record, on_clean_pass: OnPass = lambda *_: None
) -> ev.Verified:
    """Run verify on the last checkpoint.

    Work that is said to be done is run on the clean checkout first, where a pass is also the first
    part of its proof. All else is run in the worker's checkout, which is quicker to begin in, and
    whose failures are the ones that the next worker can reproduce.

    One lucky pass must not be enough. The proof runs again the tests that turned green, but it can
    do so only by name. So a check that names no tests has to pass in both checkouts.
    """
    logs = workspace.run.logs(state.number)
    if state.resumes:
        _set_edits_aside(state, workspace, record)

    checks = state.iterations[-1].checks
    log = logs / _log_name(len(checks))
    clean_log = logs / "verify-clean.log"
    if not checks and _is_ready_for_proof(state, workspace):
        check = _first_clean_run(state, workspace, clean_log)
        if check and check.passed:
            on_clean_pass(check, clean_log)
            if Report.load(clean_log).passed:
                _move_log(clean_log, log)
                return ev.Verified(check)
    if len(checks) == 1 and not checks[0].passed and clean_log.exists():
        # It has failed in both checkouts, so the clean run counts in the vote too.
        failure = _known_clean_failure(state, workspace)
        if failure:
            _move_log(clean_log, log)
            return ev.Verified(failure)
    return _verify_in_worktree(state, workspace, record, log)


def left_files(workspace: Workspace) -> bool:
    """Tell whether the last command in the clean checkout left files that git would add."""
    borrowed = [f"--exclude={excludes.pattern_for(path)}" for path in workspace.borrowed]
    return bool(workspace.spare.git("ls-files", "--others", "--exclude-standard", *borrowed))


def prove_work(state: State, workspace: Workspace) -> ev.Proved:
    """Prove the last checkpoint."""
    return ev.Proved(_prove(_case_of_work(state, workspace), state.settings, workspace))


def prove_commit(
    workspace: Workspace,
    settings: Settings,
    base: str,
    commit: str,
    *,
    logs: Path,
    flaky: bool = False,
) -> Proof:
    """Prove that `commit` passes the checks as they were at `base`."""
    case = _case(workspace, settings, base, commit, logs)
    return _prove(dataclasses.replace(case, flaky=flaky), settings, workspace)


def _plain_failure(workspace: Workspace, tree: Tree, log: Path) -> str | None:
    try:
        workdir = workspace.clean_workdir(tree.id)
    except SetupFailed:
        return None
    settings = workspace.settings
    return plain_failure(workdir, settings.verify or "", log, settings.verify_timeout)


def _set_edits_aside(state: State, workspace: Workspace, record: Record) -> None:
    """A verify that was killed may have left files half changed, or the user changed them."""
    aside = workspace.run.logs(state.number) / f"set-aside-{len(state.resumes)}"
    if workspace.work.undo_edits(aside):
        record(ev.Prepared((f"Edits since the checkpoint were moved to {aside}.",)))


def _is_ready_for_proof(state: State, workspace: Workspace) -> bool:
    """Tell whether a pass would lead to the proof of this very checkpoint."""
    now = state.iterations[-1]
    promised = now.worked.claims.promised and not state.checklist
    if state.flaky or not (promised or is_said_to_be_done(state, now)):
        return False
    # Only a run in the worker's checkout can tell whether a rewritten leftover is work.
    work = workspace.work
    if work.leftovers.rewritten(math.inf):
        return False
    return not (state.resumes and _index_is_ahead(state, workspace))


def _first_clean_run(state: State, workspace: Workspace, log: Path) -> VerifyResult | None:
    """Run verify on the clean checkout. None means that it had been, or could not be."""
    trials = _trials(state, workspace)
    work = Tree(workspace.repo.git, state.head.tree)
    if trials.recall(work):
        return None
    try:
        return trials.run_with_log(work, log).check
    except (SetupFailed, BrokenEnvironment):  # the proof reports this, if it comes to one
        return None


def _known_clean_failure(state: State, workspace: Workspace) -> VerifyResult | None:
    known = _trials(state, workspace).recall(Tree(workspace.repo.git, state.head.tree))
    if known and not known.check.passed:
        return known.check
    return None


def _verify_in_worktree(
    state: State, workspace: Workspace, record: Record, log: Path
) -> ev.Verified:
    """Run verify in the worker's checkout, and see to it that the checkpoint is what it ran on."""
    settings = workspace.settings
    plain = state.baseline is not None and state.baseline.plain
    with _tidied_workdir(workspace) as workdir:
        command = settings.verify or ""
        check = run_verify(workdir, command, log, settings.verify_timeout, plain=plain)

    may_differ = workspace.work.reclaimed or state.resumes
    if may_differ and _index_is_ahead(state, workspace):
        # A file that verify once left behind has turned out to be this worker's work.
        record(checkpoint_again(state, workspace))
    return ev.Verified(check)


def _index_is_ahead(state: State, workspace: Workspace) -> bool:
    work = workspace.work
    return work.exists and work.git("write-tree") != state.head.tree


def _move_log(source: Path, target: Path) -> None:
    Report.load(source).save(target)
    source.replace(target)


def _trials(state: State, workspace: Workspace) -> Trials:
    return Trials(_case_of_work(state, workspace), workspace)


def _case_of_work(state: State, workspace: Workspace) -> Case:
    log = baseline_log(workspace)
    known = None
    if state.baseline and log.exists():
        known = (state.baseline, log)
    logs = workspace.run.logs(state.number) / "proof"
    case = _case(workspace, state.settings, state.base.commit, state.head.commit, logs)
    return dataclasses.replace(case, flaky=state.flaky, baseline=known)


def _case(workspace: Workspace, settings: Settings, base: str, commit: str, logs: Path) -> Case:
    return Case(
        git=workspace.repo.git,
        base=base,
        commit=commit,
        subdir=workspace.place.subdir,
        verify=settings.verify or "true",
        holdout=settings.holdout,
        protect=settings.protect,
        allow=settings.allow,
        # The checkouts are prepared by the workspace, and so with its settings.
        setup=workspace.settings.setup,
        copy=workspace.settings.copy,
        sandbox=workspace.settings.sandbox,
        flaky=False,
        timeout=settings.verify_timeout,
        logs=logs,
        memo=workspace.run.folder / "memo",
        baseline=None,
    )


def _prove(case: Case, settings: Settings, workspace: Workspace) -> Proof:
    proof = prove(case, workspace)
    if settings.verify or not proof.holds:
        return proof
    # Only the holdout was really checked, so no other part may be said to have held.
    return replace(Proof(notes=("There is no verify command.",)), holdout=proof.holdout)


def _require_that_it_ran(
    command: str, check: VerifyResult, workdir: Workdir, workspace: Workspace, goal: str
) -> None:
    problem = toolchain.why_verify_cannot_run(command, check, workdir, workspace.repo.root, goal)
    if problem:
        raise BadInput(problem)


@contextmanager
def _tidied_workdir(workspace: Workspace) -> Iterator[Workdir]:
    """The worker's checkout, for a run of verify. What the run leaves is kept out of the work."""
    began = workspace.work.leftovers.now()
    yield workspace.worker_workdir()
    workspace.work.tidy(began)


def _log_name(earlier_runs: int) -> str:
    """Each run of verify in an iteration keeps its own log."""
    if earlier_runs == 0:
        return "verify.log"
    if earlier_runs == 1:
        return "verify-again.log"
    return f"verify-again-{earlier_runs}.log"
