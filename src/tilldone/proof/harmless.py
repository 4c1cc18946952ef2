"""Edits that leave a check as strict as it was."""

import ast
import re
from itertools import pairwise

from tilldone.proof.ecosystems.python_source import parse_python

_TOKEN = re.compile(
    r"//[^\n]*|\"(?>(?:[^\"\\\n]|\\.)*)\"?|'(?>(?:[^'\\\n]|\\.)*)'?"
    r"|`[^`]*+`?|return[ \t]*\n|\w+|\S"
)
_BRACED = re.compile(r"\.([cm]?[jt]sx?|go|rs|c|h|cc|cpp|java)$")
FORMATTERS = {
    *("fmt", "gofmt", "gofumpt", "golangci-lint", "rustfmt", "clang-format", "pre-commit"),
    *("black", "ruff", "flake8", "pycodestyle", "prettier", "biome", "eslint"),
}


def is_reformatted(path: str, base: str, work: str) -> bool:
    """Whether two versions of a file differ only in what a formatter decides."""
    if path.endswith(".py"):
        return bool(parse_python(base).body) and _python(base) == _python(work)
    return bool(_BRACED.search(path) and base) and _tokens(base) == _tokens(work)


def _python(text: str) -> tuple[str, list[str]]:
    """Comments count, since linters obey them."""
    ends = (line.rpartition("#")[2] for line in text.splitlines() if "#" in line)
    comments = ["".join(end.split()) for end in ends if not {'"', "'"} & set(end)]
    return ast.dump(parse_python(text)), comments


def _tokens(text: str) -> list[str]:
    """Formatters choose the quotes, and add semicolons and a list's last comma."""
    tokens = [token.replace("'", '"').rstrip(" \t\r") for token in _TOKEN.findall(text)]
    kept = []
    for token, following in pairwise([*tokens, ""]):
        is_last_comma = token == "," and following in (")", "]", "}", "")
        if token != ";" and not is_last_comma:
            kept.append(token)
    return kept
