"""A plan's guards and amendments, through the real command with a scripted worker and gate."""

import json
import shlex

import pytest

from tests.support.outside import need
from tests.support.plans import row, scripted_agent, table

PYTEST = "python -m pytest -q -p no:cacheprovider"
APPROVAL = {
    "verdict": "APPROVED",
    "tests_pass": True,
    "goal_met": True,
    "evidence": "seen",
    "blockers": [],
}


def case(name, condition):
    return f"def test_{name}():\n    from os.path import exists\n\n    assert {condition}\n"


def write(path, text):
    return f"printf %s {shlex.quote(text)} > {path}"


class Project:
    """Its scripted gate approves anything, and keeps each prompt that it is given."""

    def __init__(self, repo, folder):
        self.repo = repo
        self.folder = folder

    def run(self, files, rows, *args, **snippets):
        self.repo.commit({"Plans.md": table(*rows), ".gitignore": "__pycache__\n", **files})
        worker = scripted_agent(self.folder / "calls", **snippets)
        gate = f"cat >> {self.folder}/gate-$TILLDONE_TASK_ID; echo '{json.dumps(APPROVAL)}'"
        agent = f"if [ $TILLDONE_ROLE = worker ]; then {worker}; else {gate}; fi"
        self.record = self.repo.record("run", "Plans.md", "--agent-cmd", agent, *args)
        return {task["task_id"]: task["status"] for task in self.record["tasks"]}

    @property
    def calls(self):
        return (self.folder / "calls").read_text().split()

    def accept_after(self, files):
        self.repo.commit(files)
        return self.repo.tilldone("accept")


@pytest.fixture
def project(repo, tmp_path):
    return Project(repo, tmp_path)


def test_the_runs_verify_guards_each_merge(project):
    spoils = "touch $T.txt poison"
    mends = f"{spoils}; [ $I = 1 ] || rm poison"
    rows = [row("a1"), row("b1")]
    landed = project.run({}, rows, "--verify", "test ! -f poison", a1=mends, b1=spoils)
    assert landed == {"a1": "landed", "b1": "failed"}
    assert "poison" not in project.repo.git("ls-tree", "--name-only", project.record["branch"])


def test_an_accept_may_not_break_the_guard_on_the_users_tree(project):
    project.run({}, [row("a1")], "--verify", "test ! -f poison -o ! -f a1.txt")
    assert "passed before, and fails now" in project.accept_after({"poison": ""}).stderr


def test_a_guard_that_cannot_run_is_said_to_guard_nothing(repo, tmp_path):
    repo.commit({"Plans.md": table(row("a1"))})
    agent = scripted_agent(tmp_path / "calls")
    done = repo.tilldone("run", "--verify", "no-such-tool-here", "--agent-cmd", agent)
    assert done.returncode == 0 and "guards nothing" in done.stdout


def test_a_red_guard_blocks_nothing_and_guards_its_green_tests(project):
    tests = [case("red", "False"), case("turns", "exists('a1.txt') and not exists('poison')")]
    files = {"test_it.py": "\n\n".join(tests)}
    prompt = project.folder / "prompt"
    mends = f"cat > {prompt}; touch b1.txt poison; [ $I = 1 ] || rm poison"
    landed = project.run(files, [row("a1"), row("b1")], "--verify", PYTEST, b1=mends)
    assert landed == {"a1": "landed", "b1": "landed"}
    assert project.calls == ["a1:1", "b1:1", "b1:2"]
    assert "does not now: test_it.py::test_turns" in prompt.read_text()
    assert "test_turns" in project.accept_after({"poison": ""}).stderr
    assert project.accept_after({"poison": None, "other": ""}).returncode == 0


@pytest.mark.parametrize("red", ["", case("red", "False")], ids=["green", "red"])
@pytest.mark.parametrize("hides", ["rm test_it.py", write("test_it.py", case("it", "True"))])
def test_with_no_gate_a_guarded_test_cannot_be_deleted_or_gutted(project, red, hides):
    files = {"test_it.py": case("it", "not exists('poison')"), "test_red.py": red}
    files["test_other.py"] = case("other", "True")
    flags = ("--verify", PYTEST, "--no-gate")
    landed = project.run(files, [row("a1", cap=2)], *flags, a1=f"touch a1.txt poison; {hides}")
    assert landed == {"a1": "failed"}


@pytest.mark.parametrize(("second", "status"), [("touch b1.txt", "landed"), ("true", "failed")])
def test_failing_tests_for_a_later_task_land_only_once_they_pass(project, second, status):
    first = "touch a1.txt; " + write("test_b.py", case("b", "exists('b1.txt')"))
    rows = [row("a1", cap=2), row("b1", depends="a1")]
    files = {"test_it.py": case("it", "True")}
    landed = project.run(files, rows, "--verify", PYTEST, a1=first, b1=second)
    assert landed == {"a1": status, "b1": status}
    assert project.calls[:2] == ["a1:1", "b1:1"]


def test_an_amended_task_lands_and_the_plan_is_accepted_onto_a_moved_head(project):
    """b1 changes a test that a1 wrote, and one of the user's that a1 made pass."""
    files = {"test_user.py": case("user", "exists('old')")}
    first = "touch old; " + write("test_a.py", case("a", "exists('old')"))
    new_tests = [write(f"test_{name}.py", case(name, "exists('new')")) for name in ("a", "user")]
    second = "; ".join(["rm old; touch new b1.txt", *new_tests])
    rows = [
        row("a1", verify=f"{PYTEST} -x"),
        row("b1", verify=f"{PYTEST} && test -f b1.txt", depends="a1"),
        row("c1", verify=f"test -f c1.txt && {PYTEST}", depends="b1"),
    ]
    landed = project.run(files, rows, "--verify", PYTEST, a1=first, b1=second)
    assert set(landed.values()) == {"landed"}
    assert project.calls == ["a1:1", "b1:1", "c1:1"]
    accepted = project.accept_after({"other": ""})
    assert accepted.returncode == 0, accepted.stderr


def test_an_amendment_may_not_be_all_that_makes_a_later_task_pass(project):
    files = {"test_b.py": case("b", "exists('b1.txt')")}
    guts = "touch a1.txt; " + write("test_b.py", case("b", "True"))
    rows = [row("a1", cap=2), row("b1", verify=f"{PYTEST} test_b.py", cap=2)]
    assert project.run(files, rows, a1=guts, b1="touch other")["b1"] != "landed"


MAKEFILE = "check:\n\ttest -f a1.txt -a ! -f poison\n"


def test_with_no_gate_a_makefile_behind_anothers_check_cannot_be_gutted(project):
    need("make")
    guts = "touch b1.txt poison; " + write("Makefile", "check:\n\ttrue\n")
    rows = [row("a1", verify="make check"), row("b1", cap=2)]
    landed = project.run({"Makefile": MAKEFILE}, rows, "--no-gate", b1=guts)
    assert landed == {"a1": "landed", "b1": "failed"}


@pytest.mark.parametrize("made", [{"a1.txt": ""}, {}], ids=["green", "red"])
def test_the_gate_is_shown_an_amendment_that_only_the_guard_reaches(project, made):
    need("make")
    amends = "touch b1.txt; " + write("Makefile", MAKEFILE.replace("poison", "venom"))
    files = {"Makefile": MAKEFILE, **made}
    assert project.run(files, [row("b1")], "--verify", "make check", b1=amends) == {"b1": "landed"}
    assert "Makefile" in (project.folder / "gate-b1").read_text()
    assert [each["path"] for each in project.record["tasks"][0]["proof"]["amendments"]] == [
        "Makefile"
    ]
