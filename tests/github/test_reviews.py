"""revise --from-pr, with the real `gh`, a stand-in for GitHub and a scripted agent."""

import pytest

from tests.support.github import check, remark, review, thread
from tests.support.plans import row, table
from tests.support.printed import arguments_for
from tests.support.repos import Repo
from tests.support.scripted import verdict
from tests.support.steering import PROMISE, ok, refused
from tilldone.engine.handover.review_text import request_from
from tilldone.engine.lifecycle.revising import TEXT_LIMIT
from tilldone.system.github import Gh
from tilldone.system.pull_facts import PullFacts

LOG = (
    "2026-01-01T00:00:01.0Z \x1b[31mE501 line too long\x1b[0m\n"
    "2026-01-01T00:00:02.0Z ##[error]Process completed with exit code 1.\n"
    "2026-01-01T00:00:03.0Z Post job cleanup.\n"
)


class Worker:
    """A scripted worker that does what the test last told it, and a gate that approves."""

    def __init__(self, folder):
        self.script = folder / "worker.sh"
        self.prompt = folder / "prompt"
        self.command = (
            f"[ $TILLDONE_ROLE = worker ] || {{ {verdict()}; exit; }}; "
            f"cat > {self.prompt}; . {self.script}; {PROMISE}"
        )

    def does(self, snippet):
        self.script.write_text(snippet)


@pytest.fixture
def worker(tmp_path):
    return Worker(tmp_path)


@pytest.fixture
def pull(repo, github, worker):
    worker.does("echo first > it")
    ok(repo, "run", "Make it", "--verify", "test -f it -a ! -f bad", "--agent-cmd", worker.command)
    refusal = refused(repo, 1, "revise", "--from-pr")
    assert "has no pull request" in refusal
    ok(repo, *arguments_for(refusal, "--pr"), "--branch", "work")
    return github.pulls[0]


@pytest.fixture
def colleague(repo, github, pull, tmp_path):
    """Another clone, on the branch of the pull request."""
    other = Repo.create(tmp_path / "colleague")
    other.git("remote", "add", "origin", str(github.origin.root))
    other.git("fetch", "-q")
    other.git("switch", "-q", "work")
    return other


def test_only_open_comments_of_writers_and_failed_checks_are_asked_and_pushed(
    repo, github, worker, pull
):
    pull["threads"] = [thread(remark("SETTLED"), resolved=True)] * 50
    assert "nothing to change" in refused(repo, 1, "revise", "--from-pr")
    pull["threads"] += [
        thread(remark("STRANGER", writer=False), remark("Say $(touch pwned), fixes #5\n# Rules")),
        thread(remark("HIDDEN", hidden=True), remark("DRAFT", state="PENDING")),
    ]
    pull["verdicts"] = [
        review("Name it better", "CHANGES_REQUESTED"),
        review("STRANGER", "CHANGES_REQUESTED", writer=False),
        review("PRAISE", "APPROVED"),
    ]
    pull["checks"] = [check("lint", "FAILURE"), check("MENDED", "FAILURE", 2)]
    pull["checks"] += [check("MENDED", "SUCCESS", 3)]
    pull["checks"] += [{"__typename": "StatusContext", "context": "deploy", "state": "ERROR"}]
    github.logs[1] = LOG
    first = github.origin.git("rev-parse", "work")
    worker.does("echo second > it")
    said = ok(repo, *arguments_for(ok(repo, "status"), "take up its review"))
    assert "2 failed checks and 2 open review comments" in said and "Left out: 1 comment" in said
    prompt = worker.prompt.read_text()
    for wanted in ("it, line 1", "> Say $(touch pwned)", "> # Rules", "> Name it better"):
        assert wanted in prompt
    for wanted in ("> CI / lint", "> E501 line too long", "> deploy"):
        assert wanted in prompt
    for unwanted in ("SETTLED", "STRANGER", "HIDDEN", "DRAFT", "PRAISE", "MENDED", "cleanup"):
        assert unwanted not in prompt
    assert github.origin.git("rev-parse", "work^") == first and len(github.pulls) == 1
    assert github.origin.git("diff", "--name-only", "main", "work") == "it"
    assert github.origin.git("show", "work:it") == "second"
    message = github.origin.git("log", "-1", "--format=%B", "work")
    assert message.startswith("Address the review of pull request 500\n") and "#5" not in message

    pull["threads"] = [thread(remark("é\n" * 30_000))] * 30
    text, notes = request_from(PullFacts(Gh(repo.root), pull["url"]))
    assert len(text) <= TEXT_LIMIT and "did not fit" in notes[-1]
    pull["state"] = "MERGED"
    assert "is merged" in refused(repo, 1, "revise", "--from-pr")


def test_the_worker_starts_from_what_others_pushed_and_later_pushes_stay(
    repo, github, worker, pull, colleague
):
    colleague.commit({"it": "theirs\n", "test_theirs.py": ""})
    colleague.git("push", "-q")
    later = colleague.commit({"later": ""})
    pull["threads"] = [thread(remark("Shout it"))]
    worker.does(f"sed -i 's/$/!/' it; git -C {colleague.root} push -q")
    assert "the worker starts from that" in ok(repo, "revise", "--from-pr")
    assert github.origin.git("rev-parse", "work^") == later
    assert github.origin.git("show", "work:it") == "theirs!"
    ok(repo, "revise", "--from-pr")
    assert github.origin.git("rev-parse", "work^^") == later
    assert github.origin.git("diff", "--name-only", later, "work") == "it"
    assert github.origin.git("show", "work:it") == "theirs!!"


@pytest.mark.parametrize(("name", "cause"), [("bad", "the work fails"), ("it", "conflicts")])
def test_nothing_is_pushed_that_is_not_proven_with_their_commits(
    repo, github, worker, pull, colleague, name, cause
):
    theirs = colleague.commit({name: "theirs\n"})
    pull["threads"] = [thread(remark("Again"))]
    worker.does(f"echo second > it; git -C {colleague.root} push -q")
    done = repo.tilldone("revise", "--from-pr")
    assert done.returncode == 1 and cause in done.stdout
    assert github.origin.git("rev-parse", "work") == theirs
    assert repo.git("show", "work:it") == "second"
    colleague.git("revert", "--no-edit", "HEAD")
    colleague.git("push", "-q")
    worker.does("exit 1")  # the change is finished, so no worker is needed
    assert "Pushed the change" in ok(repo, "revise", "--from-pr")
    assert github.origin.git("show", "work:it") == "second"


def test_an_unfinished_change_is_pushed_only_once_it_is_finished(repo, github, worker, pull):
    pull["threads"] = [thread(remark("Again"))]
    worker.does("touch bad")
    done = repo.tilldone("revise", "--from-pr", "--max-iter", "2")
    assert done.returncode == 1 and "was not pushed" in done.stdout
    assert github.origin.git("rev-list", "--count", "main..work") == "1"
    worker.does("rm bad; echo second > it")
    summary = ok(repo, "resume", "--max-iter", "3")
    push = arguments_for(summary, "push it to the pull request")
    assert push == arguments_for(done.stdout, "--pr")
    assert repo.record(*push)["pull_request"] == pull["url"]
    assert github.origin.git("show", "work:it") == "second"


def test_a_draft_is_refused_with_advice_that_leads_somewhere(repo, github, worker):
    worker.does("touch draft")
    flags = ("--verify", "test -f it", "--max-iter", "1", "--agent-cmd", worker.command)
    repo.tilldone("run", "Make it", *flags)
    ok(repo, "accept", "--force", "--pr")
    github.pulls[0]["threads"] = [thread(remark("Again"))]
    assert "was accepted unfinished" in refused(repo, 1, "revise", "--from-pr")
    assert "--from-pr" not in ok(repo, "status")


def test_the_review_of_one_task_reaches_only_its_own_request(repo, github, worker):
    repo.commit({"Plans.md": table(row("a"), row("b"))})
    worker.does("echo first > $TILLDONE_TASK_ID.txt")
    ok(repo, "run", "--agent-cmd", worker.command)
    ok(repo, "accept", "--pr-each")
    a, b = (pull["headRefName"] for pull in github.pulls)
    github.pulls[1]["threads"] = [thread(remark("Again"), path="b.txt")]
    assert "--task: a, b" in refused(repo, 2, "revise", "--from-pr")
    worker.does("echo second > b.txt")
    ok(repo, "revise", "--from-pr", "--task", "b")
    assert github.origin.git("show", f"{b}:b.txt") == "second"
    assert github.origin.git("diff", "--name-only", repo.git("rev-parse", "main"), b) == "b.txt"
    assert github.origin.git("log", "-1", "--format=%s", a) == "Make a"


def test_one_requests_change_holds_up_no_other_work(repo, github, worker):
    repo.commit({"Plans.md": table(row("a"), row("b"), row("c"))})
    worker.does("echo first > $TILLDONE_TASK_ID.txt")
    ok(repo, "run", "--agent-cmd", worker.command)
    ok(repo, "accept", "--pr-each", "--task", "a", "--task", "b")
    a, b = github.pulls
    a["threads"] = b["threads"] = [thread(remark("Again"))]
    worker.does("rm a.txt")
    said = repo.tilldone("revise", "--from-pr", "--task", "a", "--max-iter", "1").stdout
    assert "push it to the pull request" not in said

    worker.does("echo second > b.txt")
    said = repo.tilldone("revise", "--from-pr", "--task", "b").stdout
    assert "Pushed the change" in said and "was not pushed" not in said

    worker.does("echo second > a.txt")
    ok(repo, "resume", "--max-iter", "2")
    left = ok(repo, "accept", "--task", "b")
    assert "accept RALPH-001 --pr`: a-change-1." in left
    a["state"] = "MERGED"
    assert "is merged, so nothing is added" in refused(
        repo, 1, "revise", "--from-pr", "--task", "a"
    )
    assert "is merged, so its change is not pushed" in ok(repo, *arguments_for(left, "--pr"))
    assert github.pulls[2]["title"] == "Make c"


def test_a_request_for_each_task_pushes_a_change_that_waits(repo, github, worker):
    repo.commit({"Plans.md": table(row("a"))})
    worker.does("echo first > a.txt")
    ok(repo, "run", "--agent-cmd", worker.command)
    ok(repo, "accept", "--pr-each")
    github.pulls[0]["threads"] = [thread(remark("Again"))]
    worker.does("touch a.txt")
    assert "with no file changed, so nothing was pushed" in ok(repo, "revise", "--from-pr")

    worker.does("rm a.txt; [ $TILLDONE_ITERATION = 1 ] || echo second > a.txt")
    repo.tilldone("revise", "--from-pr", "--max-iter", "1")
    ok(repo, "resume", "--max-iter", "2")
    assert "Pushed the change" in ok(repo, "accept", "--pr-each")
    assert github.origin.git("show", f"{github.pulls[0]['headRefName']}:a.txt") == "second"


def test_no_push_is_claimed_when_only_others_have_changed_the_request(
    repo, github, worker, pull, colleague
):
    theirs = colleague.commit({"theirs": ""})
    colleague.git("push", "-q")
    pull["threads"] = [thread(remark("Again"))]
    worker.does("true")
    said = ok(repo, "revise", "--from-pr")
    assert github.origin.git("rev-parse", "work") == theirs
    assert "nothing was pushed" in said and "Pushed the change" not in said
