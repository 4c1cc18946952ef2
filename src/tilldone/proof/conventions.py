"""What a file is for, going by its path."""

import posixpath
import re
from collections.abc import Container

_CODE = r"\.(py|[cm]?[jt]sx?|go|rs|c|h|cc|cpp|java|kt|rb|php|cs|swift|sh)$"
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|e2e|testdata|test[-_]data|(integration|unit)[-_]tests)/"
    r"|(^|/)(test[-_][^/]*|tests?\.(?!txt|md)\w+)$|[._-](test|spec|tests)\.\w+$|\.bats$"
    r"|[a-z]Tests?\.(java|kt|cs|php|swift)$"
)
_SUPPORT = re.compile(
    r"(^|/)((__)?(fixtures|snapshots|mocks)(__)?|goldens?|expected|test[-_]?(util|helper)s?)/"
    r"|(^|/)(conftest\.py|setupTests\.\w+|(test|check|verify)[-_]?(util|helper|lib)s?\.\w+)$"
    r"|\.(snap|golden|expected|ambr)$"
)
_EXPECTED = re.compile(r"(^|[._-])(expected|golden|fixtures?|cases|want)([._-]|$)")
_SETTINGS = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.(mocha|nyc|c8)rc[^/]*"
    r"|(jest|vitest|playwright|karma|ava)\.(config|conf|setup|workspace)[^/]*|nextest\.toml)$"
)
_SHADOW = re.compile(
    r"(src/)?(_?pytest|py|pluggy|unittest|doctest|coverage|tox|nox|mypy|ruff|flake8|hypothesis"
    r"|subprocess|argparse|json|difflib|filecmp|runpy)(\.py|/__(init|main)__\.py)"
)
_OVERRIDE = re.compile(
    r"(^|/)(\.npmrc|\.yarnrc[^/]*|\.cargo/config(\.toml)?|go\.work|(site|user)customize(\.py|/.*))$"
    r"|(^|/)(node_modules|\.?venv|[^/]*\.(dist|egg)-info(?=/entry_points))/|\.(pth|pyc)$"
)
# Their settings are checks only where verify runs them.
_TOOLS = {
    "ruff": r"\.?ruff\.toml",
    "mypy": r"\.?mypy\.ini",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "pyright": r"pyrightconfig\.json",
    "eslint": r"\.eslint(rc.*|ignore)|eslint\.config\.\w+",
    "prettier": r"\.prettier(rc.*|ignore)",
    "biome": r"biome\.jsonc?",
    "tsc": r"tsconfig.*\.json",
    "golangci-lint": r"\.golangci\.\w+",
    "clippy": r"\.?clippy\.toml",
    "fmt": r"\.?rustfmt\.toml",
    "just": r"\.?[jJ]ustfile",
    "task": r"[tT]askfile\.ya?ml",
    "rake": r"Rakefile",
    "rspec": r"\.rspec",
    "phpunit": r"phpunit\.xml.*",
    "shellcheck": r"\.shellcheckrc",
    "pre-commit": r"\.pre-commit-config\.yaml",
}
# Tools that read code and never run it. To them a test is one more file to find fault with.
LINTERS = {
    *("ruff", "flake8", "pylint", "pycodestyle", "black", "isort", "mypy", "pyright"),
    *("eslint", "oxlint", "prettier", "biome", "tsc"),
    *("vet", "gofmt", "staticcheck", "golangci-lint", "clippy", "fmt"),
}
# These runners load the build's settings, which can rewrite the code under test.
_TRANSFORMS = {"jest": r"babel\.config\.\w+|\.babelrc.*|\.swcrc", "vitest": r"vite\.config\.\w+"}
_TESTING = re.compile(
    r"\bdef test|TestCase|(?<![\w.])(test|it|describe|expect)[(.]|^assert |\bassert[.(]"
    r"|\b(import|from|require)\b.*\b(pytest|unittest|doctest|vitest|jest|node:test|assert)\b",
    re.M,
)
_OUTPUT_WORD = re.compile(
    r"(?<![a-z])(out(put)?s?|actual|got|results?|reports?|logs?|te?mp|(py)?cache|db|sqlite)(?![a-z])"
)
_CHECK_WORD = re.compile(
    r"(?<![a-z])((run|self|unit|doc)?tests?|(type)?checks?|checker|verify|lint|ci|specs?|smoke|e2e"
    r"|acceptance|validate|asserts?|grader?|cover(age)?|holdout|hidden)(?![a-z])"
)
_PROGRAM_WORD = re.compile(
    r"(?<![a-z])(app|main|cli|server|index|start|build|compile|setup|install|configure|gen(erate)?"
    r"|deploy|migrate|solution|solve)(?![a-z])"
)


def is_test(path: str) -> bool:
    """A test, or anything in a folder of tests."""
    return bool(_TEST.search(path))


def supports_tests(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(_SUPPORT.search(path) or (_EXPECTED.search(name) and not is_code(name)))


def folder_of_checks(path: str) -> str:
    """The outermost folder above a file that is named for tests or their fixtures, or ""."""
    for slash in re.finditer("/", path):
        folder = path[: slash.end()]
        if _TEST.search(folder) or _SUPPORT.search(folder):
            return folder.removesuffix("/")
    return ""


def only_ends_like_a_test(path: str) -> bool:
    """A module such as `ab_test.py`, which may as well be source. Go's `_test.go` cannot be."""
    ending = re.search(r"[._-](tests?|spec)\.(py|[cm]?[jt]sx?)$", path)
    if not ending:
        return False
    return not is_test(path[: ending.start()]) and not supports_tests(path)


def speaks_of_tests(text: str) -> bool:
    """Whether a text declares a test, loads a test library, or asserts as soon as it is run."""
    return bool(_TESTING.search(text))


def is_also_source(path: str, text: str) -> bool:
    """Whether a file in which a runner found tests, and that is not named so, holds code too."""
    if path.endswith(".py"):
        return not sounds_like_check(path) or ">>>" in text
    return bool(re.search(r"(?m)^export |\bexports\b|import\.meta\.vitest", text))


def set_up_files_named_in(settings: str) -> list[str]:
    """The paths in a runner's settings that sound like files which it loads before the tests."""
    names = re.findall(r"[\w./-]{1,200}", settings.replace("<rootDir>", "."))
    return [name for name in names if re.search(r"setup|teardown|matcher", name, re.I)]


def is_snapshot(path: str) -> bool:
    """A recorded result that a test compares with."""
    return bool(re.search(r"snapshots?(__)?/|golden|expected|\.(snap|ambr)$", path))


def may_be_a_package(path: str) -> bool:
    """Source such as `app/snapshots/store.py`, whose folder only sounds as if it served tests."""
    named = re.search(r"\w/(fixtures|snapshots|mocks)/(?!conftest)[^/]+$", path)
    return bool(named) and is_code(path) and not is_test(path)


def is_code(path: str) -> bool:
    return bool(re.search(_CODE, path))


def is_input(path: str) -> bool:
    """Data that a test may read: neither code nor an answer."""
    return not is_code(path) and not re.search(r"expect|golden|snap|want|\.(out|ambr|so)$", path)


def is_never_output(path: str) -> bool:
    """Tests, their data and expected results: nothing that a run of the checks should write."""
    if is_code(path):
        return is_test(path) or sounds_like_check(path) or path.endswith(".rs")
    return supports_tests(path) or (is_test(path) and not sounds_like_output(path))


def sets_up_tests(path: str, tools: Container[str]) -> bool:
    return bool(_SETTINGS.search(path)) or _is_read_by(tools, path, _TRANSFORMS)


def overrides_tools(path: str, tools: Container[str]) -> bool:
    """A file that a tool obeys just for being there."""
    return bool(_OVERRIDE.search(path)) or _is_read_by(tools, path, _TOOLS)


def _is_read_by(tools: Container[str], path: str, names: dict[str, str]) -> bool:
    """Whether one of the tools reads this file. `names` has a pattern for each tool's files."""
    name = posixpath.basename(path)
    return any(re.fullmatch(pattern, name) for tool, pattern in names.items() if tool in tools)


def shadows_tools(new: str) -> bool:
    """A new module that Python would import in place of one that the checks rely on."""
    return bool(_SHADOW.fullmatch(new))


def sounds_like_check(name: str) -> bool:
    return bool(_CHECK_WORD.search(posixpath.basename(name).lower()))


def sounds_like_program(name: str) -> bool:
    return bool(_PROGRAM_WORD.search(posixpath.basename(name).lower()))


def sounds_like_output(path: str) -> bool:
    """By its name or its folder, but `case.out` is more often an answer."""
    return bool(_OUTPUT_WORD.search(path.lower().removesuffix(".out")))
