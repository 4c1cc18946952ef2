"""Accept the landed tasks of a plan to a new branch, a commit each."""

from tilldone.engine.handover import Handover
from tilldone.engine.plans import pieces_of, taken_over
from tilldone.errors import Refused
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.system.files import remove


def accept_to_branch(run: Run, branch: str) -> PlanState:
    with taken_over(run) as runner:
        plan = runner.plan
        if plan.accepted:
            return plan
        if plan.discarded or not plan.landed:
            why = "was discarded" if plan.discarded else "has landed no task"
            raise Refused(f"{run.id} {why}, so there is nothing to accept.")
        commit = Handover(
            repo=runner.workspace.repo,
            run_id=run.id,
            pieces=pieces_of(plan),
            scratch=run.checkouts / "snapshot",
            kept_out=runner.workspace.borrowed,
            objections=lambda _, commit: runner.queue.objections(commit),
            announce=lambda commit: runner.record(ev.Accepting(commit)),
        ).to_branch(branch, plan.base.commit, plan.accepting.commit if plan.accepting else None)
        if not plan.stop:
            runner.record(ev.Stopped("interrupted"))
        runner.record(ev.Accepted(commit, plan.completed, branch))
        remove(run.checkouts if plan.completed else run.checkouts / "spare")
        return plan
