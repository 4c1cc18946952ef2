"""Edits that leave a check as strict as it was."""

import ast
import re

from tilldone.proof.inline import lines_of, parse_python

_EXPECTS_FAILURE = re.compile(r"(pytest\.)?mark\.xfail\b|(unittest\.)?expectedFailure$")
_TOKEN = re.compile(
    r"//[^\n]*|\"(?:[^\"\\\n]|\\.)*+\"?|'(?:[^'\\\n]|\\.)*+'?|`[^`]*+`?|return[ \t]*\n|\w+|\S"
)
_BRACED = re.compile(r"\.([cm]?[jt]sx?|go|rs|c|h|cc|cpp|java)$")
FORMATTERS = {
    *("fmt", "gofmt", "gofumpt", "golangci-lint", "rustfmt", "clang-format", "pre-commit"),
    *("black", "ruff", "flake8", "pycodestyle", "prettier", "biome", "eslint"),
}
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def is_reformatted(path: str, base: str, work: str) -> bool:
    if path.endswith(".py"):
        return bool(parse_python(base).body) and _python(base) == _python(work)
    return bool(_BRACED.search(path) and base) and _tokens(base) == _tokens(work)


def only_adds_fixtures(base: str, work: str) -> bool:
    """Whether a `conftest.py` has gained nothing that acts on a test which does not ask for it."""
    old = list(map(ast.dump, parse_python(base).body))
    body = parse_python(work).body

    def is_inert(node: ast.stmt) -> bool:
        if not isinstance(node, _Function):
            return isinstance(node, ast.Import | ast.ImportFrom)
        marks = " ".join(map(ast.unparse, node.decorator_list))
        is_new = not re.search(rf"\b{node.name}\b", base)
        return is_new and "fixture" in marks and not re.search("autouse|name=", marks)

    return old == [ast.dump(node) for node in body if ast.dump(node) in old or not is_inert(node)]


def without_lifted_marks(base: str, work: str) -> str:
    """The base's tests, less the marks of a known failure that the work took off them.

    A strict mark fails once its bug is fixed, so no fix could pass with it put back.
    """
    lifted = {test.name for test in _functions(work) if not _marks(test)}
    marks = [mark for test in _functions(base) if test.name in lifted for mark in _marks(test)]
    gone = {n for mark in marks for n in range(mark.lineno, (mark.end_lineno or 0) + 1)}
    kept = (line for n, line in enumerate(lines_of(base), 1) if n not in gone)
    return "".join(kept) if gone else base


def _functions(text: str) -> list[_Function]:
    return [node for node in ast.walk(parse_python(text)) if isinstance(node, _Function)]


def _marks(test: _Function) -> list[ast.expr]:
    return [mark for mark in test.decorator_list if _EXPECTS_FAILURE.match(ast.unparse(mark))]


def _python(text: str) -> tuple[str, list[str]]:
    """Comments count, since linters obey them."""
    ends = (line.rpartition("#")[2] for line in text.splitlines() if "#" in line)
    comments = ["".join(end.split()) for end in ends if not {'"', "'"} & set(end)]
    return ast.dump(parse_python(text)), comments


def _tokens(text: str) -> list[str]:
    """Formatters choose the quotes, and add semicolons and a list's last comma."""
    tokens = [token.replace("'", '"').rstrip(" \t\r") for token in _TOKEN.findall(text)]
    pairs = zip(tokens, [*tokens[1:], ""], strict=False)
    return [one for one, after in pairs if one != ";" and not (one == "," and after in ")]}")]
