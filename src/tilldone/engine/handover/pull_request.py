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
from tilldone.views import either, evidence

GH_SECONDS = 120


def branch_for(state: AnyState) -> str:
    words = re.findall(r"[a-z0-9]+", mask(either.title(state)).lower())
    return f"{state.place.branch}-{'-'.join(words[:6])[:50] or 'work'}"


def remote_for(repo: Repository) -> str:
    """Asked before anything is accepted, so that what is missing changes nothing."""
    if not shutil.which("gh"):
        raise BrokenEnvironment("--pr needs GitHub's `gh`. Install it, or use --branch NAME.")
    remotes, current = repo.git("remote").split(), repo.git("branch", "--show-current")
    keys = (f"branch.{current}.pushRemote", "remote.pushDefault", f"branch.{current}.remote")
    for name in (*(repo.git.maybe("config", key) for key in keys), "origin", *remotes):
        if name in remotes:
            return name
    raise BrokenEnvironment("--pr needs a remote. Add one: git remote add origin URL")


def open_for(repo: Repository, run: Run, state: AnyState, branch: str, remote: str) -> str:
    """Returns what `gh` said last: the address."""
    again = f"The work is on {branch}. Try again with `tilldone accept {run.id} --pr`."
    # This push is the user's, so their hooks run: LFS and secret scanners depend on it.
    configured = repo.git.split("config", "-z", "--type=path", "--get-all", "core.hooksPath")[:-1]
    hooks = configured[-1] if configured else repo.common_dir / "hooks"
    git = replace(repo.git, may_ask=True).using(f"core.hooksPath={hooks}")
    if (pushed := git.attempt("push", "--set-upstream", remote, f"refs/heads/{branch}")).returncode:
        said = pushed.stderr.decode(errors="replace").strip()[-1000:]
        raise BrokenEnvironment(f"The push to {remote} failed: {said}\n{again}")
    folder = run.folder / "logs"
    body, output, errors = (folder / f"pull-request.{kind}" for kind in ("md", "log", "err"))
    folder.mkdir(exist_ok=True)
    body.write_text(evidence.markdown(state), encoding="utf-8")
    title = one_line(mask(either.title(state)), 72)
    argv = ["gh", "pr", "create", "--head", branch, "--title", title, "--body-file", str(body)]
    current = repo.git("branch", "--show-current")
    if current != branch and repo.resolve(f"refs/remotes/{remote}/{current}"):
        argv += ["--base", current]
    argv += [] if state.completed else ["--draft"]
    with run.lock(), Guardian(run.folder) as guardian:
        env = plain_environment()
        ended = guardian.run(
            argv, cwd=repo.root, env=env, stdout=output, stderr=errors, timeout=GH_SECONDS
        )
    if ended.code or ended.timed_out:
        said = read_tail(errors, 1000).strip() or "no answer"
        raise BrokenEnvironment(f"`gh pr create` failed: {said}\n{again}")
    return read_tail(output, 1000).strip().rpartition("\n")[2]
