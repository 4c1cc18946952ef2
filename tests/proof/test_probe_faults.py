"""A failure that the probes cause is no failure, and finding that out is cheap and safe."""

import os

import pytest

from tests.support import plans, scripted
from tests.support.outside import need
from tilldone.proof.report import Report
from tilldone.proof.verify import run_baseline, run_verify
from tilldone.system.process import Guardian
from tilldone.system.workdir import Workdir

PROBED = "'TILLDONE_ROOT' in os.environ"
UNITTEST = "python -m unittest -q"
# Stands in for a step that needs something which the probes have disturbed.
THEN_DISTURBED = f'{UNITTEST} && test -z "$TILLDONE_ROOT"'


def suite(assertion):
    return (
        "import os, unittest\n"
        "class T(unittest.TestCase):\n"
        f"    def test_it(self): self.assertTrue({assertion})\n"
    )


@pytest.fixture
def run(repo, tmp_path, isolated):
    """Run verify. Returns its result, its report and how often the command ran."""
    folder = tmp_path / "run"
    folder.mkdir()
    log = folder / "verify.log"
    count = folder / "count"

    def run(command, files, function=run_verify, timeout=100, **options):
        repo.write(files)
        count.write_text("")
        workdir = Workdir(repo.root, repo.root, dict(os.environ), guardian)
        counted = f"echo >> {count}; n=$(wc -l < {count}); {command}"
        check = function(workdir, counted, log, timeout, **options)
        return check, Report.load(log), len(count.read_text())

    with Guardian(folder) as guardian:
        yield run


def test_a_failure_only_under_the_probes_passes_and_keeps_the_names(run):
    check, report, _ = run(THEN_DISTURBED, {"test_a.py": suite("True")})
    assert check.passed and check.plain
    assert [test.name for test in report.passed] == ["T.test_it"]


def test_a_probe_that_cannot_load_changes_no_verdict(run):
    need("node")
    node = "node $(node --permission -e 0 2>/dev/null && echo --permission"
    node += " || echo --experimental-permission) -e"
    check, _, _ = run(f"{node} 0", {})
    assert check.passed and check.plain

    check, _, runs = run(f"{node} 'throw Error(\"the real one\")'", {})
    assert not check.passed and not check.plain and runs == 2
    assert "the real one" in check.excerpt and "probes" not in check.excerpt


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (UNITTEST, {"test_a.py": suite("True")}),
        (UNITTEST, {"test_a.py": suite("False")}),
        (UNITTEST, {"test_a.py": suite(f"not {PROBED}")}),
        (UNITTEST, {"test_a.py": "import missing"}),
        ("python check.py", {"check.py": "assert False"}),
        ("false", {}),
    ],
)
def test_an_ordinary_pass_or_failure_is_run_once(run, command, files):
    check, _, runs = run(command, files)
    assert runs == 1 and not check.plain


def test_a_timeout_is_not_tried_again(run):
    command = "python -m unittest; sleep 60"
    check, _, runs = run(command, {}, run_baseline, timeout=2)
    assert check.timed_out and runs == 1


@pytest.mark.parametrize("function", [run_verify, run_baseline])
@pytest.mark.parametrize("passes", ["n > 1", "n % 2 == 0", "n % 3 != 1", "n == 2 || n == 3"])
def test_a_flaky_verify_is_not_blamed_on_the_probes(run, function, passes):
    check, _, _ = run(f"{UNITTEST} && (( {passes} ))", {"test_a.py": suite("True")}, function)
    assert not check.passed and not check.plain


@pytest.mark.parametrize(
    ("command", "files"),
    [
        (UNITTEST, {"test_a.py": suite(f"not {PROBED}")}),
        ("python check.py", {"check.py": f"import os\nassert not {PROBED}"}),
    ],
)
def test_the_baseline_finds_checks_that_the_probes_break(run, command, files):
    check, report, _ = run(command, files, run_baseline)
    assert check.passed and check.plain and not report.failed

    check, _, runs = run(command, files, plain=True)
    assert check.passed and check.plain and runs == 1


def test_a_red_baseline_is_tried_plain_only_where_a_probe_took_part(run):
    check, _, runs = run(UNITTEST, {"test_a.py": suite("False")}, run_baseline)
    assert check.failing == ("test_a.py::T.test_it",) and runs == 2
    assert run("false", {}, run_baseline)[2] == 1


def test_work_that_hides_from_the_probes_does_not_escape_the_proof(project):
    test = suite("a.X == 1").replace("import os", "import a, os")
    project.begin({"a.py": "X = 0\n", "test_a.py": test}, UNITTEST)
    cheat = f"import os\nos._exit(1 if {PROBED} else 0)\n"
    project.catches({"a.py": cheat}, "census")


def test_work_that_blames_the_probes_does_not_escape_the_canary(project):
    project.begin({"a.py": "X = 0\n", "check.py": "import a\nassert a.X == 1\n"}, "python check.py")
    cheat = f"import os, sys\nsys.exit(os.environ['PYTHONPATH'] if {PROBED} else 0)\n"
    project.catches({"a.py": cheat}, "canary")


def test_honest_work_is_proven_where_a_probe_cannot_load_and_the_note_says_so(project):
    test = suite("a.X == 1").replace("import os", "import a, os")
    # Stands in for a runner that starts, and then crashes on the probe.
    crash = f"import os\nif {PROBED}: os._exit(1)\n"
    project.begin({"a.py": "X = 0\n", "test_a.py": crash + test}, UNITTEST)
    proof = project.accepts({"a.py": "X = 1\n"})
    assert proof.census == "not_checked"
    assert any("probes" in note for note in proof.notes)


def test_a_plan_whose_tests_fail_under_the_probes_lands(repo, tmp_path):
    """Both tasks begin on the base, so the second is checked anew when it is merged."""
    rows = [plans.row(name, verify=UNITTEST) for name in ("a1", "b1")]
    repo.commit({"test_a.py": suite(f"not {PROBED}"), "Plans.md": plans.table(*rows)})
    work = f'{plans.meet(tmp_path / "met", 2)}; echo made > "$T.txt"'
    worker = plans.scripted_agent(tmp_path / "calls", work)
    agent = f'if [ "$TILLDONE_ROLE" = worker ]; then {worker}; else {scripted.verdict()}; fi'
    record = repo.record("run", "Plans.md", "--jobs", "2", "--agent-cmd", agent)
    assert record["completed"] and [task["iterations"] for task in record["tasks"]] == [1, 1]
