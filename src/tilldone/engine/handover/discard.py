"""Discard a run. This is the one way to do so, for every kind of run and every caller."""

from tilldone.engine.lifecycle.opening import open_run
from tilldone.engine.lifecycle.settling import settle_killed_accept
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.system.files import remove


def discard(run: Run) -> AnyState:
    """Remove a run's worktrees and branches. Its journal stays, and so do the user's files."""
    with open_run(run) as opened:
        state = opened.state
        repo = opened.workspace.repo
        branches = opened.branches()
        for branch, base in branches.items():
            repo.require_own_branch(branch, base.commit)
        settle_killed_accept(opened)
        if not state.stop:
            opened.record(ev.Stopped("interrupted"))
        if not state.discarded:
            opened.record(ev.Discarded())
        run.chat.unlink(missing_ok=True)
        refs = [f"refs/heads/{branch}" for branch in branches] + opened.other_refs()
        deletions = "".join(f"delete {ref}\n" for ref in refs)
        repo.git("update-ref", "--stdin", stdin=deletions.encode())
        remove(run.checkouts)
        return state
