"""Accepting and discarding the work of scripted agents."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.outside import need
from tests.support.watching import (
    be_busy,
    belongings,
    complete,
    events,
    journal_path,
    scripted,
    status,
)

WORK = "echo done > done.txt"
LINES = "".join(f"{n}\n" for n in range(20))


def accept(repo, *flags):
    done = repo.tilldone("accept", *flags)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(repo, *args):
    before = belongings(repo)
    done = repo.tilldone(*args)
    assert done.returncode == 1, done.stdout + done.stderr
    assert belongings(repo) == before
    return done.stderr


def test_accepting_makes_one_commit_and_leaves_the_users_edits(repo):
    be_busy(repo)
    head, before = repo.git("rev-parse", "HEAD"), status(repo)
    record = complete(repo, f"if test -f first; then {WORK}; rm README.md; else touch first; fi")
    accept(repo)
    assert repo.git("log", "--format=%P %an %s", f"{head}..") == f"{head} Test Do the work"
    assert repo.git("diff", "--name-status", head, "HEAD") == "D\tREADME.md\nA\tdone.txt\nA\tfirst"
    assert (status(repo), repo.git("show", ":staged.txt")) == (before, "staged")
    assert not Path(record["worktree"]).exists()
    accepted = belongings(repo)
    assert "accepted before" in accept(repo)
    assert belongings(repo) == accepted


def test_the_work_lands_on_a_head_that_has_moved(repo):
    complete(repo)
    moved = repo.commit({"other.txt": "other\n"})
    accept(repo)
    assert repo.git("rev-parse", "HEAD^") == moved
    assert (repo.read("done.txt"), status(repo)) == ("done\n", [])


def test_a_conflict_with_head_changes_nothing(repo):
    complete(repo)
    repo.commit({"done.txt": "mine\n"})
    assert "conflicts with what is committed in done.txt" in refusal(repo, "accept")
    assert "conflicts with your files" in refusal(repo, "accept", "--no-commit")


def test_work_that_fails_together_with_head_is_refused(repo):
    complete(repo, WORK, "test -f done.txt && ! test -f other.txt")
    repo.commit({"other.txt": "other\n"})
    assert "not the tree that was proven" in refusal(repo, "accept")


def test_overlapping_edits_are_refused_and_no_commit_merges_them(repo):
    head = repo.commit({"lines": LINES})
    complete(repo, f"echo work >> lines; {WORK}")
    repo.write({"lines": f"mine\n{LINES}"})
    said = refusal(repo, "accept")
    assert "uncommitted edits in lines" in said and "--no-commit" in said
    accept(repo, "--no-commit")
    assert repo.read("lines") == f"mine\n{LINES}work\n"
    assert (repo.git("rev-parse", "HEAD"), status(repo)) == (head, [" M lines", "?? done.txt"])


def test_a_version_that_only_the_index_holds_is_not_overwritten(repo):
    complete(repo, f"echo work >> README.md; {WORK}")
    repo.write({"README.md": "staged\n"})
    repo.git("add", "README.md")
    repo.write({"README.md": "A project.\n"})
    assert "README.md" in refusal(repo, "accept")


def test_work_that_needs_uncommitted_files_is_not_committed(repo):
    repo.write({"needed": "x\n"})
    complete(repo, WORK, "test -f needed && test -f done.txt")
    assert "--no-commit" in refusal(repo, "accept")
    accept(repo, "--no-commit")
    assert status(repo) == ["?? done.txt", "?? needed"]


def test_work_on_top_of_uncommitted_lines_says_so(repo):
    repo.write({"draft": "mine\n"})
    complete(repo, f"echo work >> draft; {WORK}")
    assert "builds on uncommitted edits in draft" in refusal(repo, "accept")
    repo.git("add", "draft")
    repo.git("commit", "-qm", "Add a draft")
    accept(repo)
    assert (repo.read("draft"), status(repo)) == ("mine\nwork\n", [])


@pytest.mark.parametrize(
    ("edit", "undo"),
    [
        ({"README.md": "A bug.\n"}, "echo 'A project.' > README.md"),
        ({"README.md": None}, "echo 'A project.' > README.md"),
        ({"junk": "x\n"}, "rm junk"),
    ],
)
def test_work_that_undoes_an_uncommitted_edit_goes_to_the_files(repo, edit, undo):
    repo.write(edit)
    complete(repo, f"{undo}; {WORK}")
    said = refusal(repo, "accept")
    assert f"uncommitted edits in {next(iter(edit))}" in said and "--no-commit" in said
    accept(repo, "--no-commit")
    assert status(repo) == ["?? done.txt"]


def test_work_that_renames_an_untracked_file_names_that_file(repo):
    repo.write({"draft": "mine\n"})
    complete(repo, f"mv draft final; {WORK}")
    assert "builds on uncommitted edits in draft." in refusal(repo, "accept")
    accept(repo, "--no-commit")
    assert status(repo) == ["?? done.txt", "?? final"]


def test_ignored_files_in_the_way_are_never_lost(repo):
    repo.commit({"old": "old\n"})
    complete(repo, f"{WORK}; mkdir new; touch new/file; rm old")
    repo.write({".git/info/exclude": "done.txt\nnew\nold\n"})
    for path, named in (("done.txt", "done.txt"), ("done.txt/in", "done.txt"), ("new", "new/file")):
        repo.write({path: "mine\n"})
        assert named in refusal(repo, "accept")
        assert named in refusal(repo, "accept", "--no-commit")
        repo.write({path: None})
    repo.git("rm", "-q", "--cached", "old")
    repo.write({"old": "mine\n"})
    assert "old" in refusal(repo, "accept")


def test_nothing_is_deleted_through_a_folder_that_became_a_link(repo, tmp_path):
    repo.commit({"data/file": "x\n"})
    complete(repo, f"{WORK}; rm -r data")
    (repo.root / "data").rename(tmp_path / "elsewhere")
    (repo.root / "data").symlink_to(tmp_path / "elsewhere")
    accept(repo)
    assert (tmp_path / "elsewhere/file").exists()


def test_a_merge_or_a_lock_in_the_users_repository_is_refused(repo):
    complete(repo)
    for name in ("MERGE_HEAD", "refs/heads/main.lock"):
        repo.write({f".git/{name}": ""})
        assert name in refusal(repo, "accept")
        repo.write({f".git/{name}": None})


def test_the_commit_is_signed_for_a_user_who_signs(repo, tmp_path):
    key = tmp_path / "made-for-this-test"
    repo.git("config", "gpg.format", "ssh")
    repo.git("config", "user.signingkey", str(key))
    repo.git("config", "commit.gpgsign", "true")
    complete(repo)
    assert "signed" in refusal(repo, "accept")
    subprocess.run([need("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    accept(repo)
    assert "SSH SIGNATURE" in repo.git("cat-file", "commit", "HEAD")


def test_unfinished_work_needs_force_and_is_not_marked_done(repo):
    task = "# Task\n\n- [ ] It is done\n"
    repo.commit({"RALPH_TASK.md": task})
    record = repo.record("run", *scripted("touch part", "false", "--max-iter=1", "--no-gate")[2:])
    Path(record["worktree"], "by-hand").touch()
    assert "--force" in refusal(repo, "accept")
    accept(repo, "--force")
    assert repo.git("show", "--format=", "--name-only").split() == ["by-hand", "part"]
    assert "Unfinished" in repo.git("log", "-1")
    assert repo.read("RALPH_TASK.md") == task


@pytest.mark.parametrize("flags", [(), ("--no-commit",)])
def test_a_run_that_changed_nothing_has_nothing_to_commit(repo, flags):
    repo.record(*scripted("true", "false", "--max-iter=1"))
    before = belongings(repo)
    assert "nothing to commit" in accept(repo, "--force", *flags)
    assert repo.record("status")["accepted_commit"] is None
    assert belongings(repo) == before


def test_work_that_head_holds_already_has_nothing_to_commit(repo):
    complete(repo)
    head = repo.commit({"done.txt": "done\n"})
    assert f"is in {head[:7]} already, so there was nothing to commit" in accept(repo)


def test_force_takes_the_work_of_a_worker_that_had_no_checkpoint_yet(repo):
    repo.record(*scripted("touch part", "false", "--max-iter=1"))
    kept = [event["type"] for event in events()].index("worked") + 1
    journal_path().write_text("".join(f"{json.dumps(event)}\n" for event in events()[:kept]))
    accept(repo, "--force")
    assert repo.git("show", "--format=", "--name-only") == "part"


def test_edits_after_the_proof_are_left_out_but_kept(repo):
    record = complete(repo)
    Path(record["worktree"], "later").write_text("later\n")
    assert "Later edits" in accept(repo)
    assert not (repo.root / "later").exists()
    assert repo.git("show", f"{record['branch']}:later") == "later"


@pytest.mark.parametrize("moment", ["--index-info", "update-ref -m", "--refresh"])
def test_an_accept_that_was_killed_half_way_can_be_done_again(repo, tmp_path, moment):
    repo.commit({".gitignore": "forced\n", "folder/a": "a\n"})
    head = repo.git("rev-parse", "HEAD")
    complete(repo, f"{WORK}; rm -r folder; ln -s . folder; touch a forced; git add -f forced")
    wrapper = tmp_path / "bin/git"  # the real git, until the moment comes
    wrapper.parent.mkdir()
    wrapper.write_text(
        f'#!/bin/sh\ncase "$*" in *"{moment}"*) test -f {repo.root}/done.txt && '
        f'kill -9 $PPID && exit;; esac\nexec {shutil.which("git")} "$@"\n'
    )
    wrapper.chmod(0o755)
    env = os.environ | {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
    assert repo.tilldone("accept", env=env).returncode == -9
    accept(repo)
    assert repo.git("rev-parse", "HEAD^") == head
    assert ((repo.root / "a").exists(), status(repo)) == (True, [])


def test_discarding_removes_only_the_runs_branch_and_worktree(repo):
    be_busy(repo)
    before = belongings(repo)
    record = complete(repo)
    assert [repo.tilldone("discard").returncode for _ in range(2)] == [0, 0]
    assert repo.git("branch", "--list", "tilldone*") == ""
    assert not Path(record["worktree"]).exists()
    assert belongings(repo) == before
    assert "discarded" in refusal(repo, "accept")


def test_a_branch_that_the_user_has_added_to_is_not_discarded(repo):
    branch = complete(repo)["branch"]
    repo.git("checkout", "-q", branch)
    mine = repo.commit({"mine": "x\n"})
    assert "checked out" in refusal(repo, "discard")
    repo.git("checkout", "-q", "main")
    assert "commits of yours" in refusal(repo, "discard")
    assert repo.git("rev-parse", branch) == mine
