"""Push a branch of accepted work, and open a pull request for it through `gh`."""

import contextlib
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from tilldone.engine.handover import pull_branch
from tilldone.engine.lifecycle.open_run import OpenRun
from tilldone.engine.lifecycle.opening import open_run
from tilldone.errors import BrokenEnvironment, Refused
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules import events as ev
from tilldone.rules import taking
from tilldone.rules.plan_state import PlanState
from tilldone.system import github
from tilldone.system.github import Gh, GhFailed
from tilldone.system.pull_facts import PullFacts
from tilldone.system.repository import Repository
from tilldone.system.secrets import mask
from tilldone.views.pull_text import pull_text, stacked_on
from tilldone.views.run_view import view_of


class Publication(NamedTuple):
    url: str
    outcome: Literal["opened", "updated", "unchanged"]


class _Route(NamedTuple):
    """Where a pull request comes from and goes to."""

    head: str  # the branch, which in a fork is OWNER:BRANCH
    base_remote: str | None  # the user's remote for the repository that gets the request


class _Repository(Struct, frozen=True, rename="camel"):
    name_with_owner: str


class _PullRequest(Struct, frozen=True):
    url: str
    state: str


def branch_for(state: AnyState, tasks: Sequence[str] = ()) -> str:
    """Name a branch after the run and the first words of its title. Each accept gets its own.

    An accept that was killed keeps its branch, for the next accept of any of the same work.
    """
    used = {accepted.branch for accepted in state.acceptances}
    killed = state.accepting
    if killed and killed.branch:
        if _takes_any_of(state, tasks, killed):
            return killed.branch
        used.add(killed.branch)
    stem = f"{state.place.branch}-{slug(view_of(state).title)}"
    number = len(state.acceptances) + 1
    name = stem if number == 1 else f"{stem}-{number}"
    while name in used:
        number += 1
        name = f"{stem}-{number}"
    return name


def _takes_any_of(state: AnyState, tasks: Sequence[str], killed: ev.Accepting) -> bool:
    if not (isinstance(state, PlanState) and tasks and killed.tasks):
        return True
    return any(task in killed.tasks for task in taking.chosen(state, tasks))


def slug(title: str) -> str:
    words = re.findall(r"[a-z0-9]+", mask(title).lower())
    return "-".join(words[:6])[:50] or "work"


def remote_for(repo: Repository) -> str:
    """Choose the remote that git would push to.

    Call it before anything is accepted, so that a missing remote or `gh` changes nothing.
    """
    if not github.is_installed():
        raise BrokenEnvironment("--pr needs GitHub's `gh`. Install it, or use --branch NAME.")
    remotes = repo.git("remote").split()
    current = repo.git("branch", "--show-current")
    keys = (f"branch.{current}.pushRemote", "remote.pushDefault", f"branch.{current}.remote")
    configured = [repo.git.maybe("config", key) for key in keys]
    for name in (*configured, "origin", *remotes):
        if name in remotes:
            return name
    raise BrokenEnvironment("--pr needs a remote. Add one: git remote add origin URL")


def published_on(state: AnyState, branch: str | None) -> ev.Published | None:
    """Return the run's pull request for a branch, if it has opened one."""
    for published in state.published.values():
        if published.branch == branch:
            return published
    return None


def publish(run: Run, branch: str, remote: str, task: str | None = None) -> Publication:
    """Bring what was accepted to a branch to its pull request, which is opened if there is none.

    Done again after a failure or a kill, it opens no second request and pushes nothing twice.
    In a plan, `task` is the one that a new request is about.
    """
    with open_run(run.whole) as opened:
        commit = pull_branch.accepted_commit(opened.state, branch)
        published = published_on(opened.state, branch)
        if published is None:
            url = _open(opened, branch, remote, task)
            opened.record(ev.Published(url=url, remote=remote, branch=branch, commit=commit))
            return Publication(url, "opened")
        if published.commit == commit:
            return Publication(published.url, "unchanged")
        require_open(opened.workspace.repo, published)
        pushed = pull_branch.add_to(opened, published, commit)
        opened.record(replace(published, commit=commit))
        # A commit of ours that is there already was pushed by a try that was then killed.
        if pushed or _is_made_by_accept(opened.state, commit):
            return Publication(published.url, "updated")
        return Publication(published.url, "unchanged")


def _is_made_by_accept(state: AnyState, commit: str) -> bool:
    """Tell our own commit from that of others, which an accept names if it has nothing to add."""
    return any(each.commit == commit and not each.empty for each in state.acceptances)


def state_of(repo: Repository, published: ev.Published) -> str:
    """Ask GitHub whether a pull request is "open", "closed" or "merged"."""
    return PullFacts(Gh(repo.root), published.url).state()


def require_open(repo: Repository, published: ev.Published) -> None:
    state = state_of(repo, published)
    if state != "open":
        raise Refused(
            f"{published.url} is {state}, so nothing is added to it. "
            f"The run's work is on your branch {published.branch}."
        )


def _open(opened: OpenRun, branch: str, remote: str, task: str | None) -> str:
    """Push the branch and open its pull request. Return the address."""
    repo = opened.workspace.repo
    pull_branch.push(repo, "--set-upstream", remote, f"refs/heads/{branch}")
    route = _route(repo, branch, remote)
    below = _request_below(repo, opened.state, branch)
    title, body, is_draft = pull_text(opened.state, branch, task)
    if below:
        body = f"{stacked_on(below.url, is_from_a_fork=route.head != branch)}\n\n{body}"
    file = opened.run.folder / "logs" / "pull-request.md"
    file.parent.mkdir(exist_ok=True)
    file.write_text(body, encoding="utf-8")
    options = ["--title", title, "--body-file", str(file)]
    base = _base(repo, branch, route, below)
    if base:
        options += ["--base", base]
    if is_draft:
        options.append("--draft")
    return _create(Gh(repo.root), route.head, options)


def _request_below(repo: Repository, state: AnyState, branch: str) -> ev.Published | None:
    """Find the run's open pull request on whose work a branch begins."""
    for accepted in reversed(state.acceptances):
        lower = published_on(state, accepted.branch)
        if not (lower and accepted.commit):
            continue
        is_below = repo.is_ancestor(accepted.commit, f"refs/heads/{branch}")
        if is_below and state_of(repo, lower) == "open":
            return lower
    return None


def _base(repo: Repository, branch: str, route: _Route, below: ev.Published | None) -> str | None:
    """Choose the branch that a request is to be merged into. None leaves the choice to `gh`."""
    if below and route.head == branch:  # a base cannot be in a fork
        return below.branch
    current = repo.git("branch", "--show-current")
    is_known = route.base_remote and repo.resolve(f"refs/remotes/{route.base_remote}/{current}")
    if current != branch and is_known:
        return current
    return None


def _route(repo: Repository, branch: str, remote: str) -> _Route:
    """Find out whether the branch went to a fork.

    `gh` chooses the repository that gets the request among the remotes, and prefers `upstream`.
    It looks for a branch in that repository, unless the branch's owner is named.
    """
    names = {}
    for each in repo.git("remote").split():
        names[each] = _repository_at(repo.git("remote", "get-url", each))
    pushed_to = names[remote]
    push_url = repo.git.maybe("config", f"remote.{remote}.pushurl")
    if push_url:
        pushed_to = _repository_at(push_url)
    if set(names.values()) == {pushed_to}:
        return _Route(branch, remote)
    chosen = Gh(repo.root).read(_Repository, "repo", "view", "--json", "nameWithOwner")
    base = chosen.name_with_owner.lower()
    if base == pushed_to:
        return _Route(branch, remote)
    base_remote = next((each for each, name in names.items() if name == base), None)
    return _Route(f"{pushed_to.partition('/')[0]}:{branch}", base_remote)


def _repository_at(url: str) -> str:
    """Return the OWNER/NAME that a remote's address ends in, whether it is for HTTPS or SSH."""
    steps = re.split("[/:]", url.lower().rstrip("/").removesuffix(".git"))
    return "/".join(steps[-2:])


def _create(gh: Gh, head: str, options: Sequence[str]) -> str:
    """Open the pull request, or find the one that an earlier try opened. Return its address."""
    try:
        return gh("pr", "create", "--head", head, *options).strip().rpartition("\n")[2]
    except GhFailed:
        with contextlib.suppress(GhFailed):
            found = gh.read(_PullRequest, "pr", "view", head, "--json", "url,state")
            if found.state == "OPEN":
                return found.url
        raise
