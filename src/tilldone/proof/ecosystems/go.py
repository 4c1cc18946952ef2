"""Go: go test."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache

from tilldone.proof import syntax
from tilldone.proof.ecosystems.interface import Directive, Ecosystem, Runner
from tilldone.proof.ecosystems.probing import relay
from tilldone.proof.report import Report
from tilldone.proof.syntax import Grammar, Mark, Node, Region, Source
from tilldone.proof.trees import Tree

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


# Hearing from the runner

_FOR_A_PLATFORM = re.compile(
    r"^[_.]|_(linux|darwin|windows|\w*bsd|plan9|solaris|aix|android|ios|js|wasi?[mp]1?|zos|illumos"
    r"|dragonfly|386|amd64|arm|arm64|ppc64\w*|mips\w*|riscv64|s390x|loong64)_test"
)


@lru_cache(maxsize=4096)
def _declared(text: str) -> tuple[str, ...]:
    """The functions that a plain `go test` runs."""
    source = syntax.parse(_GRAMMAR, text)
    if source is None:
        return ()
    functions = (node for node in source.root.children if node.type == "function_declaration")
    return tuple(
        source.field(function, "name")
        for function in functions
        if re.fullmatch(r"Test(?![a-z])\w*", source.field(function, "name"))
        if source.field(function, "parameters").endswith("*testing.T)")
    )


def _expected(tree: Tree, report: Report) -> Iterator[tuple[str, str]]:
    """The tests that no platform, build tag or `TestMain` could leave out."""
    folders = _loaded_folders(tree, report)
    paths = (p for p in tree.files if p.endswith("_test.go") and posixpath.dirname(p) in folders)
    texts = tree.texts(paths)
    self_run = {posixpath.dirname(p) for p, text in texts.items() if "func TestMain(" in text}
    for path, text in texts.items():
        if posixpath.dirname(path) not in self_run and not _is_conditional(path, text):
            yield from ((path, test) for test in _declared(text))


def _is_conditional(path: str, text: str) -> bool:
    """Whether a file is built only for some platform or tag."""
    if _FOR_A_PLATFORM.search(posixpath.basename(path)):
        return True
    return bool(re.search(r"go:build|\+build", text))


def _loaded_folders(tree: Tree, report: Report) -> set[str]:
    """The folders of the packages that go reported, which it names by their modules."""
    packages = {test.file for test in report.loaded}
    folders = set()
    for path, text in tree.texts(p for p in tree.files if p.endswith("go.mod")).items():
        for module in re.findall(r"(?m)^module +(\S+)", text):
            inner = (p[len(module) :] for p in packages if f"{p}/".startswith(f"{module}/"))
            folders |= {(posixpath.dirname(path) + rest).strip("/") for rest in inner}
    return folders


# Canaries


def _plant(text: str, word: str) -> str:
    """One test for each way in which the file fails: a package may redefine even `panic`."""
    lines = [f'if len("{word}") == {len(word)} {{\n\t\tt.Error("wrong")\n\t}}']
    if library := re.search(r"\b(assert|require)\.Equal\(t,", text):
        lines.append(f"{library[1]}.Equal(t, 1, 2)")
    if "panic(" in text:
        lines.append('panic("wrong")')
    tests = (
        f"\nfunc Test_{word}_{at}(t *testing.T) {{\n\t{line}\n}}\n" for at, line in enumerate(lines)
    )
    return f"{text.rstrip()}\n{''.join(tests)}"


GO_TEST = Runner(
    name="go test",
    instrument=relay,
    plant=_plant,
    names_packages=True,
    suffix="_test.go",
    declared=_declared,
    expected=_expected,
)
GO = Ecosystem(
    grammars={".go": _GRAMMAR},
    outline=_outline,
    fit=_fit,
    shared_files=("_test.go",),
    runners=(GO_TEST,),
    machinery=r"\b(testing|testify|unsafe|syscall|linkname|Exit)\b",
    directives=(
        Directive("golangci-lint", r"^//\s*nolint\b|^// Code generated .* DO NOT EDIT"),
        Directive("staticcheck golangci-lint", r"^//\s*lint:(file-)?ignore"),
        Directive("revive golangci-lint", r"\brevive:disable"),
        Directive("gosec golangci-lint", r"#nosec\b|\bgosec:disable"),
        Directive("go-test-coverage", r"\bcoverage-ignore"),
    ),
)
