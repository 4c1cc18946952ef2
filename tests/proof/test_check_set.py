"""The user can see which files count as checks, and why. The agent is scripted."""

from tests.support.scripted import SOLVE, Scripted
from tests.support.steering import events
from tilldone.proof.checks import CheckSet, Reason
from tilldone.proof.put_back import put_back
from tilldone.proof.report import Report
from tilldone.proof.trees import Tree
from tilldone.system.git import Git


def test_a_dry_run_shows_the_checks_with_their_reasons_and_stores_nothing(repo):
    repo.commit({"check.sh": "pytest\n", "tests/a.py": "", "app.py": "", "gone_test.py": ""})
    repo.write({"tests/b.py": "new", "limits": "1", "pyproject.toml": "", "gone_test.py": None})
    objects = repo.git("count-objects")
    words = ["run", "Fix", "--agent-cmd", "cat", "--verify", "sh check.sh", "--protect", "limits"]
    shown = repo.record(*words, "--dry-run")["checks"]
    assert {group["reason"]: group["paths"] for group in shown} == {
        Reason.SCRIPT.value: ["check.sh"],
        Reason.TEST.value: ["tests/"],
        Reason.PROTECTED.value: ["limits"],
        Reason.MANIFEST.value: ["pyproject.toml"],
    }
    assert f"tests/ ({Reason.TEST.value})" in repo.tilldone(*words, "--dry-run").stdout
    assert repo.git("count-objects") == objects


def test_the_baseline_journals_the_checks(repo):
    Scripted(repo).cast(SOLVE).run()
    (baselined,) = [event for event in events() if event["type"] == "baselined"]
    assert baselined["checks"] == [
        {"reason": Reason.SCRIPT.value, "paths": ["check.sh"], "more": 0}
    ]


def test_the_list_of_checks_stays_short_in_a_large_repository(repo):
    files = {f"pkg{n}/{name}": "" for n in range(200) for name in ("a.go", "a_test.go")}
    base = Tree(Git(repo.root), repo.commit(files))
    (group,) = CheckSet(base, "go test ./...", "", (), Report()).groups()
    assert (len(group.paths), group.more) == (30, 170)


def test_without_a_run_amended_checks_are_put_back_and_directives_are_listed(repo):
    test = "def test_a():\n    assert 1\n"
    base = repo.commit({"a.py": "import os\n", "test_a.py": test, "test_b.py": test})
    grown = test + test.replace("_a", "_new")
    work = repo.commit({"a.py": "import os  # noqa\n", "test_a.py": "", "test_b.py": grown})
    git = Git(repo.root)
    undone = put_back(git, base, work, subdir="", command="ruff check && pytest", allow=())
    assert undone.paths == ("test_a.py", "a.py")
    assert Tree(git, undone.tree).differing(Tree(git, work)) == ["test_a.py"]


def test_an_npm_folder_outside_the_repository_does_not_hang_the_search_for_checks(repo):
    base = Tree(Git(repo.root), repo.commit({"package.json": '{"scripts": {"test": "jest"}}'}))
    checks = CheckSet(base, "npm --prefix /srv/app test", "", (), Report())
    assert "test" in checks.reach.npm["package.json"]
