"""Turn the review of a run's pull request into a request for one more change."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tilldone.engine.handover import pull_branch, pull_request
from tilldone.engine.handover.accept import accept
from tilldone.engine.handover.commits import Commits
from tilldone.engine.handover.destination import ToBranch
from tilldone.engine.handover.review_text import request_from
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import open_run, tasks_named
from tilldone.engine.lifecycle.revising import request_change
from tilldone.errors import BadInput, Refused
from tilldone.journal.follow import AnyState, load
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules import revising, taking
from tilldone.rules.plan_state import PlanState
from tilldone.rules.text import listed
from tilldone.system.github import Gh
from tilldone.system.pull_facts import PullFacts
from tilldone.system.repository import Repository

_REMARK = "Others have added commits to the pull request. Your files have them now; keep them."


class Requested(NamedTuple):
    options: dict[str, object]  # for the resume that carries the request out
    notes: Sequence[str]  # for the user


def pull_request_of(run: Run, task: str | None) -> ev.Published:
    """Choose the pull request that holds the named task, or else the run's only one."""
    with open_run(run.whole) as opened:
        return _choose(opened.state, tasks_named(opened, run, [task] if task else []))


def request_review(
    run: Run, published: ev.Published, task: str | None, options: Mapping[str, object]
) -> Requested:
    """Record the review as a request, unless the change for an earlier one is still unfinished."""
    state = load(run.whole)
    repo = Repository.around(Path(state.place.root))
    pull_request.require_open(repo, published)
    if _is_asked(state, published):
        return Requested(dict(options), ["The change for the last review goes on."])
    text, notes = request_from(PullFacts(Gh(repo.root), published.url))
    if not text:
        raise Refused("\n".join([*notes, "So there is nothing to change."]))
    theirs = pull_branch.fetch_tip(repo, published)
    options = request_change(run, text, options, task=task, branch=published.branch)
    if repo.tree_of(theirs) != repo.tree_of(published.commit):
        with open_run(run.whole) as opened:
            notes.append(_catch_up(opened, published, theirs))
    return Requested(options, notes)


def with_a_change(state: AnyState) -> list[ev.Published]:
    """List the pull requests for which a change is finished, but not pushed."""
    found = []
    for published in state.published.values():
        is_accepted = pull_branch.accepted_commit(state, published.branch) != published.commit
        if is_accepted or _is_to_accept(state, published):
            found.append(published)
    return found


def _is_asked(state: AnyState, published: ev.Published) -> bool:
    """Tell whether a change was asked for on this pull request, and is not on its branch yet."""
    if isinstance(state, PlanState):
        return bool(taking.changes_for(state, published.branch))
    return revising.unsent_branch(state) == published.branch


def _is_to_accept(state: AnyState, published: ev.Published) -> bool:
    """Tell whether a change for this pull request is finished, and is not on its branch yet."""
    if isinstance(state, PlanState):
        return bool(_landed_changes(state, published))
    return state.completed and _is_asked(state, published)


def accept_change(run: Run, published: ev.Published, commits: Commits | None) -> Sequence[str]:
    """Commit a finished change to the user's copy of the branch. Return notes for the user."""
    state = load(run.whole)
    if not _is_to_accept(state, published):
        return []
    tasks = _landed_changes(state, published) if isinstance(state, PlanState) else []
    return accept(run.whole, ToBranch(published.branch), commits=commits, tasks=tasks).notes


def _landed_changes(plan: PlanState, published: ev.Published) -> list[str]:
    changes = taking.changes_for(plan, published.branch)
    return [task for task in changes if taking.has_landed(plan, task)]


def _choose(state: AnyState, tasks: Sequence[str]) -> ev.Published:
    if not state.published:
        raise Refused(
            f"{state.id} has no pull request. `tilldone accept {state.id} --pr` opens one."
        )
    if not isinstance(state, PlanState):
        return list(state.published.values())[-1]
    return _choose_in_plan(state, tasks)


def _choose_in_plan(state: PlanState, tasks: Sequence[str]) -> ev.Published:
    by_task = {}
    for task, accepted in state.taken.items():
        published = pull_request.published_on(state, accepted.branch)
        if published and (task in tasks or not tasks):
            by_task[task] = published
    if not by_task:
        raise Refused(f"Task {listed(list(tasks))} is in no pull request of {state.id}.")
    if len(set(by_task.values())) > 1:
        choices = listed([task for task in by_task if task not in state.changes], 20)
        raise BadInput(f"{state.id} has several pull requests. Choose with --task: {choices}.")
    return next(iter(by_task.values()))


def _catch_up(opened: OpenRun, published: ev.Published, theirs: str) -> str:
    """Put what others have pushed into the worker's files, if that can be done. Return a note.

    Their files join the run's base too, so that their edits to tests do not count as the work's.
    A plan's worker starts from all of the plan's work, of which the branch may be only a part.
    """
    state = opened.state
    repo = opened.workspace.repo
    unseen = "Others have pushed to it. The worker does not see that; the change goes on top of it."
    if isinstance(state, PlanState) or state.settings.in_place:
        return unseen
    tree, conflicts = repo.merge(
        repo.tree_of(published.commit), state.head.tree, repo.tree_of(theirs)
    )
    if conflicts or not _move_local_branch(opened, published, theirs):
        return unseen
    work = {change.path for change in repo.changes(state.base.tree, state.head.tree)}
    changes = [each for each in repo.changes(state.head.tree, tree) if each.path not in work]
    base_tree = repo.with_entries(state.base.tree, [(each.path, each.new) for each in changes])
    message = f"{state.id}: what others pushed"
    base = ev.Version(repo.commit(base_tree, [state.base.commit], message), base_tree)
    head = ev.Version(repo.commit(tree, [state.head.commit, base.commit], message), tree)
    opened.workspace.point_branch_at(head.commit)
    opened.record(ev.Moved(head, _REMARK, base, delivered=True))
    return "Others have pushed to it, and the worker starts from that."


def _move_local_branch(opened: OpenRun, published: ev.Published, theirs: str) -> bool:
    """Bring the user's copy of the branch to `theirs`, unless they are on it or added to it."""
    repo = opened.workspace.repo
    local = repo.resolve(f"refs/heads/{published.branch}")
    if local == theirs:
        return True
    if local and local != published.commit and not repo.is_ancestor(local, theirs):
        return False
    return repo.git.maybe("branch", "--force", published.branch, theirs) is not None
