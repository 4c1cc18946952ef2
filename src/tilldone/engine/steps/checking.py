"""The steps that run the user's own checks: the baseline, verify and the proof."""

from pathlib import Path

from msgspec.structs import replace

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

FLAKY_PASSES = 3


def baseline(state: State, workspace: Workspace) -> ev.Baselined:
    command, source = state.settings.verify or "", workspace.repo.root
    log = _baseline_log(workspace)
    if state.touched or state.head != state.base:
        workdir = workspace.clean_workdir(state.base.tree, state.base.commit)
        check = run_verify(workdir, command, log, state.settings.verify_timeout)
    else:
        workdir, check = workspace.worker_workdir(), _verify_work(workspace, log)
    if problem := toolchain.why_verify_cannot_run(command, check, workdir, source):
        raise BadInput(problem)
    warnings = toolchain.hints(check, workdir, source)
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
        workdir, log = (
            trial.clean_workdir(base.tree, base.commit),
            trial.run.logs(0) / "verify-trial.log",
        )
        if command := settings.verify:
            check = run_verify(workdir, command, log, settings.verify_timeout)
            if problem := toolchain.why_verify_cannot_run(command, check, workdir, trial.repo.root):
                raise BadInput(problem)


def verify(state: State, workspace: Workspace) -> ev.Verified:
    name = "verify-again.log" if state.iterations[-1].checks else "verify.log"
    return ev.Verified(_verify_work(workspace, workspace.run.logs(state.number) / name))


def prove_work(state: State, workspace: Workspace) -> ev.Proved:
    log = _baseline_log(workspace)
    proof = prove_commit(
        workspace,
        state.settings,
        state.base.commit,
        state.head.commit,
        logs=workspace.run.logs(state.number) / "proof",
        flaky=state.flaky,
        known=(state.baseline, log) if state.baseline and log.exists() else None,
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
    """`known` is the baseline on `base` and its log, where it has been run already."""
    case = Case(
        git=workspace.repo.git,
        base=base,
        commit=commit,
        subdir=workspace.place.subdir,
        verify=settings.verify or "true",
        holdout=settings.holdout,
        protect=settings.protect,
        allow=settings.allow,
        passes=FLAKY_PASSES if flaky else 1,
        timeout=settings.verify_timeout,
        logs=logs,
        memo=workspace.run.folder / "memo",
        baseline=known,
    )
    proof = prove(case, workspace)
    if settings.verify or not proof.holds:
        return proof
    return replace(Proof(notes=("There is no verify command.",)), holdout=proof.holdout)


def _verify_work(workspace: Workspace, log: Path) -> VerifyResult:
    settings, began = workspace.settings, workspace.work.leftovers.now()
    check = run_verify(
        workspace.worker_workdir(), settings.verify or "", log, settings.verify_timeout
    )
    workspace.work.tidy(began)
    return check


def _baseline_log(workspace: Workspace) -> Path:
    return workspace.run.logs(0) / "verify.log"
