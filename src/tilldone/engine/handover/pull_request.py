"""Push a branch of accepted work, and open a pull request for it through `gh`."""

import contextlib
import re
from dataclasses import replace
from typing import NamedTuple

from msgspec import Struct

from tilldone.engine.git_hooks import hooks_folder
from tilldone.errors import BrokenEnvironment
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules.plan_state import PlanState
from tilldone.rules.task import Task
from tilldone.rules.text import one_line
from tilldone.system import github
from tilldone.system.github import Gh, GhFailed
from tilldone.system.repository import Repository
from tilldone.system.secrets import mask
from tilldone.views.commit_message import closing_line, subject
from tilldone.views.run_view import view_of


class _Route(NamedTuple):
    """Where a pull request comes from and goes to."""

    head: str  # the branch, which in a fork is OWNER:BRANCH
    base_remote: str | None  # the user's remote for the repository that gets the request


class _Repository(Struct, frozen=True, rename="camel"):
    name_with_owner: str


class _PullRequest(Struct, frozen=True):
    url: str
    state: str


def branch_for(state: AnyState) -> str:
    """Name a branch after the run and the first words of its title."""
    words = re.findall(r"[a-z0-9]+", mask(view_of(state).title).lower())
    slug = "-".join(words[:6])[:50] or "work"
    return f"{state.place.branch}-{slug}"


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


def open_for(repo: Repository, run: Run, state: AnyState, branch: str, remote: str) -> str:
    """Push the branch and open its pull request. Return the address."""
    try:
        _push(repo, branch, remote)
        return _create(repo, run, state, branch, _route(repo, branch, remote))
    except BrokenEnvironment as trouble:
        again = f"The work is on {branch}. Try again with `tilldone accept {run.id} --pr`."
        raise BrokenEnvironment(f"{trouble}\n{again}") from None


def _push(repo: Repository, branch: str, remote: str) -> None:
    """Push as the user would, with their hooks: LFS and secret scanners depend on those."""
    git = replace(repo.git, may_ask=True).using(f"core.hooksPath={hooks_folder(repo)}")
    pushed = git.attempt("push", "--set-upstream", remote, f"refs/heads/{branch}")
    if pushed.returncode:
        said = pushed.stderr.decode(errors="replace").strip()[-1000:]
        raise BrokenEnvironment(f"The push to {remote} failed: {said}")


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


def _create(repo: Repository, run: Run, state: AnyState, branch: str, route: _Route) -> str:
    """Open the pull request, or find the one that an earlier try opened. Return its address."""
    body = run.folder / "logs" / "pull-request.md"
    body.parent.mkdir(exist_ok=True)
    body.write_text(_body(state), encoding="utf-8")
    options = ["--head", route.head, "--title", _title(state), "--body-file", str(body)]
    current = repo.git("branch", "--show-current")
    is_known = route.base_remote and repo.resolve(f"refs/remotes/{route.base_remote}/{current}")
    if current != branch and is_known:
        options += ["--base", current]
    if not state.completed:
        options.append("--draft")
    gh = Gh(repo.root)
    try:
        return gh("pr", "create", *options).strip().rpartition("\n")[2]
    except GhFailed:
        with contextlib.suppress(GhFailed):
            found = gh.read(_PullRequest, "pr", "view", route.head, "--json", "url,state")
            if found.state == "OPEN":
                return found.url
        raise


def _title(state: AnyState) -> str:
    if isinstance(state, PlanState):
        return one_line(mask(view_of(state).title), 72)
    return subject(state.task)


def _body(state: AnyState) -> str:
    """Close the issues that are done, and then give the evidence."""
    closing = "".join(f"{closing_line(task)}\n" for task in _done_tasks(state) if task.issue)
    return f"{closing}\n{view_of(state).markdown()}".lstrip()


def _done_tasks(state: AnyState) -> list[Task]:
    if isinstance(state, PlanState):
        return [state.tasks[landing.task] for landing in state.landings]
    if state.completed:
        return [state.task]
    return []
