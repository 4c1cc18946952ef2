"""The steps that run the user's own checks: the baseline, verify and the proof."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.steps.calling import Record
from tilldone.engine.steps.checkpointing import checkpoint_again
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.project import missing_files, toolchain
from tilldone.proof.case import Case
from tilldone.proof.checks import CheckSet
from tilldone.proof.prove import prove
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.proof.verify import run_baseline, run_verify
from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.system.workdir import Workdir


def baseline(state: State, workspace: Workspace) -> ev.Baselined:
    """Run verify on the files as they were before any work. Refuse a command that cannot run."""
    settings = state.settings
    command = settings.verify or ""
    log = _baseline_log(workspace)
    if state.touched or state.head != state.base:  # the worker's checkout no longer holds the base
        workdir = workspace.clean_workdir(state.base.tree, state.base.commit)
        check = run_baseline(workdir, command, log, settings.verify_timeout)
    else:
        with _tidied_workdir(workspace) as workdir:
            check = run_baseline(workdir, command, log, settings.verify_timeout)
    _require_that_it_ran(command, check, workdir, workspace, state.task.goal)
    warnings = missing_files.hints(check, workdir, workspace.repo.root)
    if check.timed_out:
        warnings.append("Verify ran out of time. If it is just slow, raise --verify-timeout.")
    base = Tree(workspace.repo.git, state.base.tree)
    subdir = workspace.place.subdir
    checks = CheckSet(base, command, subdir, settings.protect, Report.load(log), check.excerpt)
    return ev.Baselined(check, tuple(warnings), checks.groups())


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
        if settings.verify:
            log = trial.run.logs(0) / "verify-trial.log"
            check = run_verify(workdir, settings.verify, log, settings.verify_timeout)
            _require_that_it_ran(settings.verify, check, workdir, trial, goal)


def verify(state: State, workspace: Workspace, record: Record) -> ev.Verified:
    """Run verify in the worker's checkout, and see to it that the checkpoint is what it ran on."""
    work = workspace.work
    logs = workspace.run.logs(state.number)
    if state.resumes:
        # A verify that was killed may have left files half changed, or the user changed them.
        aside = logs / f"set-aside-{len(state.resumes)}"
        if work.undo_edits(aside):
            record(ev.Prepared((f"Edits since the checkpoint were moved to {aside}.",)))

    settings = workspace.settings
    log = logs / _log_name(len(state.iterations[-1].checks))
    plain = state.baseline is not None and state.baseline.plain
    with _tidied_workdir(workspace) as workdir:
        command = settings.verify or ""
        check = run_verify(workdir, command, log, settings.verify_timeout, plain=plain)

    may_differ = work.reclaimed or state.resumes
    if may_differ and work.exists and work.git("write-tree") != state.head.tree:
        # A file that verify once left behind has turned out to be this worker's work.
        record(checkpoint_again(state, workspace))
    return ev.Verified(check)


def prove_work(state: State, workspace: Workspace) -> ev.Proved:
    """Prove the last checkpoint."""
    log = _baseline_log(workspace)
    known = None
    if state.baseline and log.exists():
        known = (state.baseline, log)
    proof = prove_commit(
        workspace,
        state.settings,
        state.base.commit,
        state.head.commit,
        logs=workspace.run.logs(state.number) / "proof",
        flaky=state.flaky,
        known=known,
    )
    return ev.Proved(proof)


def prove_commit(
    workspace: Workspace,
    settings: Settings,
    base: str,
    commit: str,
    *,
    logs: Path,
    flaky: bool = False,
    known: tuple[VerifyResult, Path] | None = None,
) -> Proof:
    """Prove that `commit` passes the checks as they were at `base`.

    `known` is the baseline on `base` and its log, where it has been run already.
    """
    case = Case(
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
        flaky=flaky,
        timeout=settings.verify_timeout,
        logs=logs,
        memo=workspace.run.folder / "memo",
        baseline=known,
    )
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


def _baseline_log(workspace: Workspace) -> Path:
    return workspace.run.logs(0) / "verify.log"
