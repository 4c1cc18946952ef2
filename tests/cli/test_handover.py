"""accept --branch and --pr, with a scripted `gh` and a bare remote; and a CI job's page."""

import os
import re

import pytest
from markdown_it import MarkdownIt

from tests.support import plans
from tests.support.steering import counting, ok, refused

# It is both the verify command's text and its output.
HOSTILE = ("--verify", "echo '\n```\n::error::x\n@everyone <img src=x>'; test -f 1.txt")


@pytest.fixture
def scripted_gh(repo, tmp_path, monkeypatch):
    """A folder where a scripted stand-in for gh leaves its arguments and the body."""
    folder = tmp_path / "gh"
    folder.mkdir()
    (folder / "gh").write_text(
        f'#!/bin/sh\ncd {folder}; [ -e down ] && echo "not logged in" >&2 && exit 4\n'
        'printf "%s\\n" "$@" > args\n'
        'while [ "$1" != --body-file ]; do shift; done; cp "$2" body\n'
        "echo https://example.invalid/pull/1\n"
    )
    (folder / "gh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    repo.git("init", "-q", "--bare", str(tmp_path / "remote.git"))
    repo.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    repo.git("push", "-q", "origin", "main")
    return folder


def checkout(repo):
    index = (repo.root / ".git/index").read_bytes()
    files = {path.name: path.read_bytes() for path in repo.root.iterdir() if path.is_file()}
    return index, files, repo.git("rev-parse", "--symbolic-full-name", "HEAD", "main")


def assert_text_stays_text(markdown):
    html = MarkdownIt().render(markdown)
    assert "&lt;img src=x&gt;" in html and "<img" not in html
    assert not any("@" in t.content for t in MarkdownIt().parse(markdown) if t.type == "inline")


def test_a_branch_gets_the_work_and_the_checkout_is_untouched(repo):
    repo.record(*counting(2))
    head = repo.commit({"later.md": "moved on\n"})
    repo.write({"1.txt": "mine, in the way of a plain accept\n"})
    repo.git("branch", "taken/below")
    before = checkout(repo)
    for name, status in (("main", 1), ("taken", 1), ("a..b", 2), ("", 2), ("@{-1}", 2)):
        refused(repo, status, "accept", "--branch", name)
    refused(repo, 2, "accept", "--branch", "feature", "--no-commit")
    assert "on the branch feature" in ok(repo, "accept", "--branch", "feature")
    assert checkout(repo) == before
    assert repo.git("rev-parse", "main", "feature^").split() == [head, head]
    assert repo.git("diff", "--name-only", "main", "feature").split() == ["1.txt", "2.txt"]
    assert "on the branch feature" in refused(repo, 1, "accept", "--branch", "another")


def test_a_branch_is_proven_again_when_head_has_moved(repo):
    repo.record("run", "Add", "--verify", "test -f new -a ! -f bad", "--agent-cmd",
                "touch new; echo '<promise>COMPLETE</promise>'")  # fmt: skip
    repo.commit({"bad": ""})
    assert "not the tree that was proven" in refused(repo, 1, "accept", "--branch", "feature")
    assert repo.git("branch", "--list", "feature") == ""


def test_work_that_conflicts_with_head_branches_from_where_it_began(repo):
    start = repo.record(*counting(1))["base"]
    repo.commit({"1.txt": "theirs\n"})
    ok(repo, "accept", "--branch", "feature")
    assert (repo.git("rev-parse", "feature^"), repo.git("show", "feature:1.txt")) == (start, "1")


def test_a_pull_request_has_the_evidence_and_can_be_tried_again(repo, scripted_gh):
    repo.record(*counting(1, "--holdout", "true hidden-checks", *HOSTILE))
    hook = repo.root / ".git/hooks/pre-push"
    hook.write_text(f"#!/bin/sh\ntouch {scripted_gh}/hook-ran\n")
    hook.chmod(0o755)
    before = checkout(repo)
    (scripted_gh / "down").touch()
    assert "not logged in" in refused(repo, 3, "accept", "--pr")
    (scripted_gh / "down").unlink()
    record = repo.record("accept", "--pr")
    assert record["pull_request"] == "https://example.invalid/pull/1"
    branch, args = "tilldone/RALPH-001-count-up", (scripted_gh / "args").read_text().splitlines()
    assert args[:6] == ["pr", "create", "--head", branch, "--title", "Count up"]
    assert args[8:] == ["--base", "main"]
    assert repo.git("ls-remote", "origin", branch).split()[0] == record["accepted_commit"]
    body = (scripted_gh / "body").read_text()
    assert "clean checkout | held" in body and "test -f 1.txt" in body
    assert "hidden-checks" not in body
    assert_text_stays_text(body)
    assert checkout(repo) == before and (scripted_gh / "hook-ran").exists()


def test_a_plan_becomes_a_commit_per_task_and_a_draft_if_unfinished(repo, scripted_gh, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b"), plans.row("c", cap=1))})
    repo.record("run", "--agent-cmd", plans.scripted_agent(tmp_path / "calls", c="touch half"))
    index, files, head = checkout(repo)
    ok(repo, "accept", "--pr", "--branch", "two")
    assert repo.git("log", "--format=%s", "main..origin/two").splitlines() == ["Make b", "Make a"]
    assert "--draft" in (scripted_gh / "args").read_text()
    assert "2 of 3 tasks landed" in (scripted_gh / "body").read_text()
    hashes = iter(repo.git("rev-parse", "two^", "two").split())
    marked = re.sub(r"(?<=cc:done \[)\w+", lambda _: next(hashes)[:7], files["Plans.md"].decode())
    assert checkout(repo) == (index, {**files, "Plans.md": marked.encode()}, head)


def test_without_gh_nothing_is_accepted(repo):
    repo.record(*counting(1))
    assert "--branch" in refused(repo, 3, "accept", "--pr")
    assert repo.record("status")["status"] == "completed"


def test_the_summary_joins_the_jobs_page(repo, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("Earlier.\n\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(page))
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    repo.record(*counting(1, "--max-iter", "1", *HOSTILE, first="I=0"))
    assert page.read_text().startswith("Earlier.\n\n## RALPH-001 is not done: max_iterations")
    assert_text_stays_text(page.read_text())
    assert "\n: :error::x" in ok(repo, "logs")
