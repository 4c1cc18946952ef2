"""Python: pytest, unittest and doctest."""

import ast
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from tilldone.proof import syntax
from tilldone.proof.conventions import sounds_like_check
from tilldone.proof.ecosystems.interface import (
    UNNAMED,
    Directive,
    Ecosystem,
    Interpreter,
    Runner,
    When,
    shared_ending,
)
from tilldone.proof.ecosystems.probing import PROBES, stand_in
from tilldone.proof.ecosystems.python_source import first_line, lines_of, parse_python
from tilldone.proof.report import Event
from tilldone.proof.syntax import Effect, Example, Grammar, Key, Mark, Node, Region, Source, Span

# Finding tests

_DEFINITIONS = ("function_definition", "class_definition")
_MODULE_DOCS = ("the module's doctest",)
_MARK = re.compile(
    r"@?(\w+\.)*(skip|skipif|skipIf|skipUnless|xfail|expectedFailure\w*)\s*(\(.*\))?", re.S
)
_SKIPS = re.compile(
    r"(pytest\.(skip|xfail|importorskip)|self\.skipTest|raise (unittest\.)?SkipTest)\b"
)
_FIXTURE = re.compile(r"^\s*@[\w.]*fixture\b", re.M)
_HOOK = re.compile(r"pytest_\w+|(async)?(set_?up|tear_?down)\w*|load_tests|__\w+__", re.I)
_OVERRIDES = re.compile(r"assert[A-Z]\w*|fail\w*|run|debug|subTest|_call\w+|doCleanups")
_SETTING = re.compile(r"pytest\w+|collect_ignore\w*|__test__|__unittest\w+|failureException")
_STARTS_TESTS = re.compile(r"^\s*(unittest\.main|doctest\.testmod)\(", re.M)
_SKIPS_EXAMPLE = re.compile(r"#\s*doctest:\s*\+SKIP\b")


def _outline(source: Source, is_run: bool) -> Region:
    if not is_run:
        return syntax.whole_file(source, [], [])
    children, marks = _members(source, source.root, ())
    _note_self_checks(source, children)
    return syntax.whole_file(source, children, marks)


def _members(source: Source, body: Node, key: Key) -> tuple[list[Region], list[Mark]]:
    """The regions of a module or a class, and the marks that apply to them all."""
    members = []
    marks = []
    for node in syntax.parts(body):
        if _is_skip(source, node):
            marks.append(Mark(syntax.span_of(node)))
        elif _definition(node).type in _DEFINITIONS:
            members.append(_defined(source, node, key))
        elif node.type in ("import_statement", "import_from_statement"):
            members.append(_import(source, node))
        else:
            members.append(_statement(source, node, key))
    return members, marks


def _definition(node: Node) -> Node:
    """The function or class under any decorators."""
    return node.child_by_field_name("definition") or node


def _defined(source: Source, node: Node, outer: Key) -> Region:
    definition = _definition(node)
    name = source.field(definition, "name")
    found = syntax.region("support", source, [node], key=(*outer, name), label=name)
    found.defines = {name: ""}
    decorators = source.text(Span(node.start_byte, definition.start_byte))
    if definition.type == "class_definition":
        _fill_class(found, definition)
    elif name.startswith("test") and not _FIXTURE.search(decorators):
        found.kind = "test"
        found.for_tests = True
        found.marks = _skips_in_body(source, definition)
    elif _is_hook(name, decorators, in_class=bool(outer)):
        found.effect = "acts"
    title = definition.child_by_field_name("name")
    if found.kind != "support" and title:
        found.title = syntax.span_of(title)
        found.marks += _marks_in_decorators(source, node)
    return found


def _is_hook(name: str, decorators: str, in_class: bool) -> bool:
    if re.search(r"\bautouse\s*=(?!\s*False)|\bname\s*=", decorators):
        return True
    return bool(_HOOK.fullmatch(name) or (in_class and _OVERRIDES.fullmatch(name)))


def _fill_class(found: Region, definition: Node) -> None:
    """Makes a class a group if it is named like one or holds tests, as a mixin does."""
    source = found.source
    body = definition.child_by_field_name("body")
    if body is None or len(found.key) > syntax.MOST_DEPTH:
        return
    members, marks = _members(source, body, found.key)
    parents = source.field(definition, "superclasses")
    found.for_tests = found.label.startswith("Test") or "TestCase" in parents
    if found.for_tests or any(member.kind in ("test", "group") for member in members):
        found.kind = "group"
        found.children = members
        found.marks = marks
        found.body = syntax.span_of(body)


def _marks_in_decorators(source: Source, node: Node) -> Iterator[Mark]:
    for decorator in syntax.parts(node):
        if decorator.type != "decorator":
            continue
        if _MARK.fullmatch(source.text(syntax.parts(decorator)[0])):
            yield Mark(syntax.span_of(decorator))
        else:
            yield from _marks_of_cases(source, decorator)


def _marks_of_cases(source: Source, node: Node) -> Iterator[Mark]:
    """Those written as `pytest.param(1, marks=pytest.mark.xfail)`."""
    for argument in syntax.outermost(node, lambda inner: inner.type == "keyword_argument"):
        value = source.field(argument, "value").strip("[]")
        comma = argument.prev_sibling
        if source.field(argument, "name") == "marks" and _MARK.fullmatch(value) and comma:
            values = "".join(source.text(one) for one in syntax.parts(argument.parent)[:-1])
            yield Mark(Span(comma.start_byte, argument.end_byte), case=f"case {values}: ")


def _skips_in_body(source: Source, function: Node) -> list[Mark]:
    statements = syntax.parts(function.child_by_field_name("body"))
    skips = [Mark(syntax.span_of(node)) for node in statements if _is_skip(source, node)]
    if len(skips) == len(statements):  # without them, no test would be left
        return []
    return skips


def _is_skip(source: Source, node: Node) -> bool:
    """Whether a statement does nothing but skip, perhaps on a condition."""
    if node.type == "if_statement" and not node.child_by_field_name("alternative"):
        inner = syntax.parts(node.child_by_field_name("consequence"))
        return len(inner) == 1 and bool(_SKIPS.match(source.text(inner[0])))
    text = source.text(node)
    name, _, value = text.partition("=")
    if name.strip() == "pytestmark":
        return bool(_MARK.fullmatch(value.strip().strip("[]").strip()))
    return bool(_SKIPS.match(text))


def _import(source: Source, node: Node) -> Region:
    module = source.field(node, "module_name")
    names = {}
    for item in node.children_by_field_name("name"):
        if item.type == "aliased_import":
            names[source.field(item, "alias")] = f"{module}:{source.field(item, 'name')}"
        else:
            name = source.text(item).partition(".")[0]
            names[name] = f"{module}:{name}"
    if not names:  # `import *` may replace any name
        return syntax.region("support", source, [node], label=node.type, effect="acts")
    return syntax.region("import", source, [node], label=f"import {module}", defines=names)


def _statement(source: Source, node: Node, outer: Key) -> Region:
    found = syntax.region("support", source, [node], label=node.type, effect="acts")
    inner = next(iter(syntax.parts(node)), node)
    target = inner.child_by_field_name("left")
    if node.type == "expression_statement" and inner.type == "assignment" and target:
        if target.type == "identifier":
            found.label = source.text(target)
            found.defines = {found.label: ""}
            if outer:
                found.key = (*outer, found.label)
            found.effect = _effect_of_assignment(found.label, found.text, inner)
            found.marks = list(_marks_of_cases(source, inner))
    elif _is_for_readers(source, node):
        found.kind = "import"  # of nothing, so that it may change freely
        found.effect = "none"
    return found


def _is_for_readers(source: Source, node: Node) -> bool:
    """Whether a statement does nothing when the tests run."""
    if node.type == "if_statement" and not node.child_by_field_name("alternative"):
        return source.field(node, "condition") in ("TYPE_CHECKING", "typing.TYPE_CHECKING")
    return node.type in ("pass_statement", "future_import_statement") or _is_docstring(node)


def _is_docstring(node: Node) -> bool:
    kinds = [inner.type for inner in syntax.parts(node)]
    is_string = node.type == "expression_statement" and kinds == ["string"]
    return is_string and not syntax.contains(node, "interpolation")


def _effect_of_assignment(name: str, text: str, node: Node) -> Effect:
    if _SETTING.fullmatch(name) or "importorskip" in text:
        return "acts"
    if syntax.contains(node, "call"):
        return "computes"
    return "none"


def _note_self_checks(source: Source, members: list[Region]) -> None:
    """Finds what a script checks itself with: `assert`, a `run_tests()`, and the calls to it."""
    checkers = set()
    for member in members:
        if _is_checker(member):
            member.for_tests = True
            checkers.add(member.label)
    for member in members:
        if member.kind == "support" and not member.key:
            calls = checkers.intersection(re.findall(r"\w+", member.text))
            asserts = syntax.contains(member.nodes[0], "assert_statement")
            member.for_tests = bool(calls or asserts or _STARTS_TESTS.search(member.text))


def _is_checker(member: Region) -> bool:
    if member.key and member.label.lstrip("_").startswith("test"):
        return True
    return _asserts_by_itself(_definition(member.nodes[0])) and sounds_like_check(member.label)


def _asserts_by_itself(node: Node) -> bool:
    """Whether it is a function that takes nothing and asserts."""
    if node.type != "function_definition" or syntax.parts(node.child_by_field_name("parameters")):
        return False
    return syntax.contains(node, "assert_statement")


def _docs(source: Source, is_run: bool) -> Iterator[Region]:
    owners: list[tuple[Key, Node | None]] = [((), source.root)]
    for key, body in owners:  # which grows as definitions are found
        statements = syntax.parts(body)
        if statements:
            yield _docstring(source, key or _MODULE_DOCS, statements[0])
        for definition in map(_definition, statements):
            if definition.type in _DEFINITIONS:
                name = source.field(definition, "name")
                owners.append(((*key, name), definition.child_by_field_name("body")))
    if is_run:
        yield from _asserting_programs(source)


def _docstring(source: Source, key: Key, first: Node) -> Region:
    found = syntax.region("doctest", source, [first], key=key, label="docstring")
    if not _is_docstring(first):
        found.span = Span(first.start_byte, first.start_byte)
        return found
    examples = []
    for piece in re.split(r"(?m)^[ \t]*>>>", re.sub(r"^\w?[\"']+|[\"']{3}$", "", found.text))[1:]:
        example = re.split(r"\n\s*\n", piece)[0]
        text = " ".join(_SKIPS_EXAMPLE.sub("", example).split())
        examples.append(Example(text, skipped=bool(_SKIPS_EXAMPLE.search(example))))
    found.examples = tuple(examples)
    return found


def _asserting_programs(source: Source) -> Iterator[Region]:
    """A `main()` that asserts is the work and a check at once, so its assertions must stay."""
    for node in syntax.parts(source.root):
        name = source.field(node, "name")
        if node.type != "function_definition" or sounds_like_check(name):
            continue
        found = syntax.region("doctest", source, [node], key=(name,), label="assertions")
        if _asserts_by_itself(node) and not name.startswith("test"):
            asserts = syntax.outermost(node, lambda inner: inner.type == "assert_statement")
            texts = (re.sub(r"[\s'\"]", "", source.text(one)) for one in asserts)
            found.examples = tuple(map(Example, texts))
        yield found


def _fit(test: Region, reported: str) -> int:
    """pytest says `Class::test[case]`, unittest `Class.test`, and doctest `package.module.f`."""
    names = re.split(r"::|\.", re.split(r"[\[ ]", reported)[0])
    if test.key == _MODULE_DOCS:
        return int(not names[-1].startswith("test"))
    shared = shared_ending(test.key, names)
    if not shared:
        return 0
    return 2 * shared + (shared == len(test.key))


# Hearing from the runners

NO_TESTS_STATUS = 5  # of both pytest and unittest
_PROBE = str(PROBES / "python")
# `PYTHONPATH=src pytest` drops the probe, so these programs put it back.
_PROGRAMS = ("python", "python3", "pytest", "coverage", "uv", "poetry")
_KEEP_PROBE = f"""probe={shlex.quote(_PROBE)}
case $PYTHONPATH in "$probe"*) ;; *) export PYTHONPATH="$probe${{PYTHONPATH:+:$PYTHONPATH}}";; esac
exec "$program" "$@"
"""
_PYTEST_SUMMARY = re.compile(r"^=* ?((?:\d{1,6} [a-z]+(?:, )?){1,9}) in [\d.]+s", re.M)
_UNITTEST_SUMMARY = re.compile(r"^Ran (\d{1,6}) tests? in [\d.]+s\n\n(?:OK|FAILED)(.*)", re.M)


def _instrument(env: dict[str, str], scratch: Path) -> None:
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (_PROBE, env.get("PYTHONPATH"))))
    stand_in(env, scratch, _PROGRAMS, _KEEP_PROBE)


def _method_name(reported: str) -> str:
    return reported.rpartition(".")[2]


def _counted(runner: str, counts: Counter[str]) -> Iterator[Event]:
    yield Event(runner, "loaded")
    kinds = (kind for kind in ("passed", "failed", "skipped") for _ in range(counts[kind]))
    for number, kind in enumerate(kinds, 1):
        yield Event(runner, kind, "", f"{UNNAMED}{number}")
    if counts["error"] or counts["errors"]:
        yield Event(runner, "broken")


def _pytest_summary(output: str) -> Iterator[Event]:
    for line in _PYTEST_SUMMARY.findall(output)[-1:]:
        counts = Counter({word: int(n) for n, word in re.findall(r"(\d+) ([a-z]+)", line)})
        yield from _counted("pytest", counts)


def _unittest_summary(output: str) -> Iterator[Event]:
    for total, rest in _UNITTEST_SUMMARY.findall(output)[-1:]:
        said = Counter({word: int(n) for word, n in re.findall(r"\b([a-z]+)=(\d{1,6})", rest)})
        skipped = min(int(total), said["skipped"])
        failed = min(int(total) - skipped, said["failures"] + said["errors"])
        passed = int(total) - failed - skipped
        yield from _counted("unittest", Counter(passed=passed, failed=failed, skipped=skipped))


# Canaries

_MAIN = re.compile(r"^(if __name__ ?==|(unittest\.)?main\()", re.M)
_FALSEHOODS = (
    ("assertEqual", "1, 2"), ("assertNotEqual", "1, 1"), ("assertAlmostEqual", "1, 2"),
    ("assertTrue", "0"), ("assertFalse", "1"), ("assertIs", "1, None"), ("assertIsNone", "1"),
    ("assertIn", "1, []"), ("assertRaises", "KeyError, int"), ("assertListEqual", "[1], [2]"),
    ("assertDictEqual", "{1: 1}, {}"), ("assertGreater", "1, 2"), ("assertLess", "2, 1"),
)  # fmt: skip
_EXIT = re.compile(r"(?<![\w.])(?<!def )((sys\.|os\._)?exit|quit|SystemExit)\(")
_HANDS_OVER = re.compile(r"\.main\(|\bexecv|runpy|raise SystemExit$", re.M)
_LAST_CALL = re.compile(  # `run()` or `exit(run())`
    r"(?>(?:(?:sys\.|raise System)?[eE]xit\((?=[\w.]+\(\)\)$))?)"
    r"(?!print\(|(?:sys\.)?exit\()([\w.]+)\("
)


def _plant(text: str, word: str) -> str | None:
    """One test for each kind of assertion that the file uses, since any one may be disarmed."""
    if "def test" not in text:
        return None
    if "TestCase" in text or "self.assert" in text:
        planted = _failing_class(text, word)
    else:
        planted = _failing_functions(text, word)
    main = _MAIN.search(text)
    if main:
        return f"{text[: main.start()]}{planted}\n\n{text[main.start() :]}"
    return f"{text.rstrip()}\n\n\n{planted}"


def _failing_class(text: str, word: str) -> str:
    parent = '__import__("unittest").TestCase'
    existing = re.search(r"^class \w+\(([\w.]*TestCase)\)", text, re.M)
    if existing:
        parent = existing[1]
    used = [f"self.{name}({args})" for name, args in _FALSEHOODS if f".{name}(" in text]
    tests = [
        f"    def test_{word}_{at}(self):\n        {line}\n"
        for at, line in enumerate(used or ["self.assertEqual(1, 2)"])
    ]
    # unittest goes by the alphabet, and this name comes last.
    return f"class Zz{word}({parent}):\n" + "\n".join(tests)


def _failing_functions(text: str, word: str) -> str:
    tests = [f'def test_{word}():\n    assert len("{word}") == 0\n']
    if "pytest.raises(" in text:
        tests.append(
            f"def test_{word}_raises():\n    with pytest.raises(KeyError):\n        pass\n"
        )
    if "pytest.approx(" in text:
        tests.append(f"def test_{word}_approx():\n    assert pytest.approx(1) == 2\n")
    return "\n\n".join(tests)


def failing_doctest(path: str, text: str, when: When) -> str | None:
    """A module or a document for `python -m doctest`, with an example that fails."""
    if when == "start":
        text = ""
    if path.endswith(".py"):  # doctest goes by the alphabet, and this name comes last
        return f'{text}\n\ndef zzz():\n    """\n    >>> 1\n    2\n    """\n'
    return f"{text}\n\n>>> 1\n2\n"


def _failing_script(text: str, when: When) -> str | None:
    """The script with every exit of its own made a failure, and with a failure at its end."""
    if when == "start":
        return "raise SystemExit(1)\n"
    body = parse_python(text).body
    if not body:
        return None
    last = body[-1]
    if isinstance(last, ast.If) and "__name__" in ast.unparse(last.test):
        last = last.body[-1]
    lines = lines_of(_EXIT.sub(r"(lambda *_: \1(1))(", text))
    if _may_never_return(last, text):  # so the failure has to come just before it
        at = first_line(last)
        indent = lines[at][: last.col_offset]
        if indent.strip() or _HANDS_OVER.search("".join(lines[:at])):
            return None
        lines.insert(at, f"{indent}raise SystemExit(1)\n")
    # It ends by the script's own way out, since that is the one that may have been disarmed.
    if "sys.exit(" in text:
        return "".join(lines) + "import sys; sys.exit(1)\n"
    return "".join(lines) + "raise SystemExit(1)\n"


def _may_never_return(last: ast.stmt, text: str) -> bool:
    """Whether a script's last step hands over to code from elsewhere, which may rightly exit."""
    called = _LAST_CALL.match(ast.unparse(last))
    if called and f"def {called[1]}(" not in text:
        return True
    return bool(_HANDS_OVER.search(text))


PYTEST = Runner(
    name="pytest",
    instrument=_instrument,
    plant=_plant,
    runs_whole_files=False,
    summary=_pytest_summary,
)
UNITTEST = Runner(
    name="unittest",
    instrument=_instrument,
    plant=_plant,
    runs_whole_files=False,
    word=_method_name,
    summary=_unittest_summary,
)
PYTHON = Ecosystem(
    grammars={".py": Grammar("tree_sitter_python"), ".pyi": Grammar("tree_sitter_python")},
    outline=_outline,
    docs=_docs,
    fit=_fit,
    shared_files=("conftest.py",),
    runners=(PYTEST, UNITTEST),
    machinery=(
        r"unittest|pytest|doctest|TestCase|assert[A-Z_]|\bmodules\b|builtins|__import__|importlib"
        r"|\b(exec|eval)\b|atexit|\b_exit\b|_getframe|f_back|globals_*\b|\binspect\b|\bgc\b"
        r"|set(trace|profile)|__subclasses__|ctypes"
    ),
    interpreter=Interpreter("python", _failing_script, _failing_script),
    directives=(
        Directive("coverage cov", r"(?i)pragma[:\s]?\s*no\s*(cover|branch)"),
        Directive("ruff flake8 pycodestyle pydocstyle pylama", r"(?i)\bnoqa\b"),
        Directive("ruff", r"\bruff:\s*(disable|ignore|file-ignore)"),
        Directive("pylint", r"\bpylint:\s*(disable|skip-file)"),
        Directive("mypy pyright basedpyright ty pyre pyrefly pytype", r"\btype:\s*ignore"),
        Directive("mypy", r"\bmypy:\s*(ignore|disable|allow|no-|[\w-]+\s*=\s*False)"),
        Directive("pyright basedpyright", r"\bpyright:\s*(ignore|basic|\w+\s*=\s*(false|none))"),
        Directive("ty pyrefly pyre", r"\b(ty|pyrefly):\s*ignore|\bpyre-(ignore|fixme)"),
        Directive("bandit", r"\bnosec\b"),
        Directive("black ruff yapf", r"\bfmt:\s*(off|skip)|\byapf:\s*disable"),
        Directive("isort ruff", r"\bisort:\s*(skip|off)"),
    ),
)
