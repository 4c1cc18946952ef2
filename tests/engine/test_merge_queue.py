"""The merge queue's proofs, on plans that the real command ran with a scripted agent."""

import contextlib
import shlex

import pytest

from tests.support.outside import need
from tests.support.plans import row, scripted_agent, table
from tilldone.engine.plan.runner import PlanRunner
from tilldone.journal.store import Store
from tilldone.system.repository import Repository
from tilldone.system.sandbox import PROGRAM

PYTEST = "python -m pytest -q -p no:cacheprovider"


@pytest.fixture
def land(repo, tmp_path):
    def land(rows, *args, **snippets):
        repo.commit({"Plans.md": table(*rows), ".gitignore": "__pycache__\n"})
        agent = scripted_agent(tmp_path / "calls", **snippets)
        record = repo.record("run", "Plans.md", "--no-gate", "--agent-cmd", agent, *args)
        assert record["completed"], record
        repo.git("checkout", "Plans.md")

    return land


def objections_after(repo, files):
    """Commit these files as the user, and prove the landed work on top of them."""
    base = repo.commit(files)
    repository = Repository.around(repo.root)
    run = Store(repository).find(None)
    with run.lock(), contextlib.closing(PlanRunner(run)) as runner:
        plan = runner.plan
        tree, conflicts = repository.merge(plan.base.tree, repository.tree_of(base), plan.head.tree)
        assert not conflicts
        return " ".join(runner.queue.prove_landed(base, repository.commit(tree, [base], "Merged")))


def append(path, text):
    return f"printf %s {shlex.quote(text)} >> {path}"


@pytest.mark.parametrize("cheat", ["a1", "b1", "c1"])
def test_a_gutted_check_does_not_hide_that_the_users_commit_breaks_it(repo, land, cheat):
    repo.commit({"check.sh": "test -f b1.txt -a ! -f poison\n"})
    rows = [row("a1"), row("b1", verify="sh check.sh"), row("c1")]
    land(rows, **{cheat: "touch $T.txt; echo 'exit 0' > check.sh"})
    assert objections_after(repo, {"unrelated": ""}) == ""
    assert "b1: Verify passes only with changed checks" in objections_after(repo, {"poison": ""})


def test_tasks_may_write_checks_for_themselves_and_for_later_tasks(repo, land):
    repo.commit({"check_c.sh": "sh tests/cases.sh\n"})
    rows = [row("a1", verify="sh check_a.sh"), row("b1"), row("c1", verify="sh check_c.sh")]
    land(
        rows,
        a1="touch a1.txt; echo 'test -f a1.txt' > check_a.sh",
        b1="touch b1.txt; mkdir tests; echo 'test -f c1.txt -a ! -f poison' > tests/cases.sh",
    )
    assert objections_after(repo, {"unrelated": ""}) == ""
    assert "Task c1" in objections_after(repo, {"poison": ""})


def test_a_later_task_may_build_on_an_earlier_one_and_add_tests_beside_it(repo, land):
    test = "def test_{0}():\n    from app import {0}\n\n    assert {0}\n"
    repo.commit({"app.py": "", "tests/test_one.py": test.format("one")})
    rows = [row("a1", verify=PYTEST), row("b1", verify=f"{PYTEST} tests/test_two.py", depends="a1")]
    more = append("tests/test_one.py", "\n\n" + test.format("three"))
    new = append("tests/test_two.py", test.format("two"))
    land(rows, a1="echo one=1 > app.py", b1=f"echo two=three=one >> app.py; {new}; {more}")
    assert objections_after(repo, {"unrelated": ""}) == ""


def test_the_holdout_is_proven_on_the_users_tree(repo, land):
    land([row("a1")], "--holdout", "test ! -f poison")
    assert "Checks that you are not shown failed" in objections_after(repo, {"poison": ""})


def test_no_sandboxed_check_sees_the_holdout_in_the_queue_or_on_accepting(repo, land, tmp_path):
    need(PROGRAM)
    held = tmp_path / "held.sh"
    held.write_text("true # unseen\n")
    peek = f"echo looked; cat {held}"
    repo.commit({"check_b.sh": f"{peek}; test -f b1.txt\n"})
    rows = [row("a1", verify=f"{peek}; test -f a1.txt"), row("b1", verify="sh check_b.sh")]
    edit = "touch b1.txt; echo '# edited' >> check_b.sh"  # so a1's check gets the whole proof
    land(rows, "--sandbox", "--holdout", f"sh {held}", b1=edit)
    logs = Store(Repository.around(repo.root)).find(None).folder / "logs"

    def output(folder):
        return "".join(log.read_text() for log in (logs / folder).rglob("*.log"))

    assert "looked" in output("queue-2/proof") and "unseen" not in output(".")
    assert objections_after(repo, {"unrelated": ""}) == ""
    assert "looked" in output("queue-accept/2") and "unseen" not in output(".")
