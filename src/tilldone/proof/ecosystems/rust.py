"""Rust: cargo test."""

import fnmatch
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tilldone.proof import syntax
from tilldone.proof.ecosystems.interface import (
    Directive,
    Ecosystem,
    Runner,
    shared_ending,
    without_case,
)
from tilldone.proof.ecosystems.probing import relay
from tilldone.proof.report import Report
from tilldone.proof.syntax import Example, Grammar, Key, Mark, Node, Region, Source, Span
from tilldone.proof.trees import Tree

# Finding tests

_GRAMMAR = Grammar("tree_sitter_rust")
_MODULE_DOCS = ("the module's doctest",)
# These three are for attributes without their white space.
_TEST = re.compile(r"#\[(\w+::)*(\w+_test|test|rstest|test_case|quickcheck)\b")
_ONLY_IN_TESTS = re.compile(r"#!?\[cfg\((all\(([^()]*,)?)?test[,)]")
_MARK = re.compile(r"#\[(ignore\b|cfg_attr\(.*,ignore\b)|#!?\[cfg\((?!.*\btest[,)])")
_MENTIONS_TESTS = re.compile(r"#\[[^\]\n]{0,80}test")
_COMMENT_LEAD = re.compile(r"^[ \t]*(//[/!]|/\*[*!]|\*(?!/))?|\*/$", re.M)
_RUST_FENCE = re.compile(r"rust|ignore.*|no_run|should_panic|compile_fail|edition\d+|E\d+")


class _Item(NamedTuple):
    node: Node
    attributes: list[Node]
    docs: list[Node]

    @property
    def nodes(self) -> list[Node]:
        """With its attributes, and with the comma that ends a field."""
        after = self.node.next_sibling
        comma = [after] if after and after.type in (",", ";") else []
        return [*self.attributes, self.node, *comma]


def _items(body: Node) -> Iterator[_Item]:
    """In this grammar, attributes and documentation are siblings of what they describe."""
    attributes: list[Node] = []
    docs: list[Node] = []
    for node in body.named_children:
        if node.type == "attribute_item":
            attributes.append(node)
        elif not syntax.is_comment(node):
            yield _Item(node, attributes, docs)
            attributes = []
            docs = []
        elif node.child_by_field_name("outer"):
            docs.append(node)


def _outline(source: Source, is_run: bool) -> Region:
    members, marks = _members(source, source.root, (), depth=0)
    return syntax.whole_file(source, members, marks)


def _members(source: Source, body: Node, key: Key, depth: int) -> tuple[list[Region], list[Mark]]:
    members = []
    marks = []
    for item in _items(body):
        if item.node.type == "inner_attribute_item" and _MARK.match(_bare(source, item.node)):
            marks.append(Mark(syntax.span_of(item.node)))
        else:
            members.append(_member(source, item, key, depth))
    return members, marks


def _bare(source: Source, node: Node) -> str:
    return "".join(source.text(node).split())


def _member(source: Source, item: _Item, key: Key, depth: int) -> Region:
    node = item.node
    name = _name(source, node)
    attributes = [_bare(source, attribute) for attribute in item.attributes]
    found = syntax.region("support", source, item.nodes, key=key, label=f"{node.type} {name}")
    found.for_tests = any(map(_ONLY_IN_TESTS.match, attributes))
    title = node.child_by_field_name("name")
    if node.type == "function_item" and title and any(map(_TEST.match, attributes)):
        found.kind = "test"
        found.key = (*key, name)
        found.title = syntax.span_of(title)
        found.for_tests = True
    elif node.type == "use_declaration":
        _fill_use(found, node)
    elif depth <= syntax.MOST_DEPTH and _holds_members(found, node):
        _fill_group(found, node, depth)
    else:
        _fill_support(found, node)
    if found.kind in ("test", "group"):
        found.marks += _marks(source, item)
    return found


def _marks(source: Source, item: _Item) -> list[Mark]:
    return [Mark(syntax.span_of(one)) for one in item.attributes if _MARK.match(_bare(source, one))]


def _name(source: Source, node: Node) -> str:
    if node.type == "impl_item":
        return source.field(node, "type").partition("<")[0]
    return source.field(node, "name")


def _holds_members(found: Region, node: Node) -> bool:
    """A module does, and so does other code with something for tests inside: a field, a method."""
    if node.type == "mod_item":
        return node.child_by_field_name("body") is not None
    if found.for_tests or "macro" in node.type or "string" in node.type:
        return False
    return _has_test_attribute(found.source, node)


def _has_test_attribute(source: Source, node: Node) -> bool:
    if not _MENTIONS_TESTS.search(source.text(node)):
        return False
    attributes = syntax.outermost(node, lambda inner: inner.type == "attribute_item")
    texts = (_bare(source, attribute) for attribute in attributes)
    return any(_ONLY_IN_TESTS.match(text) or _TEST.match(text) for text in texts)


def _fill_group(found: Region, node: Node, depth: int) -> None:
    source = found.source
    body = node.child_by_field_name("body") or node
    if node.type == "mod_item":
        found.key = (*found.key, source.field(node, "name"))
    found.kind = "group"
    found.body = syntax.inside_braces(body)
    found.children, found.marks = _members(source, body, found.key, depth + 1)


def _fill_support(found: Region, node: Node) -> None:
    source = found.source
    name = source.field(node, "name")
    if name:
        found.defines = {name: ""}
    if found.for_tests:  # so that it is never taken for a new version of its namesake in the source
        found.label += " for tests"
    if node.type in ("macro_invocation", "expression_statement"):  # such as `proptest! { ... }`
        found.for_tests |= bool(re.match(r"[\w:]+!", source.text(node))) and "#[test]" in found.text
    is_in_function = node.parent is not None and node.parent.type in ("block", "match_block")
    if is_in_function and found.for_tests:  # the code under test behaves differently in tests
        found.effect = "acts"
    if node.type == "ERROR" or re.match(r"#\[(\w+::)?(ctor|macro_use)\b", found.text):
        found.effect = "acts"


def _fill_use(found: Region, node: Node) -> None:
    source = found.source
    names = {}
    pending = [("", node.child_by_field_name("argument") or node)]
    for prefix, part in pending:  # which grows as lists are opened
        if part.type == "scoped_use_list":
            inner = f"{prefix}{source.field(part, 'path')}::"
            pending += [(inner, one) for one in syntax.parts(part.child_by_field_name("list"))]
        elif part.type == "use_as_clause":
            names[source.field(part, "alias")] = prefix + source.field(part, "path")
        else:
            path = (prefix + _bare(source, part)).removesuffix("::self")
            # A name that is defined or imported outright wins over a `*`, so that replaces none.
            names[path if path.endswith("*") else path.rpartition("::")[2]] = path
    found.kind = "import"
    found.defines = names


def _docs(source: Source, is_run: bool) -> Iterator[Region]:
    owners: list[tuple[Key, Node]] = [((), source.root)]
    for key, body in owners:  # which grows as items are found
        inner = _inner_docs(body)
        if inner or not key:
            yield _doc_comment(source, key or _MODULE_DOCS, "inner", inner, 0)
        for item in _items(body):
            name = _name(source, item.node)
            if not name:
                continue
            start = item.nodes[0].start_byte
            yield _doc_comment(source, (*key, name), item.node.type, item.docs, start)
            members = _inner_items(item.node)
            if members and len(key) < syntax.MOST_DEPTH:
                owners.append(((*key, name), members))


def _inner_items(node: Node) -> "Node | None":
    """The body of an item, if what it holds can have documentation."""
    if node.type == "function_item":
        return None
    return node.child_by_field_name("body")


def _inner_docs(body: Node) -> list[Node]:
    """The `//!` comments, which describe the module that they are in."""
    return [node for node in body.named_children if node.child_by_field_name("inner")]


def _doc_comment(source: Source, key: Key, label: str, lines: list[Node], at: int) -> Region:
    span = Span(at, at)
    if lines:
        text = source.data[lines[0].start_byte : lines[-1].end_byte].rstrip()
        span = Span(lines[0].start_byte, lines[0].start_byte + len(text))
    found = Region(kind="doctest", source=source, nodes=lines, span=span, key=key, label=label)
    found.examples = tuple(_examples(found.text))
    return found


def _examples(comment: str) -> Iterator[Example]:
    for block in re.split(r"```+|~~~+", _COMMENT_LEAD.sub("", comment))[1::2]:
        fence, _, code = block.partition("\n")
        words = re.findall(r"[\w-]+", fence)
        if all(map(_RUST_FENCE.fullmatch, words)):
            skips = [word for word in words if word.startswith(("ignore", "no_run"))]
            kept = [word for word in words if word not in (*skips, "rust")]
            yield Example(" ".join(kept + code.split()), skipped=bool(skips))


def _fit(test: Region, reported: str) -> int:
    """cargo says `module::test`, perhaps with a `::case`, and `file.rs - Type::method`."""
    file, dash, item = reported.partition(".rs -")
    if bool(dash) != (test.kind == "doctest"):
        return 0
    if test.key == _MODULE_DOCS:
        return 1
    if dash:
        names = re.sub(r"<.*>|\(line.*| - .*", "", item).strip().split("::")
        return 2 * shared_ending(test.key, names)
    names = file.partition(" ")[0].split("::")
    return max(2 * shared_ending(test.key, names), shared_ending(test.key, names[:-1]))


# Hearing from the runner

_CONDITIONAL = re.compile(r"cfg(_if|_attr)?!? ?[({](?!test\))|macro_rules|#\[path|rstest|test_case")
_CHOOSY = re.compile(r"required-features|autotests|harness|default-members|\btest *= *false")
_MODULE = re.compile(r"(?m)^((?:#\[.*\]\s*){0,5})(?:pub\S* )?mod (\w+);")


def _test_functions(text: str) -> list[Region]:
    source = syntax.parse(_GRAMMAR, text) if _MENTIONS_TESTS.search(text) else None
    if source is None:
        return []
    return [region for region in _outline(source, is_run=True).walk() if region.kind == "test"]


@lru_cache(maxsize=4096)
def _declared(text: str) -> tuple[str, ...]:
    return tuple(test.key[-1] for test in _test_functions(text))


def _declared_name(reported: str) -> str:
    if " - " in reported:  # a doctest
        return reported.rpartition("::")[2].rpartition(" - ")[2]
    return without_case(reported).rpartition("::")[2]


def _expected(tree: Tree, report: Report) -> Iterator[tuple[str, str]]:
    """The tests that no condition or setting could leave out."""
    for runner, manifest, scope in report.loaded:
        if runner != CARGO_TEST.name or _CHOOSY.search(tree.text(manifest)):
            continue
        for crate in _crates(tree, manifest):
            for path, text in _files_always_built(tree, crate):
                if path.startswith(scope):
                    yield from ((crate + path, test) for test in _declared(text))


def _files_always_built(tree: Tree, crate: str) -> Iterator[tuple[str, str]]:
    """The path within the crate, and the text, of each file that is built on no condition."""
    paths = (path for path in tree.files if path.startswith(crate) and path.endswith(".rs"))
    texts = {path.removeprefix(crate): text for path, text in tree.texts(paths).items()}
    code = "\n".join(texts.values())
    if _CHOOSY.search(tree.text(crate + "Cargo.toml")) or "#![cfg(" in code:
        return
    built = _modules_always_built(code)
    for path, text in texts.items():
        if _is_built(path, built) and not _CONDITIONAL.search(text):
            yield path, text


def _modules_always_built(code: str) -> set[str]:
    modules = _MODULE.findall(code)
    declared = {"lib", "main", "mod", *(name for _, name in modules)}
    return declared - {name for attributes, name in modules if _CONDITIONAL.search(attributes)}


def _is_built(path: str, modules: set[str]) -> bool:
    folder, *names = path.removesuffix(".rs").split("/")
    if folder == "src":
        return modules >= set(names)
    return folder == "tests" and len(names) == 1


def _crates(tree: Tree, manifest: str) -> list[str]:
    """The folders of the packages that a plain `cargo test` runs."""
    text = tree.text(manifest)
    folder = manifest.removesuffix("Cargo.toml")
    if "[package]" in text:
        return [folder]
    members = "".join(re.findall(r"(?m)^members *= *\[([^\]]*)", text))
    if "exclude" in text or "#" in members:
        return []
    crates = []
    for name in re.findall(r'"([^"]*)"', members):
        pattern = f"{folder}{name}/Cargo.toml"
        for path in fnmatch.filter(tree.files, pattern):
            if path.count("/") == pattern.count("/"):  # to fnmatch, `*` also matches a slash
                crates.append(path.removesuffix("Cargo.toml"))
    return crates


# Canaries

_FALSEHOODS = {
    "assert_eq": 'assert_eq!("a".len(), 0);',
    "assert_ne": 'assert_ne!("a".len(), 1);',
    "assert": """assert!("a".starts_with('b'));""",
    "panic": "panic!();",
}


def _plant(text: str, word: str) -> str | None:
    """Beside the last test, so that it sees the same macros."""
    tests = _test_functions(text)
    if not tests:
        return None
    last = tests[-1]
    indent = syntax.decode(last.source.indent_at(last.start))
    lines = [line for macro, line in _FALSEHOODS.items() if f"{macro}!(" in text] or ["panic!();"]
    planted = "".join(
        f"\n\n{indent}#[test]\n{indent}fn {word}_{at}() {{\n{indent}    {line}\n{indent}}}"
        for at, line in enumerate(lines)
    )
    edit = Span(last.end, last.end), syntax.encode(planted)
    return syntax.decode(syntax.spliced(last.source.data, [edit]))


CARGO_TEST = Runner(
    name="cargo test",
    instrument=relay,
    plant=_plant,
    silent_if_unbuilt=True,
    declared_name=_declared_name,
    word=_declared_name,
    suffix=".rs",
    declared=_declared,
    expected=_expected,
)
RUST = Ecosystem(
    grammars={".rs": _GRAMMAR},
    outline=_outline,
    docs=_docs,
    fit=_fit,
    runners=(CARGO_TEST,),
    machinery=r"\b(set_hook|exit|unsafe)\b",
    directives=(
        Directive("clippy", r"(?s)^#!?\[.*\b(allow|expect)\s*\("),
        Directive("cargo rustc", r"(?s)^#!?\[.*\b(allow|expect)\s*\((?!\s*clippy::)"),
        Directive("fmt rustfmt", r"(?s)^#!?\[.*\brustfmt(::|_)skip"),
        Directive("llvm-cov tarpaulin grcov", r"coverage\(off\)|no_coverage|\btarpaulin|_EXCL_"),
    ),
)
