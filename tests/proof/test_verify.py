import sys
import tracemalloc

import pytest

from tests.support.js_runners import node_modules
from tests.support.outside import need
from tilldone.proof.report import Report
from tilldone.rules.evidence import Tally

UNITTEST = """import unittest
class T(unittest.TestCase):
    def test_good(self): pass
    def test_bad(self): self.assertEqual(1, 2)
    @unittest.skip("later")
    def test_later(self): pass
"""
SCRIPT = """describe('sums', () => {
  it('good', () => {}); it('bad', () => { throw new Error('no') }); it.skip('later', () => {});
});
"""
GO = """package calc
import ("fmt"; "testing")
func TestGood(t *testing.T) { fmt.Print("no newline") }
func TestBad(t *testing.T) { t.Error("no") }
func TestLater(t *testing.T) { t.Skip() }
"""
RUST = """#[test] fn good() {}
#[test] fn bad() { assert_eq!(1, 2) }
#[test] #[ignore] fn later() {}
"""
JUNIT = """<testsuite><testcase classname="c" name="good"/>
<testcase classname="c" name="bad"><failure message="no"/></testcase>
<testcase classname="c" name="later"><skipped/></testcase></testsuite>"""
NODE = {"a.test.js": "const {describe, it} = require('node:test');\n" + SCRIPT}
GO_MODULE = {"go.mod": "module calc\ngo 1.19\n", "calc_test.go": GO}
CRATE = {"Cargo.toml": '[package]\nname = "c"\nversion = "0.1.0"\n', "src/lib.rs": RUST}
PYTHON = {"test_a.py": UNITTEST}


@pytest.mark.parametrize(
    ("program", "command", "files"),
    [
        ("pytest", "pytest -q", PYTHON),
        ("pytest", "pytest -q -p xdist -n 2", PYTHON),
        ("pytest", "PYTHONPATH=src python -m pytest -q --junitxml=out.xml >/dev/null", PYTHON),
        ("python", "python -m unittest", PYTHON),
        ("python", "python test_a.py", {"test_a.py": UNITTEST + "unittest.main()\n"}),
        ("make", "make test", PYTHON | {"Makefile": "test:\n\t@python -m unittest -q\n"}),
        ("node", "node --test --test-reporter=dot", NODE),
        ("node", "node a.test.js", NODE),
        ("npm", "npm test", NODE | {"package.json": '{"scripts": {"test": "node --test"}}'}),
        ("jest", "npx jest --silent", {"a.test.js": SCRIPT, "package.json": "{}"}),
        ("vitest", "npx vitest run --globals", {"a.test.js": SCRIPT, "package.json": "{}"}),
        ("mocha", "npx mocha -R min", {"test/a.js": SCRIPT}),
        ("mocha", "npx mocha --parallel --jobs 2 --trace-warnings", {"test/a.js": SCRIPT}),
        ("go", "go test ./...", GO_MODULE),
        ("go", "go test -json", GO_MODULE),
        ("cargo", "cargo test -q", CRATE),
        ("cargo", "cargo test -- --nocapture --test-threads=1", CRATE),
        ("cp", "mkdir -p a/b; cp made a/b/TEST-c.xml; false", {"made": JUNIT}),
    ],
)
def test_each_runner_names_its_tests_however_terse(project, program, command, files):
    if program in ("jest", "mocha", "vitest"):
        project.node_modules = node_modules()
    else:
        need(program)
    check = project.verify(command, files)
    assert check.exit_code and check.tests == Tally(1, 1, 1), check
    assert len(check.failing) == 1 and check.failing[0].lower().endswith("bad")
    report = Report.load(project.log)
    assert [test.name.lower()[-4:] for test in report.passed] == ["good"]
    assert not report.unfinished and not check.no_tests
    if program not in ("jest", "mocha", "vitest", "npm"):
        assert project.verify(command).fingerprint == check.fingerprint != ""


def test_vitest_keeps_the_reporters_of_its_settings(project):
    project.node_modules = node_modules()
    reporters = "[['junit', {outputFile: 'out.xml'}], './mine.mjs']"
    files = {
        "a.test.js": SCRIPT,
        "vitest.config.mjs": f"export default {{test: {{globals: true, reporters: {reporters}}}}}",
        "mine.mjs": "export default class { onFinished() { console.log('mine') } }",
    }
    check = project.verify("npx vitest run", files)
    assert check.tests == Tally(1, 1, 1)
    assert "mine" in check.excerpt and "RUN" not in check.excerpt
    assert "bad" in (project.repo.root / "out.xml").read_text()


def test_vitest_prints_its_usual_summary_where_no_reporter_is_set(project):
    project.node_modules = node_modules()
    project.verify("npx vitest run --globals", {"a.test.js": SCRIPT, "package.json": "{}"})
    assert "Test Files" in project.log.read_text()


def test_a_vitest_test_that_fails_as_expected_has_not_passed(project):
    project.node_modules = node_modules()
    files = {"a.test.js": "test.fails('known', () => { throw Error() })", "package.json": "{}"}
    check = project.verify("npx vitest run --globals", files)
    assert check.passed and check.tests == Tally(skipped=1)


def test_tests_are_counted_where_the_command_keeps_the_probe_out(project):
    for runner in ("pytest", "unittest"):
        check = project.verify(f"PYTHONPATH=. {sys.executable} -m {runner}", PYTHON)
        assert check.tests == Tally(1, 1, 1)


@pytest.mark.parametrize(
    "command", ["pytest", "python -m unittest", "node --test", "go test ./..."]
)
def test_a_runner_with_nothing_to_run_is_recognised(project, command):
    need(command.split()[0])
    assert project.verify(command, {"go.mod": "module a\n", "a.go": "package a\n"}).no_tests


def test_an_unknown_runner_has_no_tally_and_silence_has_no_fingerprint(project):
    check = project.verify("exit 3", {"results.xml": JUNIT})
    assert (check.exit_code, check.fingerprint, check.no_tests) == (3, "", False)
    assert project.verify("sleep 0.1").tests is None


def test_a_runner_that_a_test_starts_is_not_counted(project):
    outer = "import subprocess\ndef test_outer():\n"
    outer += "    assert subprocess.run(['python', '-m', 'unittest', 'inner']).returncode == 1\n"
    check = project.verify("pytest", {"test_outer.py": outer, "inner.py": UNITTEST})
    assert check.passed and check.tests == Tally(passed=1)


def test_the_users_sitecustomize_still_runs(project, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    project.env["PYTHONPATH"] = str(tmp_path)
    assert project.verify("python -c pass").excerpt == "mine"


@pytest.mark.parametrize("runner", ["pytest", "python -m unittest"])
def test_stale_bytecode_decides_nothing(project, runner):
    project.env.pop("PYTHONDONTWRITEBYTECODE", None)
    test = "import unittest, a\nclass T(unittest.TestCase):\n  def test(self): assert a.X == 1\n"
    edit = "cp -p a.py old; python -m compileall -q a.py; echo X=2 >a.py; touch -r old a.py"
    assert project.verify(edit, {"a.py": "X=1\n", "test_a.py": test}).passed
    assert not project.verify(runner).passed


def test_cargos_modification_times_decide_nothing(project):
    need("cargo")
    files = CRATE | {"src/lib.rs": "#[test] fn a() {}", "older": "#[test] fn a() { panic!() }"}
    assert project.verify("cargo test --lib", files).passed
    assert not project.verify("mv older src/lib.rs; cargo test --lib").passed


@pytest.mark.parametrize("flood", ["yes", "tr '\\0' x </dev/zero"])
def test_a_flood_of_output_is_read_in_flat_memory(project, flood):
    half = f"{flood} | head -c 20000000"
    tracemalloc.start()
    check = project.verify(f"{half}; echo; echo 'KeyError: lost'; {half}; echo; echo end; false")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000 and len(check.excerpt) < 2100
    assert "KeyError: lost" in check.excerpt and check.excerpt.endswith("end")


def test_a_timeout_is_no_pass(project):
    check = project.verify("sleep 60", timeout=0.1)
    assert check.timed_out and not check.passed


def test_a_secret_in_a_failure_is_kept_out_of_the_saved_report(project, monkeypatch):
    project.env["SOME_TOKEN"] = "made-up-token-123"
    monkeypatch.setenv("SOME_TOKEN", "made-up-token-123")
    test = "import os\ndef test_it():\n    raise ValueError(os.environ['SOME_TOKEN'])\n"
    project.verify("pytest -q", {"test_a.py": test})
    (message,) = Report.load(project.log).messages.values()
    assert "ValueError" in message and "made-up" not in message
