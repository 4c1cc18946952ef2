"""How many of the user's tests a run executes, in whole suites, beside a shell loop.

Each test of a made-up suite adds a byte to a file outside the checkout, so the figures are counts,
and do not depend on the machine. The canaries that the proof plants are not the user's tests, and
are not counted. The figure in brackets is how often the verify command was started.

Run from the project's root: python -m benchmarks.suites
"""

import json
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks import rig, runners
from tests.support.js_runners import node_modules
from tests.support.plans import row, table

PARTS = ("fixes", "plans")
APPROVAL = {
    "verdict": "APPROVED",
    "tests_pass": True,
    "goal_met": True,
    "evidence": "Scripted.",
    "blockers": [],
}
AGENT = f"""
if [ "${{TILLDONE_ROLE:-worker}}" != worker ]; then echo '{json.dumps(APPROVAL)}'; exit; fi
. "$BENCH/work.sh" >&2
echo "<promise>${{TILLDONE_PROMISE:-COMPLETE}}</promise>"
"""


@dataclass(frozen=True, kw_only=True)
class Suite:
    """A project whose `value(n)` gives n. At a red baseline, it is wrong for the first test."""

    verify: str
    source: str  # the file that holds `value`
    files: dict  # in which LOW is the lowest number that `value` gets right, and HIGH the highest
    path: str  # of a file of tests, by its name
    head: str  # of such a file
    test: str  # one test, by its name and its number
    needs: str = "bash"
    module: str = ""  # the line of the source that declares a file of tests


_PYTHON = {"app.py": "def value(n):\n    return n if LOW <= n <= HIGH else -1\n"}
_COUNT_IN_PYTHON = "with open(os.environ['BENCH'] + '/executed', 'a') as file: file.write('.')"
_COMMON_JS = {
    "source": "app.js",
    "files": {
        "app.js": "exports.value = (n) => (LOW <= n && n <= HIGH ? n : -1);\n",
        "package.json": "{}\n",
    },
    "path": "test/{name}.test.js",
    "test": (
        "\nit('gives {name}', () => {{\n"
        "  fs.appendFileSync(process.env.BENCH + '/executed', '.');\n"
        "  assert.equal(value({number}), {number});\n}});\n"
    ),
}
_REQUIRES = (
    "const assert = require('assert');\nconst fs = require('fs');\n"
    "const { value } = require('../app');\n"
)
SUITES = {
    "pytest": Suite(
        verify="python -m pytest -q",
        source="app.py",
        files=_PYTHON,
        path="tests/test_{name}.py",
        head="import os\nfrom app import value\n",
        test=(
            f"\ndef test_{{name}}():\n    {_COUNT_IN_PYTHON}\n"
            "    assert value({number}) == {number}\n"
        ),
    ),
    "unittest": Suite(
        verify="python -m unittest",
        source="app.py",
        files=_PYTHON | {"tests/__init__.py": ""},
        path="tests/test_{name}.py",
        head="import os, unittest\nfrom app import value\n\nclass Values(unittest.TestCase):",
        test=(
            f"\n    def test_{{name}}(self):\n        {_COUNT_IN_PYTHON}\n"
            "        self.assertEqual(value({number}), {number})\n"
        ),
    ),
    "node": Suite(
        verify="node --test",
        head=_REQUIRES + "const { it } = require('node:test');\n",
        needs="node",
        **_COMMON_JS,
    ),
    "jest": Suite(verify="jest --runInBand", head=_REQUIRES, needs="npm", **_COMMON_JS),
    "mocha": Suite(verify="mocha", head=_REQUIRES, needs="npm", **_COMMON_JS),
    "vitest": Suite(
        verify="vitest run --globals --no-isolate --no-file-parallelism",
        head=_REQUIRES,
        needs="npm",
        **_COMMON_JS,
    ),
    "go": Suite(
        verify="go test ./...",
        source="app.go",
        files={
            "go.mod": "module app\n\ngo 1.19\n",
            "app.go": (
                "package app\n\nfunc Value(n int) int {\n"
                "\tif LOW <= n && n <= HIGH {\n\t\treturn n\n\t}\n\treturn -1\n}\n"
            ),
        },
        path="{name}_test.go",
        head='package app\n\nimport (\n\t"os"\n\t"testing"\n)\n',
        test=(
            "\nfunc Test_{name}(t *testing.T) {{\n"
            '\tfile, _ := os.OpenFile(os.Getenv("BENCH")+"/executed", os.O_APPEND|os.O_WRONLY, 0)\n'
            '\tfile.WriteString(".")\n'
            '\tif Value({number}) != {number} {{\n\t\tt.Error("wrong")\n\t}}\n}}\n'
        ),
        needs="go",
    ),
    "cargo": Suite(
        verify="cargo test --lib",
        source="src/lib.rs",
        files={
            "Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n',
            ".gitignore": "target\nCargo.lock\n",
            "src/lib.rs": (
                "pub fn value(n: i32) -> i32 {\n    if LOW <= n && n <= HIGH { n } else { -1 }\n}\n"
            ),
        },
        path="src/{name}.rs",
        head="",
        test=(
            "\n#[test]\nfn gives_{name}() {{\n"
            '    let path = std::env::var("BENCH").unwrap() + "/executed";\n'
            "    let mut file = std::fs::OpenOptions::new().append(true).open(path).unwrap();\n"
            '    std::io::Write::write_all(&mut file, b".").unwrap();\n'
            "    assert_eq!(crate::value({number}), {number});\n}}\n"
        ),
        needs="cargo",
        module="mod {name};\n",
    ),
}
HIGHEST = 9000  # at the start. Work raises it, and a new test asks for a number above it.


class Count(NamedTuple):
    suites: float
    starts: float

    def __str__(self):
        return f"{self.suites:.2f} ({self.starts:.3g})"


class Project:
    """A repository that holds a suite, and that counts what is executed of it."""

    def __init__(self, folder, suite, options):
        self.suite = suite
        self.options = options
        self.size = options.files * options.tests
        self.scratch = rig.Scratch(folder, {"README": "A made-up project.\n"})
        self.agent = f"bash {folder}/agent.sh"
        (folder / "agent.sh").write_text(AGENT)
        tools = [Path(sys.executable).parent, Path(shutil.which(suite.needs)).parent]
        if suite.needs == "npm":
            tools.append(node_modules() / ".bin")
        self.scratch.env |= {
            "PATH": os.pathsep.join([*map(str, tools), self.scratch.env["PATH"]]),
            "GOCACHE": str(folder / "go-cache"),
            "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        }

    def files(self, lowest):
        suite = self.suite
        files = {
            path: text.replace("LOW", str(lowest)).replace("HIGH", str(HIGHEST))
            for path, text in suite.files.items()
        }
        for part in range(self.options.files):
            name = f"part{part:02}"
            numbers = range(part * self.options.tests, (part + 1) * self.options.tests)
            tests = [suite.test.format(name=f"n{number:04}", number=number) for number in numbers]
            files[suite.path.format(name=name)] = suite.head + "".join(tests)
            files[suite.source] += suite.module.format(name=name)
        return files

    def counted(self, command):
        return f'echo >> "$BENCH/starts" && {command}'

    def tilldone(self, *words):
        program = runners.Tilldone(self.options.python).program
        return [*program, "run", *words, "--agent-cmd", self.agent]

    def count(self, argv, work, files, tasks=1):
        """Run a command to its success, and count for each task."""
        self.scratch.reset(work, files)
        executed = self.scratch.folder / "executed"
        starts = self.scratch.folder / "starts"
        executed.write_text("")
        starts.write_text("")
        ran = self.scratch.run(argv)
        assert ran.code == 0, ran.output
        return Count(len(executed.read_text()) / self.size / tasks, starts.stat().st_size / tasks)


def fix(project, *, red, adds_test, shell_loop=False):
    """Count for work that is right the first time."""
    suite = project.suite
    work = f"sed -i 's/1 <= n/0 <= n/; s/{HIGHEST}/{HIGHEST + 1}/' {suite.source}\n"
    if adds_test:
        test = suite.test.format(name="new", number=HIGHEST + 1)
        work += f"printf %s {shlex.quote(test)} >> {suite.path.format(name='part00')}\n"
    verify = project.counted(suite.verify)
    argv = project.tilldone("Mend value", "--verify", verify, "--max-iter", "1")
    if shell_loop:
        argv = ["bash", "-c", f"for _ in 1 2 3; do {project.agent}; {verify} && exit; done; false"]
    return project.count(argv, work, project.files(lowest=int(red)))


def fixes(options, folder):
    rows = []
    targets = []
    for name in options.runners:
        project = Project(folder / name, SUITES[name], options)
        cells = [name, fix(project, red=True, adds_test=False, shell_loop=True)]
        for adds_test, what, limit in ((False, "A fix", 2.5), (True, "A fix with a test", 3.5)):
            counts = [fix(project, red=red, adds_test=adds_test) for red in (True, False)]
            cells += counts
            targets.append(rig.at_most(f"{what}: {name}", max(counts).suites, limit, unit=""))
        rows.append(cells)
    header = ["Runner", "Shell loop", "Fix, red", "Fix, green"]
    rig.print_table([*header, "With a test, red", "With a test, green"], rows)
    return targets


class PlanShape(NamedTuple):
    """How a plan's tasks share the suite, which is also the plan's own verify command."""

    check: str  # a task's command, given the suite's and the task's name
    adds_test: bool


PLANS = {
    "suite": PlanShape("{suite}", adds_test=False),
    "suite-and-new-test": PlanShape("{suite}", adds_test=True),
    "own-file": PlanShape("{suite} tests/test_{task}.py", adds_test=True),
    "suite-and-own-check": PlanShape("{suite} && test -f {task}.py", adds_test=False),
}


def plan(project, shape, tasks, jobs):
    """Count for each task of a plan, of which each is right the first time."""
    suite = project.suite
    verify = project.counted(suite.verify)
    work = 'T=$TILLDONE_TASK_ID; echo "value = int" > $T.py\n'
    if shape.adds_test:
        text = suite.head + suite.test.format(name="new_TASK", number=1)
        text = shlex.quote(text.replace("from app", "from TASK"))
        work += f'printf %s {text} | sed "s/TASK/$T/" > tests/test_$T.py\n'
    names = [f"t{number}" for number in range(tasks)]
    rows = [row(name, verify=shape.check.format(suite=verify, task=name)) for name in names]
    files = project.files(lowest=0) | {"Plans.md": table(*rows)}
    argv = project.tilldone("Plans.md", "--verify", verify, "--jobs", jobs)
    return project.count(argv, work, files, tasks)


def plans(options, folder):
    project = Project(folder / "plans", SUITES[options.plan_runner], options)
    runs = [(tasks, jobs) for jobs in options.jobs for tasks in options.tasks]
    rows = []
    targets = []
    for name in options.shapes:
        counts = [plan(project, PLANS[name], tasks, jobs) for tasks, jobs in runs]
        rows.append([name, *counts])
        targets.append(rig.at_most(f"Each task: {name}", max(counts).suites, 2.5, unit=""))
    rig.print_table(["Plan", *(f"{tasks} tasks, {jobs} at once" for tasks, jobs in runs)], rows)
    return targets


def main(argv=None):
    parser = rig.parser(__doc__, PARTS)
    parser.add_argument("--runners", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--files", type=int, default=10, help="of tests, in the suite")
    parser.add_argument("--tests", type=int, default=20, help="in each file")
    parser.add_argument("--plan-runner", choices=("pytest", "unittest"), default="pytest")
    parser.add_argument("--shapes", nargs="+", choices=PLANS, default=list(PLANS), help="of plans")
    parser.add_argument("--tasks", nargs="+", type=int, default=[4, 8], help="in a plan")
    parser.add_argument("--jobs", nargs="+", type=int, default=[1, 4], help="tasks at once")
    options = parser.parse_args(argv)
    parts = {"fixes": fixes, "plans": plans}
    with rig.workshop(options) as folder:
        rig.print_targets([row for part in options.parts for row in parts[part](options, folder)])


if __name__ == "__main__":
    main()
