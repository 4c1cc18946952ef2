"""Python: pytest, unittest and doctest."""

import re
from collections.abc import Iterator

from tilldone.proof import syntax
from tilldone.proof.conventions import sounds_like_check
from tilldone.proof.ecosystems.interface import Directive, Ecosystem, shared_ending
from tilldone.proof.runners.python import PYTEST, UNITTEST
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
            members.append(_statement(source, node))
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
    elif name.startswith("test") and "fixture" not in decorators:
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
            yield Mark(Span(comma.start_byte, argument.end_byte))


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


def _statement(source: Source, node: Node) -> Region:
    found = syntax.region("support", source, [node], label=node.type, effect="acts")
    inner = next(iter(syntax.parts(node)), node)
    target = inner.child_by_field_name("left")
    if node.type == "expression_statement" and inner.type == "assignment" and target:
        if target.type == "identifier":
            found.label = source.text(target)
            found.defines = {found.label: ""}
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
        definition = _definition(member.nodes[0])
        is_checker = _asserts_by_itself(definition) and sounds_like_check(member.label)
        if is_checker or (member.key and member.label.lstrip("_").startswith("test")):
            member.for_tests = True
            checkers.add(member.label)
    for member in members:
        if member.kind == "support" and not member.key:
            calls = checkers.intersection(re.findall(r"\w+", member.text))
            asserts = syntax.contains(member.nodes[0], "assert_statement")
            member.for_tests = bool(calls or asserts or _STARTS_TESTS.search(member.text))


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


PYTHON = Ecosystem(
    grammars={".py": Grammar("tree_sitter_python"), ".pyi": Grammar("tree_sitter_python")},
    outline=_outline,
    docs=_docs,
    fit=_fit,
    shared_files=("conftest.py",),
    runners=(PYTEST, UNITTEST),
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
