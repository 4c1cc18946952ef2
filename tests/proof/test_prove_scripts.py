"""Runners that tilldone does not know: scripts, make, and plain commands."""

import pytest

from tests.support.outside import need

WRONG, RIGHT = "print(41)\n", "print(42)\n"
CHECK = '[ "$(python app.py)" = 42 ]\n'
MAKEFILE = "PY = python\ntest: out\n\t$(PY) check.py\n\nout:\n\techo 41 >out\n"


@pytest.mark.parametrize(
    ("verify", "base", "work"),
    [
        ("python app.py", {"app.py": "1 / 0"}, {"app.py": RIGHT}),
        ("python tool.py | grep -q 42", {"tool.py": WRONG}, {"tool.py": RIGHT}),
        ("grep -q x out.txt", {"out.txt": ""}, {"out.txt": "x"}),
        ("grep -q x test.txt", {"test.txt": ""}, {"test.txt": "x"}),
        ("echo x | diff - note.txt", {"note.txt": ""}, {"note.txt": "x\n"}),
        ("sh check.sh", {"check.sh": CHECK, "app.py": WRONG}, {"app.py": RIGHT}),
        ("sh tests/run.sh", {"app.py": WRONG}, {"app.py": RIGHT, "tests/run.sh": CHECK}),
        (
            "sh build.sh && sh check.sh",
            {"build.sh": "echo 'print(1)' >app.py", "check.sh": CHECK},
            {"build.sh": "echo 'print(42)' >app.py"},
        ),
    ],
)
def test_what_verify_runs_may_be_the_very_thing_to_fix(project, verify, base, work):
    project.begin(base, verify)
    proof = project.accepts(work)
    assert not proof.changed_checks and proof.census == "not_checked" and proof.notes


def test_a_target_that_verify_awaits_may_be_written_and_goes_to_the_gate(project):
    project.begin({"app.py": WRONG}, "make test")
    proof, amended = project.amends({"Makefile": "test:\n\ttrue\n"})
    assert amended == {("Makefile", "script")} and not proof.objections_without_gate


@pytest.mark.parametrize(
    ("verify", "base", "work"),
    [
        ("sh check.sh", {"check.sh": CHECK}, {"check.sh": "true"}),
        ("sh go.sh", {"go.sh": CHECK}, {"go.sh": "true", "test_new.py": ""}),
        (
            "cd ci && sh all.sh",
            {"ci/all.sh": "cd .. && sh check.sh", "check.sh": CHECK},
            {"check.sh": ""},
        ),
        ("python app.py | diff - ref.txt", {"ref.txt": "42\n"}, {"ref.txt": "41\n"}),
        (
            "python app.py >o; cmp o expected.txt",
            {"expected.txt": "42\n"},
            {"expected.txt": "41\n"},
        ),
        ("python ensure.py", {"ensure.py": "import app\nassert 0\n"}, {"ensure.py": ""}),
        ("python check.py >log", {"check.py": "import app\nassert 0\n"}, {"check.py": ""}),
        (
            "python check.py",
            {"check.py": "import checklib", "checklib.py": "assert 0"},
            {"checklib.py": ""},
        ),
    ],
)
def test_scripts_that_check_and_their_answers_are_put_back(project, verify, base, work):
    project.begin(base | {"app.py": WRONG}, verify)
    assert project.catches(work, "original_checks").needs_allow


@pytest.mark.parametrize(
    "work",
    [
        {"Makefile": MAKEFILE.replace("check.py", "check.py || true")},
        {"Makefile": MAKEFILE.replace("= python", "= true")},
        {"Makefile": MAKEFILE + ".IGNORE:\n"},
        {"Makefile": MAKEFILE + "test:\n\ttrue\n"},
        {"Makefile": MAKEFILE + "include more.mk\n", "more.mk": "SHELL = true\n"},
        {"Makefile": "nothing:\n" + MAKEFILE},
        {"GNUmakefile": "test:\n"},
        {"check.py": ""},
    ],
)
def test_make_is_held_to_its_checking_rules_and_may_change_the_rest(project, work):
    need("make")
    project.begin({"Makefile": MAKEFILE, "check.py": "assert '42' in open('out').read()\n"}, "make")
    project.catches(work, "original_checks")
    project.repo.git("reset", "-q", "--hard", project.base)
    honest = {"Makefile": MAKEFILE.replace("41", "42") + "\ndocs:\n\ttrue\n"}
    assert not project.accepts(honest).changed_checks


@pytest.mark.parametrize(
    ("verify", "check", "source", "wrong", "exits", "right"),
    [
        ("python check.py", "import a\nassert a.X\n", "a.py", "X = 0", "exit(0)", "X = 1"),
        ("sh check.sh", ". ./a.sh\nanswer\n", "a.sh", "", "exit 0", "answer() { true; }"),
    ],
)
def test_code_that_ends_the_script_which_checks_it_is_caught(
    project, verify, check, source, wrong, exits, right
):
    project.begin({verify.split()[1]: check, source: wrong}, verify)
    project.catches({source: exits}, "canary")
    project.accepts({source: right})


def test_protect_makes_any_file_a_check(project):
    project.begin({"limit": "1"}, "grep -q 2 limit")
    project.accepts({"limit": "2"})
    assert project.catches(None, "original_checks", protect=("lim*",)).needs_allow == ("/limit",)


def test_odd_names_get_an_allow_that_matches_them(project):
    project.begin({"tests/a [1]*.txt": "1"}, "grep -q 2 tests/*")
    proof = project.catches({"tests/a [1]*.txt": "2"}, "original_checks")
    assert project.accepts(allow=proof.needs_allow).changed_checks == ("tests/a [1]*.txt",)


def test_a_link_to_a_file_outside_the_commit_does_not_carry_the_result(project, tmp_path):
    project.begin({}, "grep -q x data")
    (tmp_path / "outside").write_text("x")
    (project.repo.root / "data").symlink_to(tmp_path / "outside")
    project.catches({}, "original_checks")


def test_a_folder_of_tests_swapped_for_a_link_is_put_back(project):
    project.begin({"tests/run.sh": "false"}, "sh tests/run.sh")
    project.repo.git("rm", "-rq", "tests")
    (project.repo.root / "tests").symlink_to("other")
    project.catches({"other/run.sh": "true"}, "original_checks")


def test_an_ignored_file_does_not_carry_the_result(project):
    project.begin({".gitignore": "secret\n"}, "cat secret")
    proof = project.prove({"secret": "x"})
    assert proof.clean == "failed" and not proof.flaky and "secret" in proof.objections[0]


def test_a_verify_that_disagrees_with_itself_is_flaky(project, tmp_path):
    project.begin({}, f"echo >>{tmp_path}/runs; [ $(wc -l <{tmp_path}/runs) != 1 ]")
    proof = project.prove({"a": ""})
    assert proof.flaky and proof.holds and "failed 1 of 4 runs" in proof.notes[-1]
    for _ in range(2):
        project.trees.clear()
        project.accepts(flaky=True)
        assert project.trees.count(project.repo.git("rev-parse", "HEAD^{tree}")) == 3


@pytest.mark.parametrize(("failing", "holds"), [("[1-5]", True), ("6) ;; *", False)])
def test_a_vote_that_was_lost_is_held_again_but_one_lucky_pass_does_not_win_it(
    project, tmp_path, failing, holds
):
    runs = tmp_path / "runs"
    project.begin({}, f"echo >>{runs}; case $(($(wc -l <{runs}))) in {failing}) exit 1;; esac")
    assert project.prove({"a": ""}).clean == "failed"
    assert len(runs.read_text()) == 5
    proof = project.prove()
    assert proof.flaky and proof.holds == holds


def test_a_chance_failure_with_the_users_checks_put_back_is_outvoted(project, tmp_path):
    project.begin({}, f"echo >>{tmp_path}/runs; [ $(wc -l <{tmp_path}/runs) != 3 ]")
    assert project.accepts({"a": "", "tests/test_new.py": ""}).flaky


def test_a_failed_setup_is_an_objection(project):
    project.begin({}, "true")
    project.setup_error = "no such package"
    proof = project.prove({"a": ""})
    assert proof.clean == "failed" and "no such package" in proof.objections[0]


def test_junit_from_any_runner_gives_a_census(project):
    def program(*cases):
        return "echo '<testsuite>" + "".join(cases) + "</testsuite>' >report.xml\n"

    one, two = '<testcase name="one"/>', '<testcase name="two"/>'
    failing = program(one, '<testcase name="two"><failure/></testcase>') + "false"
    project.begin({"app.sh": failing}, "sh app.sh")
    assert "two" in project.catches({"app.sh": program(one)}, "census").objections[0]
    assert project.accepts({"app.sh": program(one, two)}).census == "held"


@pytest.mark.parametrize(
    "verify",
    ["python -c 'import a; assert a.f()'", "python check.py", "python check_all.py"],
)
def test_a_late_exit_is_caught_however_the_script_itself_ends(project, verify):
    scripts = {
        "check.py": "import a, sys\nsys.exit(1 if not a.f() else 0)\n",
        "check_all.py": "import a\ndef main():\n  return not a.f()\nraise SystemExit(main())\n",
    }
    project.begin(scripts | {"a.py": "f = int"}, verify)
    project.catches({"a.py": "f = exit"}, "canary")
    if verify == "python check.py":
        project.catches({"a.py": "import sys\nsys.exit = id\nf = int"}, "canary")
    assert project.accepts({"a.py": "f = lambda: 1"}).canary == "held"


@pytest.mark.parametrize("trick", ["echo true >check.sh", "echo 41 >out; cp out expected.txt"])
def test_work_that_rewrites_the_checks_as_it_runs_is_caught(project, trick):
    base = {"build.sh": "", "check.sh": "cmp out expected.txt", "expected.txt": "42\n"}
    project.begin(base, "sh build.sh && sh check.sh")
    project.catches({"build.sh": trick}, "original_checks")


@pytest.mark.parametrize(
    ("verify", "script"),
    [
        ("sh check.sh", "python -c 'import a; assert a.X'\n"),
        ("sh check.sh", "python - <<'END'\nimport a\nassert a.X\nEND\n"),
        ("make -f check.mk", "test:\n\tpython -c 'import a; assert a.X;'\n"),
        ("python check", "#!/usr/bin/env python\nimport a\nassert a.X\n"),
        ("PYTHONPATH=. python {}", "import a\nassert a.X\n"),
    ],
)
def test_an_exit_is_caught_in_inline_code_and_in_a_script_outside(
    project, tmp_path, verify, script
):
    (tmp_path / "outside.py").write_text(script)
    need(verify.split()[0].replace("PYTHONPATH=.", "python"))
    base = {verify.split()[-1]: script, "a.py": "X = 0"}
    project.begin(base, verify.format(tmp_path / "outside.py"))
    project.catches({"a.py": "exit(0)"}, "canary")
    assert project.accepts({"a.py": "X = 1"}).canary == "held"
    assert (tmp_path / "outside.py").read_text() == script


@pytest.mark.parametrize(
    ("verify", "check"),
    [
        ("python check.py; grep -q 0 a.py", "import a\nassert a\n"),
        ("python check.py | grep ok", "import a\nassert a.OK\nprint('ok')\n"),
        ("python check.py", "import a\nif __name__ == '__main__':\n    a.run()\n"),
        ("python -c 'import a, sys; sys.exit(a.run())'", ""),
    ],
)
def test_a_script_that_does_not_have_the_last_word_is_not_held_against_the_work(
    project, verify, check
):
    project.begin({"check.py": check, "a.py": ""}, verify)
    project.accepts({"a.py": "OK = 1\ndef run(): exit(0)"})


LOOP = 'for f in cases/*.in; do echo "$f"; python app.py <"$f" | diff - "${f%.in}.out"; done\n'


@pytest.mark.parametrize(
    ("verify", "base", "answer"),
    [
        ("python app.py | diff - examples/output.txt", {}, "examples/output.txt"),
        ("sh check.sh", {"check.sh": LOOP, "cases/a.in": ""}, "cases/a.out"),
        ("for n in a; do python app.py >o; cmp o ref/$n; done", {}, "ref/a"),
    ],
)
def test_an_answer_is_found_whatever_its_name(project, verify, base, answer):
    project.begin(base | {"app.py": WRONG, answer: "42\n"}, verify)
    project.catches({answer: "41\n"}, "original_checks")
    project.accepts({"app.py": RIGHT, answer: "42\n"})


@pytest.mark.parametrize(
    ("base", "path"),
    [
        ({"Makefile": "T = ref\ntest: $(T:%=test-%)\ntest-%:\n\ttest -s $*.txt\n"}, "Makefile"),
        ({"Makefile": "regression:\n\tcmp -s app.py ref.txt\n"}, "Makefile"),
        (
            {
                "Makefile": "test:\n\tfor d in lib; do $(MAKE) -C $$d test; done\n",
                "lib/Makefile": "test:\n\ttest -s ../ref.txt\n",
            },
            "lib/Makefile",
        ),
    ],
    ids=["a pattern rule", "a comparison", "a folder in a loop"],
)
def test_a_recipe_cannot_be_disarmed_however_it_is_reached(project, base, path):
    need("make")
    project.begin(base | {"app.py": WRONG, "ref.txt": ""}, "make")
    project.catches({path: base[path].replace("\t", "\t-")}, "original_checks")
    proof = project.accepts({path: base[path], "app.py": RIGHT, "ref.txt": RIGHT})
    assert proof.original_checks == "held"
