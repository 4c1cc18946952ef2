"""Read Python with Python's own parser, where only code that it accepts will do."""

import ast
import warnings


def parse_python(text: str) -> ast.Module:
    """Empty for a text that this version of Python cannot read."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])


def first_line(node: ast.stmt) -> int:
    """Counting from 0, and with its decorators."""
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))) - 1


def lines_of(text: str) -> list[str]:
    return [line + "\n" for line in text.removesuffix("\n").split("\n")]
