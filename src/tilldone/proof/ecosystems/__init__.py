"""The languages and test runners that tilldone knows. To add one, write its module and list it."""

from collections import defaultdict
from collections.abc import Iterable

from tilldone.proof.ecosystems import go, javascript, python, rust
from tilldone.proof.ecosystems.interface import AS_A_SCRIPT as AS_A_SCRIPT
from tilldone.proof.ecosystems.interface import UNNAMED as UNNAMED
from tilldone.proof.ecosystems.interface import Ecosystem, Runner
from tilldone.proof.report import Test
from tilldone.proof.trees import Tree
from tilldone.rules.evidence import VerifyResult

ECOSYSTEMS = (
    python.PYTHON,
    javascript.JAVASCRIPT,
    go.GO,
    rust.RUST,
)
RUNNERS = tuple(runner for ecosystem in ECOSYSTEMS for runner in ecosystem.runners)

_BY_NAME = {runner.name: runner for runner in RUNNERS}
# Stands for a runner that is known only from the JUnit file that it wrote.
_UNKNOWN = Runner(name="", instrument=lambda *_: None, plant=lambda *_: None)


def ecosystem_of(path: str) -> Ecosystem | None:
    for ecosystem in ECOSYSTEMS:
        if path.endswith(tuple(ecosystem.grammars)):
            return ecosystem
    return None


def runner_of(test: Test) -> Runner:
    return _BY_NAME.get(test.runner, _UNKNOWN)


def declared_name(test: Test) -> str:
    """The name under which a test is declared in its file."""
    return runner_of(test).declared_name(test.name)


def family(test: Test, rename: bool) -> Test:
    """The test without the part of its name that may be computed, and so change with the code.

    With `rename` the test files are known to be unchanged, so any change of a title is computed.
    """
    return test._replace(name=runner_of(test).family(test.name, rename))


def found_no_tests(check: VerifyResult) -> bool:
    """Whether a runner failed for no other reason than that it found no test."""
    return check.no_tests and check.exit_code == python.NO_TESTS_STATUS


def homes(tree: Tree, tests: Iterable[Test]) -> dict[Test, list[str]]:
    """The files that may hold each test."""
    found: dict[Test, list[str]] = {}
    declared: dict[str, dict[str, list[str]]] = {}
    for test in tests:
        runner = runner_of(test)
        path = test.file or test.name.partition(" - ")[0]  # a doctest's name may begin with it
        if path in tree:
            found[test] = [path]
            continue
        if runner.name not in declared:
            declared[runner.name] = _files_by_test(tree, runner)
        paths = declared[runner.name].get(declared_name(test), [])
        in_package = [one for one in paths if test.file.endswith("/" + one.rpartition("/")[0])]
        found[test] = in_package or paths
    return found


def _files_by_test(tree: Tree, runner: Runner) -> dict[str, list[str]]:
    if not runner.suffix:
        return {}
    files = defaultdict(list)
    paths = (path for path in tree.files if path.endswith(runner.suffix))
    for path, text in tree.texts(paths).items():
        for name in dict.fromkeys(runner.declared(text)):
            files[name].append(path)
    return files
