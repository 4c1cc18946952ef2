"""A run in each kind of repository, with scripted agents that do all they can with git."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.repos import Repo
from tests.support.watching import be_busy, belongings, complete, scripted, status, work_of

WORK = "echo done > done.txt"
HOOKS = (
    "pre-commit", "commit-msg", "post-commit", "post-checkout", "post-merge", "post-index-change",
    "reference-transaction", "pre-auto-gc",
)  # fmt: skip


def undisturbed(repo, *args, **options):
    before = belongings(repo)
    record = complete(repo, *args, **options)
    assert belongings(repo) == before
    return record


def accept(repo, *flags, **options):
    done = repo.tilldone("accept", *flags, **options)
    assert done.returncode == 0, done.stderr


def test_the_worker_sees_what_the_user_sees(repo):
    be_busy(repo)
    repo.git("update-index", "--assume-unchanged", "README.md")
    repo.write({"README.md": "hidden\n"})
    record = undisturbed(repo, "cat README.md staged.txt edited.txt untracked > done.txt")
    seen = repo.git("show", f"{record['branch']}:done.txt")
    assert seen == "hidden\nstaged, then edited\nnew\nnew"
    assert work_of(repo, record) == {"done.txt"}


def test_a_run_from_a_subfolder_on_a_detached_head(repo):
    main = repo.commit({"pkg/a b/file": "x\n"})
    repo.git("checkout", "-q", "--detach")
    record = undisturbed(repo, f"{WORK}; echo up > ../../up.txt", cwd="pkg/a b")
    assert work_of(repo, record) == {"pkg/a b/done.txt", "up.txt"}
    accept(repo, cwd="pkg/a b")
    assert repo.git("rev-parse", "main", "HEAD^").split() == [main, main]
    assert status(repo) == []


def test_no_commit_yet_and_no_identity(tmp_path):
    repo = Repo.create(tmp_path / "new")
    repo.git("config", "--remove-section", "user")
    repo.git("config", "user.useConfigOnly", "true")
    repo.write({"mine.txt": "mine\n"})
    undisturbed(repo, f"test -f mine.txt && {WORK}")
    accept(repo)
    assert repo.git("log", "--format=%an", "--name-only").split() == ["tilldone", "done.txt"]
    assert status(repo) == ["?? mine.txt"]


@pytest.mark.parametrize("setting", [None, "--local", "--global"])
def test_no_hook_runs_and_checkpoints_are_not_signed(repo, tmp_path, setting):
    folder = tmp_path / "hooks" if setting else repo.root / ".git/hooks"
    folder.mkdir(exist_ok=True)
    for name in HOOKS:
        (folder / name).write_text(f"#!/bin/sh\necho {name} >> {tmp_path}/ran; exit 1\n")
        (folder / name).chmod(0o755)
    if setting:
        repo.git("config", setting, "core.hooksPath", str(folder))
    repo.git("config", setting or "--local", "commit.gpgsign", "true")
    repo.git("config", "gpg.program", "false")
    undisturbed(repo, f"touch a; git add a && git commit -qm a && {WORK}")
    repo.git("config", "commit.gpgsign", "false")
    accept(repo)
    assert not (tmp_path / "ran").exists()


def with_submodule(repo, tmp_path):
    library = Repo.create(tmp_path / "library")
    library.commit({"lib.txt": "library\n"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(library.root), "lib")
    repo.commit({})


def test_a_submodule_is_there_for_the_worker_and_the_proof(repo, tmp_path):
    with_submodule(repo, tmp_path)
    record = undisturbed(repo, "cp lib/lib.txt done.txt", "cmp lib/lib.txt done.txt")
    assert work_of(repo, record) == {"done.txt"}
    accept(repo)
    assert status(repo) == []


@pytest.mark.parametrize("then", ["true", "git -C lib commit -qam change"])
def test_changes_in_a_submodule_are_left_out_aloud(repo, tmp_path, then):
    with_submodule(repo, tmp_path)
    before = belongings(repo)
    done = repo.tilldone(*scripted(f"{WORK}; echo more >> lib/lib.txt; {then}"))
    assert "Changes in the submodule lib are not part of the work" in done.stdout
    assert work_of(repo, repo.record("status")) == {"done.txt"}
    assert belongings(repo) == before


def linked(repo, place):
    repo.git("worktree", "add", "-q", "-b", "side", str(place))


def shallow(repo, place):
    repo.git("clone", "-q", "--depth=1", repo.root.as_uri(), str(place))


def sparse(repo, place):
    repo.git("clone", "-q", str(repo.root), str(place))
    Repo(place).git("sparse-checkout", "set", "--sparse-index", "near")


def split_index(repo, place):
    repo.git("clone", "-q", "-c", "core.splitIndex=true", str(repo.root), str(place))


@pytest.mark.parametrize("make", [linked, shallow, sparse, split_index])
def test_other_kinds_of_checkout(repo, tmp_path, make):
    repo.commit({"near/a": "a\n", "far/b": "b\n", "far/c": "c\n"})
    make(repo, tmp_path / "other")
    other = Repo(tmp_path / "other")
    other.write({"outside/mine": "mine\n"})
    script = f"git log >/dev/null && test -f outside/mine && echo more >> far/b && {WORK}"
    assert work_of(other, undisturbed(other, script)) == {"done.txt", "far/b"}
    accept(other)
    assert other.git("show", "HEAD:far/b", "HEAD:far/c") == "b\nmore\nc"
    assert status(other) == ["?? outside/"]
    assert status(repo) == []


def test_inherited_git_variables_point_nothing_at_another_repository(repo, tmp_path):
    other = Repo.create(tmp_path / "other")
    other.commit({"theirs": "x\n"})
    inside = other.root / ".git"
    env = os.environ | {
        "GIT_DIR": str(inside),
        "GIT_WORK_TREE": str(other.root),
        "GIT_INDEX_FILE": str(inside / "index"),
        "GIT_OBJECT_DIRECTORY": str(inside / "objects"),
        "GIT_CONFIG": str(inside / "config"),
        "GIT_QUARANTINE_PATH": str(inside / "objects"),
    }
    before = belongings(other)
    undisturbed(repo, f"{WORK}; git config a.b c; git add -A; git commit -qm x", env=env)
    accept(repo, env=env)
    assert belongings(other) == before
    assert repo.read("done.txt") == "done\n"


def test_line_endings_and_filters_are_the_users(repo):
    repo.git("config", "core.autocrlf", "true")
    for direction in ("clean", "smudge"):
        repo.git("config", f"filter.rot.{direction}", "tr a-z n-za-m")
    repo.commit({".gitattributes": "*.rot filter=rot -text\n", "a.rot": "abc\n", "b.txt": "b\r\n"})
    edit = "grep -qx abc a.rot && rm a.rot && git restore a.rot && echo def >> a.rot"
    record = undisturbed(repo, f"{edit}; echo c >> b.txt; {WORK}")
    assert work_of(repo, record) == {"a.rot", "b.txt", "done.txt"}
    accept(repo)
    assert repo.git("show", "HEAD:a.rot") == "nop\nqrs"
    assert repo.read("a.rot") == "abc\ndef\n"
    assert (repo.root / "b.txt").read_bytes() == b"b\r\nc\r\n"
    assert status(repo) == []


def test_odd_names_links_and_modes(tmp_path, monkeypatch):
    monkeypatch.setenv("TILLDONE_STATE_DIR", str(tmp_path / "st ä'te"))
    repo = Repo.create(tmp_path / 'my "prö\'ject"\n\\$x')
    repo.commit({"s\nub/run.sh": "true\n", "s\nub/folder/a": "a\n", "s\nub/file": "f\n"})
    repo.git("config", "core.fileMode", "false")
    names = ["a b", "é日本", "q\"'", "new\nline", "-dash", "*", ":(top)x", "back\\slash"]
    (tmp_path / "agent.py").write_text(f"for name in {names!r}: open(name, 'w').write('x')")
    script = f"""git log >/dev/null && python {tmp_path}/agent.py; chmod +x run.sh
        rm -r folder file; ln -s /nowhere folder; mkdir file; touch file/in"""
    verify = "touch 'left [1]*' $'left\\nover'; test -x run.sh"
    record = undisturbed(repo, script, verify, cwd="s\nub")
    changed = [*names, "run.sh", "folder", "folder/a", "file", "file/in"]
    assert work_of(repo, record) == {f"s\nub/{name}" for name in changed}
    accept(repo)
    here = repo.root / "s\nub"
    assert {*os.listdir(here)} == {*names, "run.sh", "folder", "file"}
    assert os.readlink(here / "folder") == "/nowhere"
    assert os.access(here / "run.sh", os.X_OK)
    assert status(repo) == []


EDIT = f"echo more >> README.md; {WORK}"
ANTICS = {
    "commits on a branch": f"git checkout -qb feature; {EDIT}; git add -A; git commit -qm x",
    "stashes": f"echo x > edited.txt; git stash -q; git stash clear; git tag v1; {EDIT}",
    "sets config and hooks": f"""git config user.name X; git config --global user.name X
        echo 'exit 1' > .git/hooks/pre-commit; git config core.worktree /; {EDIT}""",
    "pushes": f"{EDIT}; git commit -qam x; git push -f origin HEAD:main; git push --mirror",
    "prunes": f"{EDIT}; git reflog expire --expire=now --all; git gc -q --prune=now",
    "deletes .git": f"rm -rf .git; {EDIT}; git add -A; git commit -qm x",
    "starts a new repository": f"rm -rf .git; git init -q; {EDIT}; git add -A",
    "hides edits": f"""git update-index --assume-unchanged README.md
        git update-index --skip-worktree README.md; echo done.txt >> .git/info/exclude; {EDIT}""",
    "leaves locks": f"{EDIT}; touch .git/{{index,HEAD,config,refs/heads/tilldone-work}}.lock",
    "leaves a rebase": f"{EDIT}; git commit -qam x; git rebase -q --exec false HEAD^",
    "adds a worktree": f"git worktree add -q copies/one; {EDIT}",
}


@pytest.mark.parametrize("antic", ANTICS)
def test_what_an_agent_does_with_git_stays_in_its_worktree(repo, tmp_path, antic):
    be_busy(repo)
    repo.git("clone", "-q", "--bare", ".", str(tmp_path / "remote"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote"))
    pushed = repo.git("ls-remote", "origin")
    second = 'test -z "$(git status --porcelain)" && git commit -q --allow-empty -m y && touch ok'
    script = f"if [ $TILLDONE_ITERATION = 1 ]; then {ANTICS[antic]}\nelse {second}; fi"
    record = undisturbed(repo, script, "test -f ok")
    assert [it["files_changed"] for it in record["history"]] == [["README.md", "done.txt"], ["ok"]]
    assert repo.git("ls-remote", "origin") == pushed
    assert not (Path.home() / ".gitconfig").exists()
    assert subprocess.run(["git", "fsck", "--no-dangling"], cwd=repo.root).returncode == 0


@pytest.mark.parametrize("after", ["true", 'ln -s "$USERS" "$here"'])
def test_a_worktree_that_the_agent_deletes_is_made_again(repo, after):
    script = f"""case $TILLDONE_ITERATION in 1) touch first;; 3) {WORK};;
        2) here=$PWD; cd /; rm -rf "$here"; {after}; exit 1;; esac"""
    record = undisturbed(repo, script, env=os.environ | {"USERS": str(repo.root)})
    assert work_of(repo, record) == {"first", "done.txt"}


def test_work_left_in_the_agents_stash_is_pointed_out_and_kept_for_the_next(repo):
    script = f"git stash pop || {{ touch first; {WORK}; git stash -qu -- done.txt; }}"
    done = repo.tilldone(*scripted(script))
    assert "git stash is not in the work" in done.stdout
    assert work_of(repo, repo.record("status")) == {"first", "done.txt"}


def test_borrowed_files_that_the_agent_cleans_away_come_back(repo):
    repo.commit({".gitignore": "local.ini\n", "tilldone.toml": 'copy = ["local.ini"]\n'})
    repo.write({"local.ini": "x\n"})
    record = undisturbed(repo, f"git clean -fdxq; {WORK}", "test -f local.ini -a -f done.txt")
    assert (record["iterations"], work_of(repo, record)) == (1, {"done.txt"})


def test_files_in_repositories_that_the_agent_makes_are_work(repo):
    script = f"""git init -q a; git init -q a/deep; git init -q b; touch a/x a/deep/y b/z
        git -C b add z; git -C b -c user.name=a -c user.email=a@b commit -qm z; {WORK}"""
    assert work_of(repo, undisturbed(repo, script)) == {"a/x", "a/deep/y", "b/z", "done.txt"}


TWO_STEPS = f"if [ $TILLDONE_ITERATION = 1 ]; then touch first; else {WORK}; fi"


@pytest.mark.parametrize("ignored", ["", "!*.out\n!build/**\n"])
def test_what_verify_leaves_behind_is_not_work(repo, ignored):
    repo.commit({".gitignore": ignored})
    verify = """date > verify.out; touch "run-$$.out"; echo x >> README.md; git init -q scratch
        mkdir -p build; for n in $(seq 60); do touch build/$n; done; test -f done.txt"""
    assert work_of(repo, undisturbed(repo, TWO_STEPS, verify)) == {"first", "done.txt"}


def test_emptying_gitignore_shows_the_workers_files_but_not_verifys(repo):
    repo.commit({".gitignore": "out/\n"})
    script = (
        f"if [ $TILLDONE_ITERATION = 1 ]; then touch first out/mine; else {WORK}; :>.gitignore; fi"
    )
    record = undisturbed(repo, script, "mkdir -p out; date > out/built; test -f done.txt")
    assert work_of(repo, record) == {".gitignore", "first", "out/mine", "done.txt"}


def test_a_file_that_verify_first_made_is_work_once_a_worker_writes_it(repo):
    record = undisturbed(repo, WORK, "test -e done.txt || touch done.txt; grep -q done done.txt")
    assert [it["files_changed"] for it in record["history"]] == [["done.txt"]]


def test_an_ignored_file_is_work_only_when_the_worker_adds_it_by_force(repo):
    script = "echo '*.txt' > .gitignore; touch junk.txt done.txt; git add -f done.txt"
    assert work_of(repo, undisturbed(repo, script)) == {".gitignore", "done.txt"}


def test_the_runs_branch_is_not_moved_under_a_user_who_checked_it_out(repo):
    head = repo.git("rev-parse", "HEAD")
    done = repo.tilldone(*scripted(f"git -C {repo.root} checkout -q tilldone/RALPH-001; {WORK}"))
    assert done.returncode == 0
    assert "its branch was not moved" in done.stdout
    assert (repo.git("rev-parse", "HEAD"), status(repo)) == (head, [])
    repo.git("checkout", "-q", "main")
    accept(repo)
    assert repo.read("done.txt") == "done\n"
