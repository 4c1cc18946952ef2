"""What a release stores, kept for every later release to open. The agents here are scripted.

For a release, raise the version in pyproject.toml and run: python -m tests.support.released
A folder that has been released is never written again.
"""

import os
import shutil
import tempfile
import tomllib
from pathlib import Path

from tests.support import record_keys, scripted, surface
from tests.support.plans import row, scripted_agent, table
from tests.support.repos import Repo
from tilldone.journal.store import Store
from tilldone.system.repository import Repository

PROJECT = Path(__file__).parents[2]
RELEASED = PROJECT / "tests/journal/released"


def places(repo):
    """What stands in a kept file for each folder of the machine that wrote it."""
    store = Store(Repository.around(repo.root))
    checkouts = store.home / "checkouts" / store.folder.name
    return {"<runs>": store.folder, "<checkouts>": checkouts, "<outside>": repo.root.parent}


def restore(kept, folder):
    repo = Repo.create(folder / "project")
    repo.git("fetch", "-q", "--update-head-ok", kept / "project.bundle", "refs/*:refs/*")
    repo.git("reset", "-q", "--hard")
    found = places(repo)
    for source, target in ((kept / "runs", found["<runs>"]), (kept / "project", repo.root)):
        _copy(source, source.rglob("*.*"), target, found.items())
    return repo


def _copy(source, paths, target, replacements):
    for path in filter(Path.is_file, paths):
        text = path.read_text()
        for old, new in replacements:
            text = text.replace(str(old), str(new))
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text)


def _make_first_runs(repo, agent):
    """One accepted with its judges, one stopped by its cap, and a plan with a failed task."""
    repo.commit({"tilldone.toml": 'verify_timeout = "5m"\nprotect = ["check.sh"]\n'})
    repo.tilldone("sign", "Read check.sh first")
    agent.cast(scripted.TRY, scripted.SOLVE).run("--fierce", "--budget", "+500k", "--accept")
    repo.commit({"answer": "0\n"})
    agent.cast(scripted.TRY).run("--max-iter", "2")
    repo.commit({"Plans.md": table(row("a1"), row("b1", depends="a1", cap=1))})
    command = scripted_agent(repo.root.parent / "calls", b1="touch other")
    repo.tilldone("run", "Plans.md", "--agent-cmd", command)


def _make_later_runs(repo, agent):
    """Since 0.2.0: a revised run, one with a metric, and a plan that is accepted in part."""
    agent.cast(scripted.SOLVE, f"echo Why. > reasons; {scripted.PROMISE}").run(goal="Answer")
    agent.tilldone("revise", "Give your reasons")

    repo.commit({"essay": "one two three four\n"})
    agent.cast("echo one two three > essay", "echo one two three four five > essay")
    flags = ("--minimize", "wc -w < essay", "--target", "1", "--max-iter", "2")
    agent.run(*flags, goal="Shorten the essay", verify="grep -q one essay")

    plan = table(row("a2"), row("b2"), row("c2", depends="b2", cap=1))
    repo.commit({"Later.md": plan})
    command = scripted_agent(repo.root.parent / "calls", c2="touch other")
    repo.tilldone("run", "Later.md", "--agent-cmd", command)
    repo.tilldone("accept", "--task", "a2")


def _write_facts(path, facts):
    path.write_text("".join(f"{fact}\n" for fact in sorted(facts)))


def main():
    version = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["version"]
    kept = RELEASED / version
    kept.mkdir(parents=True)
    _write_facts(kept / "surface.txt", surface.facts())
    with tempfile.TemporaryDirectory() as made:
        os.environ |= {"HOME": made, "TILLDONE_STATE_DIR": f"{made}/state"}
        scratch = Repo.create(Path(made, "keys", "project"))
        _write_facts(kept / "record-keys.txt", record_keys.facts(scratch))
        repo = Repo.create(Path(made, "project"))
        agent = scripted.Scripted(repo)
        _make_first_runs(repo, agent)
        _make_later_runs(repo, agent)
        found = places(repo)
        names = [(folder, name) for name, folder in found.items()]
        _copy(found["<runs>"], found["<runs>"].rglob("journal.jsonl"), kept / "runs", names)
        users = [*repo.root.glob("*.md"), *(repo.root / ".ralph").rglob("[!.]*")]
        _copy(repo.root, users, kept / "project", names)
        repo.git("bundle", "create", "-q", f"{made}/project.bundle", "--all")
        shutil.copy(f"{made}/project.bundle", kept)


if __name__ == "__main__":
    main()
