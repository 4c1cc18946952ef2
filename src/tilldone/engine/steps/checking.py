"""The steps that run the user's own checks: the baseline, verify and the proof."""

from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.steps.calling import Record
from tilldone.engine.steps.checkpointing import checkpoint_again
from tilldone.engine.workspace import Workspace
from tilldone.errors import BadInput
from tilldone.project import toolchain
from tilldone.proof.case import Case
from tilldone.proof.prove import prove
from tilldone.proof.verify import run_verify
from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.system.workdir import Workdir

FLAKY_PASSES = 3  # that the proof asks for, once verify has disagreed with itself


def baseline(state: State, workspace: Workspace) -> ev.Baselined:
    """Run verify on the files as they were before any work. Refuse a command that cannot run."""
    command = state.settings.verify or ""
    log = _baseline_log(workspace)
    if state.touched or state.head != state.base:  # the worker's checkout no longer holds the base
        workdir = workspace.clean_workdir(state.base.tree, state.base.commit)
        check = run_verify(workdir, command, log, state.settings.verify_timeout)
    else:
        workdir = workspace.worker_workdir()
        check = _verify_work(workspace, log)
    _require_that_it_ran(command, check, workdir, workspace)
    warnings = toolchain.hints(check, workdir, workspace.repo.root)
    if check.timed_out:
        warnings.append("Verify ran out of time. If it is just slow, raise --verify-timeout.")
    return ev.Baselined(check, tuple(warnings))


def require_runnable(workspace: Workspace, settings: Settings, base: ev.Version) -> None:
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
            _require_that_it_ran(settings.verify, check, workdir, trial)


def verify(state: State, workspace: Workspace, record: Record) -> ev.Verified:
    """Run verify in the worker's checkout, and see to it that the checkpoint is what it ran on."""
    work = workspace.work
    logs = workspace.run.logs(state.number)
    if state.resumes:
        # A verify that was killed may have left files half changed, or the user changed them.
        aside = logs / f"set-aside-{len(state.resumes)}"
        if work.undo_edits(aside):
            record(ev.Prepared((f"Edits since the checkpoint were moved to {aside}.",)))

    log = logs / "verify.log"
    if state.iterations[-1].checks:
        log = logs / "verify-again.log"
    check = _verify_work(workspace, log)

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
    passes = 1
    if flaky:
        passes = FLAKY_PASSES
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
        passes=passes,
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
    command: str, check: VerifyResult, workdir: Workdir, workspace: Workspace
) -> None:
    problem = toolchain.why_verify_cannot_run(command, check, workdir, workspace.repo.root)
    if problem:
        raise BadInput(problem)


def _verify_work(workspace: Workspace, log: Path) -> VerifyResult:
    """Run verify in the worker's checkout, and keep what it leaves behind out of the work."""
    settings = workspace.settings
    began = workspace.work.leftovers.now()
    workdir = workspace.worker_workdir()
    check = run_verify(workdir, settings.verify or "", log, settings.verify_timeout)
    workspace.work.tidy(began)
    return check


def _baseline_log(workspace: Workspace) -> Path:
    return workspace.run.logs(0) / "verify.log"
