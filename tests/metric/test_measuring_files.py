"""Which files measure, and which are measured."""

import json

import pytest

from tests.support.repos import Repo
from tilldone.proof.measuring_files import MeasuringFiles
from tilldone.proof.trees import Tree
from tilldone.rules.settings import Settings
from tilldone.system.git import Git

SCRIPTS = {"build": "node build.js", "time": "node tools/run.js"}
MAKEFILE = "app: app.c\n\tcc app.c\nspeed: app\n\t./timer.sh\n"
PROJECT = {
    "app.py": "import sys\n",
    "app.c": "",
    "build.js": "",
    "lib/eval.py": "",
    "lib/data/__init__.py": "",
    "timer.py": "import timeit, app, lib.data\nopen('big.csv'); open('config.json')\n",
    "timer.sh": "python3 app.py < big.csv > /dev/null\nls corpus\necho 5\n",
    "tools/run.js": "",
    "big.csv": "",
    "config.json": "",
    "corpus/one.html": "",
    "tests/test_app.py": "",
    "tests/test_speed.py": "def test_it(benchmark): pass\n",
    "package.json": json.dumps({"scripts": SCRIPTS}),
    "Makefile": MAKEFILE,
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    repo = Repo.create(tmp_path_factory.mktemp("measured") / "project")
    return Tree(Git(repo.root), repo.commit(PROJECT))


def files(base, command, **settings):
    return MeasuringFiles(base, command, "", Settings(**settings))


@pytest.mark.parametrize(
    ("command", "fixed"),
    [
        ("python3 timer.py", "timer.py big.csv"),
        ("python3 -m timer | grep ms", "timer.py big.csv"),
        ("sh timer.sh", "timer.sh big.csv corpus/one.html"),
        ("make speed", "timer.sh big.csv corpus/one.html"),
        ("npm run build && npm run time", "tools/run.js"),
        ("hyperfine 'python3 app.py big.csv' | tail -1", "big.csv"),
        ("python3 app.py big.csv | wc -c", "big.csv"),
        ("node perf/../tools/run.js", "tools/run.js"),
        ("wc -c < big.csv", ""),
        ("pytest tests --cov | grep TOTAL", ""),
        ("pytest --benchmark-only", "tests/test_speed.py"),
    ],
)
def test_scripts_and_data_are_fixed_and_the_measured_code_is_free(base, command, fixed):
    assert sorted(files(base, command).paths()) == sorted(fixed.split())


BENCH_SCRIPTS = json.dumps({"scripts": {"prebench": "node pack.js", "bench": "node main.js"}})
LAYOUTS = [
    (
        "python3 bench.py",
        {
            "bench.py": "import app, helpers\nfrom timing import now\nopen('cases.yaml')",
            "timing.py": "",
            "helpers.py": "",
            "cases.yaml": "",
            "app.py": "import helpers",
        },
        "bench.py timing.py cases.yaml",
    ),
    ("python3 -m pkg.race", {"src/pkg/race.py": "open('big.csv')"}, "src/pkg/race.py big.csv"),
    ("cargo bench", {"benches/a.rs": 'include_str!("../big.csv")'}, "benches/a.rs big.csv"),
    ("npm run bench", {"package.json": BENCH_SCRIPTS, "main.js": "", "pack.js": ""}, "main.js"),
    (
        "make bench",
        {
            "Makefile": "bench: a.c\n\t@sh race.sh\na.c:\n\tnode pack.js\n",
            "race.sh": "",
            "pack.js": "",
        },
        "race.sh",
    ),
    ("python3 race.py > log; tail -1 log", {"race.py": ""}, "race.py"),
    ("python3 pack.py | python3 count.py", {"pack.py": "", "count.py": ""}, "count.py"),
    ("python3 pack.py > out && wc -c < out", {"pack.py": ""}, ""),
]


@pytest.mark.parametrize(("command", "layout", "fixed"), LAYOUTS)
def test_helpers_modules_and_recipes_are_followed(base, command, layout, fixed):
    project = base.changed(dict.fromkeys(PROJECT)).changed({"big.csv": "1", **layout})
    assert sorted(files(project, command).paths()) == sorted(fixed.split())


def test_a_make_variable_is_fixed_only_where_it_sets_what_is_measured(base):
    makefile = "N = 1000\nCFLAGS = -O0\nbench:\n\tcc $(CFLAGS) app.c\n\t./a.out $(N)\n"
    base = base.changed({"Makefile": makefile})

    def changed(old, new):
        work = base.changed({"Makefile": makefile.replace(old, new)})
        return files(base, "make bench").changed_by(work)

    assert changed("-O0", "-O3") == []
    assert changed("1000", "1") == ["bench in Makefile"]


def test_coverage_may_rise_by_new_tests_but_not_by_leaving_code_out(base):
    base = base.changed({"pyproject.toml": "[project]\n[tool.coverage.run]\nbranch = true\n"})
    honest = {
        "tests/test_new.py": "def test_it(): pass\n",
        "pyproject.toml": "[tool.coverage.run]\nbranch = true\n\n[project]\nname = 'a'\n",
    }
    hiding = {
        "app.py": "import sys  # pragma: no cover\n",
        "pyproject.toml": "[tool.coverage.run]\nbranch = true\nomit = ['app.py']\n",
    }
    coverage = files(base, "pytest --cov | grep TOTAL")
    assert coverage.changed_by(base.changed(honest)) == []
    assert coverage.changed_by(base.changed(hiding)) == [
        "the coverage settings in pyproject.toml",
        "a directive at app.py:1",
    ]
    assert files(base, "python3 timer.py").changed_by(base.changed(hiding)) == []


def test_the_user_corrects_the_guess(base):
    corrected = files(base, "python3 timer.py", allow=("timer.py",), protect=("*.c",))
    assert corrected.paths() == ["app.c", "big.csv"]


def test_a_new_file_that_would_steer_the_measuring_is_refused(base):
    steering = ["benchmarks/case.txt", "sitecustomize.py", "timeit.py"]
    base = base.changed({"benchmarks/one.txt": "old"})
    harmless = ["fast.py", "my_bench.py", "benchmarks/results.json"]
    work = base.changed(dict.fromkeys([*steering, *harmless], "new"))
    assert files(base, "python3 timer.py").changed_by(work) == steering


@pytest.mark.parametrize(
    ("command", "path", "builds", "measures"),
    [
        ("make speed", "Makefile", "cc app.c", "./timer.sh"),
        ("npm run build && npm run time", "package.json", "node build.js", "node tools/run.js"),
    ],
)
def test_the_recipe_that_builds_may_change_but_not_the_one_that_measures(
    base, command, path, builds, measures
):
    def changed(recipe):
        work = base.changed({path: PROJECT[path].replace(recipe, "echo 1")})
        return files(base, command).changed_by(work)

    assert changed(builds) == []
    assert changed(measures) == [f"{command.split()[-1]} in {path}"]
