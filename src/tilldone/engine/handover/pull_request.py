"""Push a branch of accepted work, and open a pull request for it through `gh`."""

import re
import shutil
from dataclasses import replace

from tilldone.errors import BrokenEnvironment
from tilldone.journal.follow import AnyState
from tilldone.journal.store import Run
from tilldone.rules.text import one_line
from tilldone.system.files import read_tail
from tilldone.system.git import plain_environment
from tilldone.system.process import Guardian
from tilldone.system.repository import Repository
from tilldone.system.secrets import mask
from tilldone.views.run_view import view_of

GH_SECONDS = 120


def branch_for(state: AnyState) -> str:
    """Name a branch after the run and the first words of its title."""
    words = re.findall(r"[a-z0-9]+", mask(view_of(state).title).lower())
    slug = "-".join(words[:6])[:50] or "work"
    return f"{state.place.branch}-{slug}"


def remote_for(repo: Repository) -> str:
    """Choose the remote that git would push to.

    Call it before anything is accepted, so that a missing remote or `gh` changes nothing.
    """
    if not shutil.which("gh"):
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
        return _run_gh(repo, run, _create_command(repo, run, state, branch, remote))
    except BrokenEnvironment as trouble:
        again = f"The work is on {branch}. Try again with `tilldone accept {run.id} --pr`."
        raise BrokenEnvironment(f"{trouble}\n{again}") from None


def _push(repo: Repository, branch: str, remote: str) -> None:
    """Push as the user would, with their hooks: LFS and secret scanners depend on those."""
    # The last value is our own, which turns the hooks off for every other git command.
    paths = repo.git.split("config", "-z", "--type=path", "--get-all", "core.hooksPath")[:-1]
    hooks = paths[-1] if paths else repo.common_dir / "hooks"
    git = replace(repo.git, may_ask=True).using(f"core.hooksPath={hooks}")
    pushed = git.attempt("push", "--set-upstream", remote, f"refs/heads/{branch}")
    if pushed.returncode:
        said = pushed.stderr.decode(errors="replace").strip()[-1000:]
        raise BrokenEnvironment(f"The push to {remote} failed: {said}")


def _create_command(
    repo: Repository, run: Run, state: AnyState, branch: str, remote: str
) -> list[str]:
    """Write the pull request's text to a file, and return the command that opens it."""
    view = view_of(state)
    body = run.folder / "logs" / "pull-request.md"
    body.parent.mkdir(exist_ok=True)
    body.write_text(view.markdown(), encoding="utf-8")
    title = one_line(mask(view.title), 72)
    command = ["gh", "pr", "create", "--head", branch, "--title", title, "--body-file", str(body)]
    current = repo.git("branch", "--show-current")
    if current != branch and repo.resolve(f"refs/remotes/{remote}/{current}"):
        command += ["--base", current]
    if not state.completed:
        command.append("--draft")
    return command


def _run_gh(repo: Repository, run: Run, command: list[str]) -> str:
    """Run `gh`, and return the last line that it prints."""
    output = run.folder / "logs" / "pull-request.log"
    errors = output.with_suffix(".err")
    with run.lock(), Guardian(run.folder) as guardian:
        ended = guardian.run(
            command,
            cwd=repo.root,
            env=plain_environment(),
            stdout=output,
            stderr=errors,
            timeout=GH_SECONDS,
        )
    if ended.code or ended.timed_out:
        said = read_tail(errors, 1000).strip() or "no answer"
        raise BrokenEnvironment(f"`gh pr create` failed: {said}")
    return read_tail(output, 1000).strip().rpartition("\n")[2]
