"""What a file is for, going by its path."""

import posixpath
import re
from collections.abc import Container

_CODE = r"\.(py|[cm]?[jt]sx?|go|rs|c|h|cc|cpp|java|kt|rb|php|cs|swift|sh)$"
_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|e2e|testdata|test[-_]data|(integration|unit)[-_]tests)/"
    r"|(^|/)(test[-_][^/]*|tests?\.\w+)$|[._-](test|spec|tests)\.\w+$|\.bats$"
    r"|[a-z]Tests?\.(java|kt|cs|php|swift)$"
)
_SUPPORT = re.compile(
    r"(^|/)((__)?(fixtures|snapshots|mocks)(__)?|goldens?|expected|test[-_]?(util|helper)s?)/"
    r"|(^|/)(conftest\.py|setupTests\.\w+|test(util|helper)s?\.\w+)$|\.(snap|golden|expected|ambr)$"
)
_EXPECTED = re.compile(r"(^|[._-])(expected|golden|fixtures?|cases|want)([._-]|$)")
_SETTINGS = re.compile(
    r"(^|/)(\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|\.(mocha|nyc|c8)rc[^/]*"
    r"|(jest|vitest|playwright|karma|ava)\.(config|conf|setup|workspace)[^/]*|nextest\.toml)$"
)
_TOOLS = "pytest|_pytest|py|pluggy|unittest|doctest|coverage|tox|nox|mypy|ruff|flake8|hypothesis"
_OVERRIDE = re.compile(
    r"(^|/)(\.npmrc|\.yarnrc[^/]*|\.cargo/config(\.toml)?|go\.work|(site|user)customize(\.py|/.*))$"
    r"|(^|/)(node_modules|\.?venv|__pycache__|[^/]*\.(dist|egg)-info)/|\.(pth|pyc)$"
    rf"|^(src/)?({_TOOLS})(\.py$|/__(init|main)__\.py$)"
)
# Their settings are checks only where verify runs them.
_LINTERS = {
    "ruff": r"\.?ruff\.toml",
    "mypy": r"\.?mypy\.ini",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "pyright": r"pyrightconfig\.json",
    "eslint": r"\.eslint(rc.*|ignore)|eslint\.config\.\w+",
    "prettier": r"\.prettier(rc.*|ignore)",
    "biome": r"biome\.jsonc?",
    "tsc": r"tsconfig.*\.json",
    "vitest": r"vite\.config\.\w+",
    "golangci-lint": r"\.golangci\.\w+",
    "clippy": r"\.?clippy\.toml",
    "fmt": r"\.?rustfmt\.toml",
    "shellcheck": r"\.shellcheckrc",
    "pre-commit": r"\.pre-commit-config\.yaml",
}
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
    return bool(_SUPPORT.search(path) or (_EXPECTED.search(name) and not re.search(_CODE, name)))


def sets_up_tests(path: str) -> bool:
    return bool(_SETTINGS.search(path))


def overrides_tools(path: str, tools: Container[str]) -> bool:
    """A file that a tool obeys, or that is loaded in its place, just for being there."""
    name = posixpath.basename(path)
    linters = (pattern for tool, pattern in _LINTERS.items() if tool in tools)
    return bool(_OVERRIDE.search(path)) or any(re.fullmatch(one, name) for one in linters)


def sounds_like_check(name: str) -> bool:
    return bool(_CHECK_WORD.search(posixpath.basename(name).lower()))


def sounds_like_program(name: str) -> bool:
    return bool(_PROGRAM_WORD.search(posixpath.basename(name).lower()))
