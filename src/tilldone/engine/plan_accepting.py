"""The user's last word on a plan's run: accept the tasks that landed, or discard them."""

import contextlib
from pathlib import Path

from tilldone.engine.handover.delivery import Handover, Piece
from tilldone.engine.plan.runner import PlanRunner
from tilldone.engine.plans import taken_over
from tilldone.errors import BadInput, Refused
from tilldone.formats.guardrails import GUARDRAILS, append_signs
from tilldone.journal.follow import load
from tilldone.journal.store import Run, Store
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.system.files import remove
from tilldone.views.commit_message import commit_message


def accept(run: Run, *, no_commit: bool = False, branch: str | None = None) -> PlanState:
    """Take the tasks that landed, a commit each. The others keep their worktrees and branches."""
    with taken_over(run) as runner, Store(runner.workspace.repo).checkout_lock():
        plan, repo = runner.plan, runner.workspace.repo
        if plan.accepted:
            return plan
        _require_acceptable(plan, Store(repo))
        handover = _handover(runner)
        commit = plan.accepting.commit if plan.accepting else None
        if branch is not None:
            commit = handover.to_branch(branch, plan.base.commit, commit)
        elif not (commit and repo.is_ancestor(commit, "HEAD")):  # else only the record is missing
            if no_commit:
                handover.apply_to_files()
            commit = None if no_commit else handover.commit()
        if commit:
            _mark_commits(runner, handover, commit)
        if branch is None:
            _keep_signs(plan)
        if not plan.stop:
            runner.record(ev.Stopped("interrupted"))
        empty = handover.was_empty(commit, plan.accepting)
        runner.record(ev.Accepted(commit, plan.completed, branch, empty))
        remove(run.checkouts if plan.completed else run.checkouts / "spare")
        return plan


def discard(run: Run) -> PlanState:
    with taken_over(run) as runner:
        plan, repo = runner.plan, runner.workspace.repo
        branches = {state.place.branch: state.base for state in plan.states.values()}
        branches[plan.place.branch] = plan.base
        for branch, base in branches.items():
            repo.require_own_branch(branch, base.commit)
        if not plan.stop:
            runner.record(ev.Stopped("interrupted"))
        if not (plan.discarded or plan.accepted):
            runner.record(ev.Discarded())
        refs = [f"refs/heads/{branch}" for branch in branches]
        refs += [f"refs/tilldone/{state.id}" for state in plan.states.values()]
        if key := plan.start.fleet.get("key"):
            refs += repo.git("for-each-ref", "--format=%(refname)", f"refs/tilldone/{key}/").split()
        repo.git("update-ref", "--stdin", stdin="".join(f"delete {r}\n" for r in refs).encode())
        remove(run.checkouts)
        return plan


def _require_acceptable(plan: PlanState, store: Store) -> None:
    if plan.discarded or not plan.landed:
        why = "was discarded" if plan.discarded else "has landed no task"
        raise Refused(f"{plan.id} {why}, so there is nothing to accept.")
    for earlier in (load(store.find(name)) for name in plan.start.builds_on):
        if not (earlier.accepted or earlier.discarded):
            raise Refused(
                f"{plan.id} builds on {earlier.id}. Take them in order: "
                f"tilldone accept {earlier.id} && tilldone accept {plan.id}"
            )


def _handover(runner: PlanRunner) -> Handover:
    plan = runner.plan
    return Handover(
        repo=runner.workspace.repo,
        run_id=plan.id,
        pieces=[
            Piece(before, each.version.tree, commit_message(plan.states[each.task]))
            for before, each in plan.landed_on
        ],
        scratch=runner.run.checkouts / "snapshot",
        kept_out=runner.workspace.borrowed,
        objections=lambda _, commit: runner.queue.objections(commit),
        announce=lambda commit: runner.record(ev.Accepting(commit)),
    )


def _mark_commits(runner: PlanRunner, handover: Handover, commit: str) -> None:
    """The marks name commits of the run's own branch, which may now be removed."""
    pieces = handover.pieces
    made = handover.repo.git.split("log", "-z", f"-{len(pieces)}", "--format=%H %B", commit)
    by_message = {text.strip(): name for name, text in (x.split(" ", 1) for x in made)}
    tasks = zip(runner.plan.landings, pieces, strict=True)
    runner.marks.done({m.task: by_message.get(p.message, commit) for m, p in tasks})


def _keep_signs(plan: PlanState) -> None:
    with contextlib.suppress(BadInput):
        signs = (sign for each in plan.landings for sign in plan.states[each.task].signs)
        append_signs(Path(plan.place.root, GUARDRAILS), signs)
