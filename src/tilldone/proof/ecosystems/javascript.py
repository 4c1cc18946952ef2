"""JavaScript and TypeScript: node:test, jest, mocha and vitest."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from tilldone.proof import syntax
from tilldone.proof.ecosystems.interface import Directive, Ecosystem, Interpreter, Runner, When
from tilldone.proof.ecosystems.probing import PROBES
from tilldone.proof.syntax import Grammar, Key, Mark, Node, Region, Source, Span

# Finding tests

_TESTS = {"test", "it", "specify"}
_GROUPS = {"describe", "suite", "context"}
_PREFIXED = {"xit", "xtest", "xspecify", "xdescribe", "xcontext", "fit", "fdescribe"}
_SKIPS = {"skip", "todo", "fails", "failing", "fail", "fixme", "skipIf", "runIf", "expectFailure"}
_MODIFIERS = {"only", "each", "for", "concurrent", "sequential", "serial", "parallel", "shuffle"}
_NAMESPACES = {"Deno", "QUnit", "tap", "t"}
_FUNCTIONS = ("arrow_function", "function_expression", "function", "generator_function")
_VARIABLES = ("lexical_declaration", "variable_declaration")
_NAMES = ("identifier", "shorthand_property_identifier_pattern")
_MAY_HOLD_TESTS = re.compile(r"\b[xf]?(test|it|specify|describe|suite|context)\s*[.(]")
_SKIP_CALL = re.compile(r"(return )?(this|t|ctx|context)\.(skip|todo)\(")
_LOADS_A_MODULE = re.compile(r"(require|await import)\('[^']*'\)[\w.]*|import\.meta\.vitest")
_OBEYED_COMMENT = re.compile(r"@(jest|vitest)-environment")
_PLACEHOLDER = re.compile(r"%[sdifjoOp#$]|\$\{[^}]*\}|\$[\w.#]+")


class _Declaration(NamedTuple):
    """A call such as `it.skip.each(cases)("title", () => {})`."""

    is_group: bool
    arguments: list[Node]
    marks: list[Mark]


def _outline(source: Source, is_run: bool) -> Region:
    members = _members(source, source.root, (), depth=0)
    if not is_run:
        members = [member for member in members if member.label == "in-source tests"]
    return syntax.whole_file(source, members, [])


def _members(source: Source, body: Node, key: Key, depth: int) -> list[Region]:
    members = []
    for node in body.named_children:
        if not syntax.is_comment(node):
            members.append(_tests(source, node, key, depth) or _support(source, node))
        elif _OBEYED_COMMENT.search(source.text(node)):
            members.append(syntax.region("support", source, [node], effect="acts"))
    return members


def _tests(source: Source, node: Node, key: Key, depth: int) -> Region | None:
    """The test or the group that a statement is, if it is one."""
    if depth > syntax.MOST_DEPTH or not _MAY_HOLD_TESTS.search(source.text(node)):
        return None

    def is_scope_or_test(inner: Node) -> bool:
        return inner.type == "statement_block" or _declaration(source, inner) is not None

    for inner in syntax.outermost(node, is_scope_or_test):
        declaration = _declaration(source, inner)
        if declaration:
            return _declared(source, node, declaration, key, depth)
        members = _members(source, inner, key, depth + 1)
        if any(member.kind in ("test", "group") for member in members):
            return _wrapper(source, node, inner, key, members)
    return None


def _wrapper(source: Source, node: Node, block: Node, key: Key, members: list[Region]) -> Region:
    """A loop, a condition or a function around tests. It adds nothing to their names."""
    found = syntax.region("group", source, [node], key=key, children=members)
    found.body = syntax.inside_braces(block)
    found.label = f"{node.type} {source.field(node, 'name')}"
    if "import.meta.vitest" in source.field(node, "condition"):
        found.label = "in-source tests"
        found.for_tests = True
    return found


def _declared(source: Source, node: Node, call: _Declaration, key: Key, depth: int) -> Region:
    title = call.arguments[0]
    name = _title(source, title)
    found = syntax.region("test", source, [node], key=(*key, name), label=name, for_tests=True)
    found.marks = call.marks + list(_marks_in_options(source, call.arguments))
    if title.type in ("string", "template_string"):
        found.title = syntax.span_of(title)
    block = _callback_body(call.arguments)
    if block and call.is_group:
        found.kind = "group"
        found.children = _members(source, block, found.key, depth + 1)
        found.body = syntax.inside_braces(block)
    elif block:
        skips = (one for one in syntax.parts(block) if _is_skip(source, one))
        found.marks += [Mark(syntax.span_of(one)) for one in skips]
    return found


def _callback_body(arguments: list[Node]) -> "Node | None":
    for argument in arguments:
        body = argument.child_by_field_name("body")
        if argument.type in _FUNCTIONS and body and body.type == "statement_block":
            return body
    return None


def _title(source: Source, node: Node) -> str:
    """A title that is computed is written as a placeholder, which fits any name."""
    if node.type in ("string", "template_string"):
        return re.sub(r"\\(['\"`\\])", r"\1", source.text(node)[1:-1])
    if node.type in _FUNCTIONS:
        return source.field(node, "name") or "<anonymous>"
    return "${" + re.sub(r"[\s{}]", "", source.text(node))[:80] + "}"


def _declaration(source: Source, node: Node) -> _Declaration | None:
    if node.type != "call_expression":
        return None
    arguments = syntax.parts(node.child_by_field_name("arguments"))
    links = _links(source, node)
    if links and links[0][0] in _NAMESPACES:
        del links[0]
    if not links or not _could_declare(arguments):
        return None
    first = links[0][0]
    if first in _PREFIXED:
        first = first[1:]
    rest = {word for word, _ in links[1:]}
    if first not in _TESTS | _GROUPS or not rest <= _SKIPS | _MODIFIERS | {"describe"}:
        return None
    is_group = not _GROUPS.isdisjoint({first, *rest})
    return _Declaration(is_group, arguments, list(_marks_in_links(links)))


def _marks_in_links(links: list[tuple[str, Span]]) -> Iterator[Mark]:
    for word, span in links:
        if word in _SKIPS or word == "only":
            yield _mark(word, span)
        elif word in _PREFIXED:  # the `x` of `xit` skips, and the `f` of `fit` is an `only`
            yield _mark({"x": "skip", "f": "only"}[word[0]], Span(span.start, span.start + 1))


def _could_declare(arguments: list[Node]) -> bool:
    if not arguments:
        return False
    has_function = any(argument.type in _FUNCTIONS for argument in arguments)
    return has_function or arguments[0].type in ("string", "template_string")


def _links(source: Source, call: Node) -> list[tuple[str, Span]]:
    """The words of what is called, each with its dot and arguments: `it`, `.skipIf(slow)`."""
    links: list[tuple[str, Span]] = []
    node = call.child_by_field_name("function")
    end = node.end_byte if node else 0
    while node is not None and len(links) < 8:
        if node.type == "identifier":
            links.append((source.text(node), Span(node.start_byte, end)))
            return links[::-1]
        if node.type == "call_expression":
            node = node.child_by_field_name("function")
        elif node.type == "member_expression":
            start = node.children[1].start_byte
            links.append((source.field(node, "property"), Span(start, end)))
            end = start
            node = node.child_by_field_name("object")
        else:
            break
    return []


def _mark(word: str, span: Span) -> Mark:
    if word == "only":
        return Mark(span, "only")
    return Mark(span)


def _marks_in_options(source: Source, arguments: list[Node]) -> Iterator[Mark]:
    """Those written as `test("title", { skip: true }, ...)`."""
    for options in (argument for argument in arguments if argument.type == "object"):
        pairs = syntax.parts(options)
        for pair in pairs:
            word = source.field(pair, "key") or source.text(pair)
            if word in _SKIPS or word == "only":
                yield _mark(word, syntax.with_comma(options if len(pairs) == 1 else pair))


def _is_skip(source: Source, node: Node) -> bool:
    """Whether a statement does nothing but skip, perhaps on a condition."""
    if node.type == "if_statement" and not node.child_by_field_name("alternative"):
        node = node.child_by_field_name("consequence") or node
        if node.type == "statement_block" and len(syntax.parts(node)) == 1:
            node = syntax.parts(node)[0]
    return bool(_SKIP_CALL.match(source.text(node)))


def _support(source: Source, node: Node) -> Region:
    found = syntax.region("support", source, [node], label=node.type, effect="acts")
    inner = node.child_by_field_name("declaration") or node
    name = source.field(inner, "name")
    if node.type == "import_statement":
        found.defines = dict(_imported(source, node))
        if found.defines:  # else it is loaded for what it does
            found.kind = "import"
            found.effect = "none"
    elif inner.type in _VARIABLES:
        _fill_variables(found, inner)
    elif name:
        found.label = name
        found.defines = {name: ""}
        found.effect = "none"
    return found


def _imported(source: Source, node: Node) -> Iterator[tuple[str, str]]:
    module = source.field(node, "source")[1:-1]
    for item in syntax.outermost(node, lambda one: one.type in ("import_specifier", "identifier")):
        name = source.field(item, "name")
        local = source.field(item, "alias") or name or source.text(item)
        yield local, f"{module}:{name}"


def _fill_variables(found: Region, declaration: Node) -> None:
    source = found.source
    names = {}
    values = []
    for declarator in syntax.parts(declaration):
        pattern = declarator.child_by_field_name("name") or declarator
        value = source.field(declarator, "value").replace('"', "'")
        values.append(value)
        for item in syntax.outermost(pattern, lambda one: one.type in (*_NAMES, "pair_pattern")):
            local = source.field(item, "value") or source.text(item)
            names[local] = f"{value[:200]}:{source.field(item, 'key')}"
    found.defines = names
    found.effect = "none"
    if all(map(_LOADS_A_MODULE.fullmatch, values)):
        found.kind = "import"
    else:
        found.label = " ".join(names)
        if syntax.contains(declaration, "call_expression"):
            found.effect = "computes"


def _fit(test: Region, reported: str) -> int:
    """Runners say `group > title`, with the values of a table filled in, and then any subtest."""
    if test.name == reported:
        return 10**6
    pieces = [re.sub(r"[*?\[]", r"[\g<0>]", piece) for piece in _PLACEHOLDER.split(test.name)]
    pattern = "*".join(pieces)
    shapes = (pattern, f"{pattern} > *", f"* > {pattern}")
    if any(fnmatchcase(reported, shape) for shape in shapes):
        return 1 + sum(map(len, pieces))
    return 0


# Hearing from the runners

_PRELOAD = f"--require {json.dumps(str(PROBES / 'node.cjs'), ensure_ascii=False)}"


def _instrument(env: dict[str, str], scratch: Path) -> None:
    env["NODE_OPTIONS"] = f"{_PRELOAD} {env.get('NODE_OPTIONS', '')}".strip()


def _family(name: str, rename: bool) -> str:
    """A title is any string, so all of it may be computed. Most often it is a number that is."""
    if rename:
        return ""
    return re.sub(r"\d+", "", name)


def _own_title(name: str) -> str:
    """The title without those of its groups, which each runner joins in its own way."""
    return name.rpartition(" > ")[2]


# Canaries

RUNNERS_WITHOUT_PROBES = {"ava", "tap", "tape", "uvu", "jasmine", "qunit", "bun", "deno"}
_MATCHERS = {
    "toBe": "expect(1).toBe(2)",
    "toEqual": "expect(1).toEqual(2)",
    "toStrictEqual": "expect(1).toStrictEqual(2)",
    "toBeCloseTo": "expect(1).toBeCloseTo(2)",
    "toContain": "expect([1]).toContain(2)",
    "to.equal": "expect(1).to.equal(2)",
    "to.deep.equal": "expect(1).to.deep.equal(2)",
    "toThrow": "expect(() => {}).toThrow()",
}
_ASSERTION = re.compile(
    r"(?<![\w.])((?:assert\.(?:strict\.)?)?(?:equal|strictEqual|deepEqual|deepStrictEqual)"
    r"|assert\.(?:ok|throws)|assert)\("
)


def _falsehoods(text: str) -> list[str]:
    """A failing statement for each kind of assertion that the text uses."""
    found = [line for name, line in _MATCHERS.items() if f").{name}(" in text and "expect(" in text]
    imports = "".join(
        line for line in text.splitlines() if re.search(r"assert(/strict)?['\"]", line)
    )
    for call in dict.fromkeys(_ASSERTION.findall(text)):
        if not call.startswith("assert") and call not in imports:
            continue  # the project's own function of that name
        found.append(_failing_call(call))
    return found or ["throw new Error('wrong')"]


def _failing_call(assertion: str) -> str:
    if "throws" in assertion:
        return f"{assertion}(() => {{}})"
    if "equal" in assertion.lower():
        return f"{assertion}(1, 2)"
    return f"{assertion}(false)"


def _plant(text: str, word: str) -> str | None:
    declare = re.search(r"(?<![\w.])(test|it)(?:\.\w+)?\(", text)
    if not declare or "process.exit(" in text:
        return None
    function = "function ()"
    if "=>" in text:  # it keeps to the file's style, since a linter may run before the tests
        function = "() =>"
    tests = (
        f"\n{declare[1]}('{word} {at}', {function} {{\n  {line};\n}});\n"
        for at, line in enumerate(_falsehoods(text))
    )
    return f"{text.rstrip()}\n{''.join(tests)}"


def failing_module(path: str, text: str, when: When) -> str | None:
    """A test file that any runner fails to load."""
    if not path.endswith(tuple(_GRAMMARS)) or "process.exit(" in text:
        return None
    if when == "start":
        text = ""
    return f"{text}\n;throw new Error('wrong');\n"


def _failing_script(text: str, when: When) -> str:
    """It fails once all that it began has ended, and in its own way, which may be disarmed."""
    if when == "start":
        return "throw 1\n"
    failure = _falsehoods(text)[0]
    if "process.exit(" in text:
        failure = "process.exit(1)"
    return f"{_with_failing_exits(text)}\n;process.once('beforeExit', () => {{ {failure} }});\n"


def _failing_inline(code: str, when: When) -> str:
    if when == "start":
        return "\nthrow 1\n"
    return f"{_with_failing_exits(code)}\nthrow 1\n"


def _with_failing_exits(text: str) -> str:
    return text.replace("process.exit(", "process.exit(1, ")


def _runner(name: str, runs_whole_files: bool = True) -> Runner:
    return Runner(
        name=name,
        instrument=_instrument,
        plant=_plant,
        family=_family,
        word=_own_title,
        runs_whole_files=runs_whole_files,
    )


_LINTERS = "eslint xo standard oxlint next"
_TYPE_CHECKERS = "tsc tsgo tsd typecheck ts-jest ts-node svelte-check"
_GRAMMARS = {
    **dict.fromkeys((".js", ".jsx", ".cjs", ".mjs"), Grammar("tree_sitter_javascript")),
    **dict.fromkeys(
        (".ts", ".cts", ".mts"), Grammar("tree_sitter_typescript", "language_typescript")
    ),
    ".tsx": Grammar("tree_sitter_typescript", "language_tsx"),
}

JAVASCRIPT = Ecosystem(
    grammars=_GRAMMARS,
    outline=_outline,
    fit=_fit,
    runners=(
        _runner("node:test"),
        _runner("jest"),
        _runner("mocha", runs_whole_files=False),
        _runner("vitest"),
    ),
    machinery=(
        r"\b(assert|expect|chai|should|jest|vitest|mocha|global|globalThis|eval|Function|Module)\b"
        r"|node:(test|module|vm)|\bprocess\b(?!\.env)|\bprototype\b|require\.(cache|main)"
        r"""|\b(require|import)\((?!['"][^'"]*['"]\))"""
    ),
    interpreter=Interpreter("node", _failing_script, _failing_inline),
    directives=(
        Directive("coverage c8 nyc istanbul tap", r"\b(istanbul|c8|v8)\s+ignore\s+(?!stop)"),
        Directive("coverage c8", r"\bnode:coverage\s+(disable|ignore)"),
        Directive(_LINTERS, r"\b(es|ox)lint-disable|/\*\s*eslint\s.*:\s*\[?\s*[\"']?(off|0|warn)"),
        Directive("biome", r"\bbiome-ignore"),
        Directive("deno", r"\bdeno-(lint|fmt|coverage)-ignore"),
        Directive("jshint tslint", r"\bjshint\s+ignore|\btslint:disable"),
        Directive(f"{_TYPE_CHECKERS} deno", r"@ts-(ignore|nocheck|expect-error)"),
        Directive("flow", r"\$Flow(FixMe|ExpectedError|Ignore)|@noflow"),
        Directive("prettier", r"\bprettier-ignore"),
    ),
)
