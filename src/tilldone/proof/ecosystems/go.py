"""Go: go test."""

import re
from collections.abc import Iterator

from tilldone.proof import syntax
from tilldone.proof.ecosystems.interface import Directive, Ecosystem
from tilldone.proof.runners.go import GO_TEST
from tilldone.proof.syntax import Grammar, Mark, Node, Region, Source

# Finding tests

_GRAMMAR = Grammar("tree_sitter_go")
_TEST_NAME = re.compile(r"(Test|Benchmark|Fuzz|Example)(?![a-z])\w*")
_HOOK = re.compile(r"TestMain|init|(Setup|TearDown|Before|After)(Sub)?(Test|Suite)")
_BUILD_TAG = re.compile(r"//(go:build| ?\+build) ")
_SKIP_CALL = re.compile(r"\w+(\.T\(\))?\.Skip(f|Now)?\(")
_SPECS = ("var_spec", "const_spec", "type_spec", "type_alias")


def _outline(source: Source, is_run: bool) -> Region:
    members: list[Region] = []
    marks = []
    for node in source.root.named_children if is_run else ():
        if syntax.is_comment(node):
            if _BUILD_TAG.match(source.text(node)):
                marks.append(Mark(syntax.span_of(node)))
            elif source.text(node).startswith(("//go:debug", "//go:embed")):
                members.append(syntax.region("support", source, [node], label="comment"))
        elif node.type == "import_declaration":
            members += _imports(source, node)
        elif node.type in ("function_declaration", "method_declaration"):
            members.append(_function(source, node))
        else:
            members.append(_declaration(source, node))
    return syntax.whole_file(source, members, marks)


def _imports(source: Source, node: Node) -> Iterator[Region]:
    specs = list(syntax.outermost(node, lambda inner: inner.type == "import_spec"))
    for spec in specs:
        path = source.field(spec, "path")[1:-1]
        name = source.field(spec, "name") or re.sub(r"[/.]v\d+$", "", path).rpartition("/")[2]
        nodes = [node] if len(specs) == 1 else [spec]
        if name in ("_", "."):
            yield syntax.region("support", source, [spec], label=path, effect="acts")
        else:
            yield syntax.region("import", source, nodes, label=path, defines={name: path})


def _function(source: Source, node: Node) -> Region:
    name = source.field(node, "name")
    receiver = re.findall(r"\w+", source.field(node, "receiver"))[-1:]
    key = (*receiver, name)
    found = syntax.region("support", source, [node], key=key, label=".".join(key))
    found.defines = {found.label: ""}
    title = node.child_by_field_name("name")
    if _HOOK.fullmatch(name):
        found.effect = "acts"
    elif _TEST_NAME.fullmatch(name) and title:
        found.kind = "test"
        found.for_tests = True
        found.title = syntax.span_of(title)
        skips = syntax.outermost(node, lambda inner: _is_skip(source, inner))
        found.marks = [Mark(syntax.span_of(skip)) for skip in skips]
    return found


def _is_skip(source: Source, node: Node) -> bool:
    """Whether a statement does nothing but skip, perhaps on a condition."""
    if node.type == "if_statement" and not node.child_by_field_name("alternative"):
        inner = syntax.parts(node.child_by_field_name("consequence"))
        if len(inner) == 1 and inner[0].type == "statement_list":
            inner = syntax.parts(inner[0])
        if len(inner) == 1:
            node = inner[0]
    return node.type == "expression_statement" and bool(_SKIP_CALL.match(source.text(node)))


def _declaration(source: Source, node: Node) -> Region:
    specs = syntax.outermost(node, lambda inner: inner.type in _SPECS)
    names = [source.text(name) for spec in specs for name in spec.children_by_field_name("name")]
    found = syntax.region("support", source, [node], label=next(iter(names), node.type))
    found.defines = dict.fromkeys(set(names) - {"_"}, "")
    if node.type == "ERROR":
        found.effect = "acts"
    elif node.type == "var_declaration" and syntax.contains(node, "call_expression"):
        found.effect = "computes"
    return found


def _fit(test: Region, reported: str) -> int:
    """go says `TestName/subtest`. The methods of a suite are subtests of the test that runs it."""
    first, *subtests = reported.split("/")
    if len(test.key) == 1:
        return int(test.key[0] == first)
    return 2 * (test.key[-1] in subtests[:1])


GO = Ecosystem(
    grammars={".go": _GRAMMAR},
    outline=_outline,
    fit=_fit,
    shared_files=("_test.go",),
    runners=(GO_TEST,),
    directives=(
        Directive("golangci-lint", r"^//\s*nolint\b|^// Code generated .* DO NOT EDIT"),
        Directive("staticcheck golangci-lint", r"^//\s*lint:(file-)?ignore"),
        Directive("revive golangci-lint", r"\brevive:disable"),
        Directive("gosec golangci-lint", r"#nosec\b|\bgosec:disable"),
        Directive("go-test-coverage", r"\bcoverage-ignore"),
    ),
)
