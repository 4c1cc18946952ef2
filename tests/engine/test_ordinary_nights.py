"""Ordinary things in a user's repository or a worker's checkout do not end a run."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.repos import Repo
from tests.support.scripted import SOLVE, TRY, Scripted


def test_a_big_file_is_kept_and_named_before_it_is_accepted(repo):
    repo.git("config", "core.bigFileThreshold", "1m")  # as 512 MB is by default
    agent = Scripted(repo).cast(f"dd if=/dev/zero of=dump.bin bs=1048576 count=51; {SOLVE}")
    record = agent.run()
    assert record["completed"] and "51 MB: dump.bin" in record["shown"]
    said = repo.tilldone("accept").stdout
    assert said.index("51 MB: dump.bin") < said.index("Accepted")


def test_a_workers_environment_is_never_work_but_a_mock_of_one_is(repo):
    make = f"{sys.executable} -m venv --without-pip tools/py; rm -f tools/py/.gitignore"
    mock = "mkdir -p mock; touch mock/pyvenv.cfg"
    record = Scripted(repo).cast(f"{make}; {mock}; {TRY}", f"touch tools/py/x; {SOLVE}").run()
    changed = [entry["files_changed"] for entry in record["history"]]
    assert changed == [["answer", "mock/pyvenv.cfg"], ["answer"]]


@pytest.mark.skipif(os.geteuid() == 0, reason="Root may write anywhere.")
def test_a_read_only_folder_that_verify_leaves_is_cleared_away(repo):
    repo.commit({".gitignore": "cache\n"})
    leave = "mkdir -p cache/mod; touch cache/mod/f; chmod 555 cache/mod"
    record = Scripted(repo).run("--holdout", "test ! -e cache", verify=f"{leave}; sh check.sh")
    assert record["completed"], record["shown"]


@pytest.mark.parametrize("kept", ["untracked", "edited", "ignored"])
def test_a_spec_in_the_ralph_folder_arrives_as_it_stands_and_is_not_committed(repo, kept):
    agent = Scripted(repo).cast(f"cp .ralph/specs/a.md seen; echo x > .ralph/specs/a.md; {SOLVE}")
    if kept == "edited":
        repo.commit({".ralph/specs/a.md": "old\n"})
    if kept == "ignored":
        repo.commit({".gitignore": ".ralph/\n"})
    repo.write({".ralph/specs/a.md": "new\n"})
    assert agent.run("--accept")["status"] == "accepted"
    assert repo.read("seen") == repo.read(".ralph/specs/a.md") == "new\n"
    assert repo.git("show", "--name-only", "--format=").split() == ["answer", "seen"]


def test_our_own_files_of_an_earlier_run_are_not_in_the_next_ones_base(repo):
    agent = Scripted(repo)
    agent.run()
    assert agent.run()["base"] == repo.git("rev-parse", "HEAD")


def test_ignored_files_arrive_if_included_or_named_but_never_the_holdouts(repo):
    repo.commit({".gitignore": "local/\n", ".worktreeinclude": "# Settings\nlocal/*.sh\n"})
    names = ("local/env.sh", "local/brief.md", "local/hidden.sh", "local/other.md")
    repo.write(dict.fromkeys(names, "true\n"))
    agent = Scripted(repo).cast(f"ls local > seen; {SOLVE}")
    holdout = f"sh {repo.root}/local/hidden.sh"
    record = agent.run("--holdout", holdout, "--accept", goal="Do as local/brief.md says.")
    assert repo.read("seen").split() == ["brief.md", "env.sh"]
    assert "names local/brief.md" in record["shown"] and "local" not in repo.git("ls-files")


def test_an_agent_reads_the_history_of_a_partial_clone_and_cannot_push(repo, tmp_path):
    for text in ("first\n", "second\n"):
        repo.commit({"old.txt": text})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("config", "uploadpack.allowAnySHA1InWant", "true")
    (tmp_path / "there").mkdir()
    clone = Repo(tmp_path / "there/clone")
    repo.git("clone", "-q", "--filter=blob:none", f"file://{repo.root}", str(clone.root))
    clone.git("config", "user.name", "Test")
    clone.git("config", "user.email", "test@example.invalid")
    work = f"git log -p -- old.txt > seen; git push origin HEAD:refs/heads/pushed; {SOLVE}"
    Scripted(clone).cast(work).run("--accept")
    assert "+first" in clone.read("seen") and not repo.git("branch", "--list", "pushed")


def test_an_agents_git_can_use_a_filter_that_keeps_state_in_the_git_folder(repo):
    (repo.root / ".git/cipher").mkdir()
    (repo.root / ".git/cipher/key").write_text("ab")
    repo.git("config", "cipher.other", "ba")
    swap = 'tr "$(cat "$(git rev-parse --git-dir)/cipher/key")" "$(git config cipher.other)"'
    for way in ("clean", "smudge"):
        repo.git("config", f"filter.cipher.{way}", swap)
    repo.git("config", "filter.cipher.required", "true")
    repo.commit({".gitattributes": "secret filter=cipher\n", "secret": "aab\n"})
    Scripted(repo).cast(f"rm secret; git restore secret; cp secret seen; {SOLVE}").run("--accept")
    assert repo.read("seen") == "aab\n"


def test_runs_are_found_again_after_the_repository_is_moved(repo, tmp_path):
    agent = Scripted(repo).cast(TRY, SOLVE)
    repo.commit({"RALPH_TASK.md": "# Answer\n\n## Success Criteria\n\n- [ ] It is 42\n"})
    agent.run("--max-iter", "1", goal=None)
    subprocess.run(["git", "clone", "-q", repo.root, tmp_path / "clone"], check=True)
    shutil.move(repo.root, tmp_path / "moved")
    assert "no runs yet" in Repo(tmp_path / "clone").tilldone("status").stdout
    repo.root = tmp_path / "moved"
    record = agent.tilldone("resume", "--max-iter", "2", "--accept")
    assert record["status"] == "accepted" and "[x]" in repo.read("RALPH_TASK.md")
    assert not os.path.exists(record["worktree"])
