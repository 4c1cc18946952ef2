"""Fetch and push the branch of a pull request. Nothing here pushes by force."""

import uuid
from dataclasses import replace

from tilldone.engine.git_hooks import hooks_folder
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.errors import BrokenEnvironment, Refused
from tilldone.journal.follow import AnyState
from tilldone.rules import events as ev
from tilldone.rules.text import listed
from tilldone.system.repository import Repository


def accepted_commit(state: AnyState, branch: str) -> str:
    """Return the newest commit that an accept gave to this branch."""
    for accepted in reversed(state.acceptances):
        if accepted.branch == branch and accepted.commit:
            return accepted.commit
    raise Refused(f"{state.id} has no work left for the branch {branch}, so nothing was pushed.")


def push(repo: Repository, *arguments: str) -> None:
    """Push as the user would, with their hooks: LFS and secret scanners depend on those."""
    git = replace(repo.git, may_ask=True).using(f"core.hooksPath={hooks_folder(repo)}")
    pushed = git.attempt("push", *arguments)
    if pushed.returncode:
        said = pushed.stderr.decode(errors="replace").strip()[-1000:]
        raise BrokenEnvironment(f"The push failed: {said}")


def fetch_tip(repo: Repository, published: ev.Published) -> str:
    """Fetch the branch from where it was pushed to, and return its tip. No other ref moves."""
    url = repo.git("remote", "get-url", "--push", published.remote)
    ref = f"refs/tilldone/fetched-{uuid.uuid4().hex}"
    options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
    git = replace(repo.git, may_ask=True)
    git("fetch", *options, "--", url, f"refs/heads/{published.branch}:{ref}")
    tip = repo.git("rev-parse", ref)
    repo.git("update-ref", "-d", ref)
    return tip


def add_to(opened: OpenRun, published: ev.Published, commit: str) -> bool:
    """Push what `commit` has beyond the published one, on top of whatever others have pushed.

    Return False if the pull request has all of that already.
    """
    repo = opened.workspace.repo
    theirs = fetch_tip(repo, published)
    if repo.is_ancestor(commit, theirs):
        return False
    start = _start_of_change(repo, published, theirs, commit)
    if start != theirs:
        commit = _made_again(opened, published, start, commit, theirs)
    if commit == theirs:
        return False
    push(repo, published.remote, f"{commit}:refs/heads/{published.branch}")
    return True


def _start_of_change(repo: Repository, published: ev.Published, theirs: str, ours: str) -> str:
    """Return the commit after which ours are new to the pull request.

    That is the one that we pushed last, unless our copy has got later ones of theirs since. It is
    never an older one, or commits that someone has taken off the branch would return to it.
    """
    shared = repo.git.maybe("merge-base", theirs, ours)
    if shared and not repo.is_ancestor(shared, published.commit):
        return shared
    return published.commit


def _made_again(
    opened: OpenRun, published: ev.Published, start: str, ours: str, theirs: str
) -> str:
    """Make the change again on their commit, and prove that tree. Return the new commit.

    A merge would bring back the old commits of a branch that someone has rebased.
    """
    repo = opened.workspace.repo
    tree, conflicts = repo.merge(repo.tree_of(start), repo.tree_of(theirs), repo.tree_of(ours))
    if conflicts:
        raise _not_pushed(published, f"the change conflicts with them in {listed(conflicts)}.")
    if tree == repo.tree_of(theirs):  # as after a kill that came just after the push
        return theirs
    trees: dict[str, str] = {}
    for accepted in opened.state.acceptances:
        if accepted.branch == published.branch:
            trees |= dict.fromkeys(accepted.tasks, tree)
    objections = opened.objections(theirs, repo.commit(tree, [theirs], "Before pushing"), trees)
    if objections:
        raise _not_pushed(published, f"with them the work fails. {objections[0]}")
    messages = repo.git("log", "--reverse", "--format=%B", f"{start}..{ours}")
    return repo.commit_as_user(tree, theirs, messages)


def _not_pushed(published: ev.Published, cause: str) -> Refused:
    return Refused(
        f"Others have pushed commits to {published.url}, and {cause}\n"
        f"Nothing was pushed. The change is on your branch {published.branch}: "
        "switch to it, merge their commits with `git pull --no-rebase`, and push it yourself."
    )
