"""Source files that hold tests too: the work's code is kept, and the base's tests are put back."""

import ast
import re
import warnings
from collections.abc import Iterator

from tilldone.proof import rust
from tilldone.proof.conventions import sounds_like_check

_IN_SOURCE = "if (import.meta.vitest)"
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_Owner = ast.Module | _Definition  # of a docstring


def with_original_tests(path: str, base: str, work: str, is_run: bool) -> str:
    """`is_run`: verify runs this very file, or tests in it. Other files come back as they are."""
    if path.endswith(".rs"):
        return rust.with_original_tests(base, work)
    if path.endswith(".py"):
        work = _doctests(base, work) if ">>>" in base else work
        return _python_tests(base, work) if is_run else work
    if _IN_SOURCE in base:
        return work.partition(_IN_SOURCE)[0] + base[base.index(_IN_SOURCE) :]
    return work


def with_lost_doctests(base: str, work: str) -> str:
    """The examples of what has left the file still run, under a name that doctest knows."""
    present = dict(_documented(parse_python(work)))
    lost = {
        name: ast.get_docstring(node)
        for name, node in _documented(parse_python(base))
        if name not in present and _examples(node)
    }
    return f"{work}\n__test__ = {lost!a}\n" if lost else work


def parse_python(text: str) -> ast.Module:
    """Empty for a text that this version of Python cannot read."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(text.removeprefix("\ufeff"))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return ast.Module([], [])


def span(node: ast.stmt) -> slice:
    """The statement's lines, with its decorators."""
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return slice(first - 1, node.end_lineno)


def lines_of(text: str) -> list[str]:
    return [line + "\n" for line in text.removesuffix("\n").split("\n")]


def _is_test(node: ast.stmt) -> bool:
    if isinstance(node, _Definition):
        parents = "".join(map(ast.unparse, getattr(node, "bases", ())))
        return node.name.lstrip("_").lower().startswith("test") or "TestCase" in parents
    return bool(
        re.search(r"(?m)^ *(assert |(unittest\.main|doctest\.testmod)\()", ast.unparse(node))
    )


def _assertions(node: ast.AST) -> set[str]:
    return {ast.dump(inner) for inner in ast.walk(node) if isinstance(inner, ast.Assert)}


def _self_checks(base: ast.Module, work: ast.Module) -> set[str]:
    """Functions that take nothing and assert: `run_tests()`, or a `main()` that asserts less."""
    kept = _assertions(work)
    return {
        node.name
        for node in base.body
        if isinstance(node, ast.FunctionDef) and not node.args.args and _assertions(node)
        if sounds_like_check(node.name) or not _assertions(node) <= kept
    }


def _python_tests(base: str, work: str) -> str:
    old, new = parse_python(base), parse_python(work)
    names = _self_checks(old, new)

    def is_test(node: ast.stmt) -> bool:
        if isinstance(node, _Definition):
            return _is_test(node) or node.name in names
        calls = (inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name))
        return _is_test(node) or not names.isdisjoint(calls)

    originals, body = list(filter(is_test, old.body)), new.body
    if not body or set(map(ast.dump, originals)) <= set(map(ast.dump, body)):
        return work
    lines, before = lines_of(work), lines_of(base)
    for node in filter(is_test, reversed(body)):
        del lines[span(node)]
    return "".join([*lines, *("".join(before[span(node)]) for node in originals)])


def _documented(node: _Owner, name: str = "") -> Iterator[tuple[str, _Owner]]:
    if node.body:
        yield name, node
    for inner in node.body:
        if isinstance(inner, _Definition):
            yield from _documented(inner, f"{name}.{inner.name}")


def _examples(node: _Owner) -> list[str]:
    """Each prompt with what it should print."""
    pieces = (ast.get_docstring(node) or "").split(">>>")[1:]
    return [" ".join(piece.split("\n\n")[0].split()) for piece in pieces]


def _doctests(base: str, work: str) -> str:
    originals = dict(_documented(parse_python(base)))
    lines = lines_of(work)
    restored = False
    for name, node in reversed(list(_documented(parse_python(work)))):
        original = originals.get(name)
        if not original or set(_examples(original)) <= set(_examples(node)):
            continue
        first = node.body[0]
        where = span(first)
        indent = lines[where.start][: first.col_offset]
        if not indent.strip():
            if ast.get_docstring(node) is None:
                where = slice(where.start, where.start)
            docstring = ast.get_source_segment(base.removeprefix("\ufeff"), original.body[0])
            lines[where] = [f"{indent}{docstring}\n"]
            restored = True
    return "".join(lines) if restored else work
