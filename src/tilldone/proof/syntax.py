"""Parse a source file with tree-sitter, and describe its parts in words that fit any language."""

import importlib
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

if TYPE_CHECKING:
    import tree_sitter

Node: TypeAlias = "tree_sitter.Node"
Key = tuple[str, ...]
Kind = Literal["test", "group", "doctest", "import", "support"]
Effect = Literal["none", "computes", "acts"]

MOST_DEPTH = 40  # of groups within groups; anything deeper is compared as one piece
MOST_BYTES = 2**21
MOST_SECONDS = 10  # of processor time, since recovery from many syntax errors can be quadratic
# Python's grammar overruns a buffer, which ends our process, at some 500 levels of indentation.
MOST_INDENTS = 300
_INDENT = re.compile(rb"^(?>(?:[ \t\f]|\\\r?\n)+)", re.M)
_CHUNK_BYTES = 4096
_QUOTED = re.compile(rb"'([^'\"]*)'")


class Grammar(NamedTuple):
    package: str
    function: str = "language"


class Span(NamedTuple):
    """A range of bytes."""

    start: int
    end: int


NOWHERE = Span(0, 0)


class Mark(NamedTuple):
    """Text that keeps tests from counting. Cutting its span out leaves a plain test."""

    span: Span
    # `skip` is also a known failure or a build condition. `only` skips every other test.
    kind: Literal["skip", "only"] = "skip"
    case: str = ""  # the row of a table that it is on, if it is on one


class Example(NamedTuple):
    """One example of a doctest, without layout."""

    text: str
    skipped: bool = False


@dataclass(frozen=True)
class Source:
    data: bytes
    root: Node

    def text(self, part: "Node | Span | None") -> str:
        if part is None:
            return ""
        if not isinstance(part, Span):
            part = span_of(part)
        return decode(self.data[part.start : part.end])

    def field(self, node: Node, name: str) -> str:
        return self.text(node.child_by_field_name(name))

    def indent_at(self, at: int) -> bytes:
        """The white space that begins the line."""
        line = self.data[self.data.rfind(b"\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip())]


@dataclass(kw_only=True, eq=False)
class Region:
    """A part of a file.

    A `test` is what a runner reports, with its cases and subtests. A `group` holds other regions:
    it is a class, a describe block, a module or the file itself. A `doctest` is the documentation
    of one definition. An `import` gives names to things from elsewhere. The rest is `support`.
    """

    kind: Kind
    source: Source = field(repr=False)
    nodes: list[Node] = field(repr=False)  # with its decorators or attributes
    span: Span
    key: Key = ()  # the names of its groups and then its own, as a runner would give them
    label: str = ""  # what tells it from its siblings
    title: Span | None = None  # where its name is written
    marks: list[Mark] = field(default_factory=list)
    children: list["Region"] = field(default_factory=list)
    body: Span = NOWHERE  # where a group's children are
    for_tests: bool = False  # it is there for tests alone, even in a file of source code
    # The names that it binds. For an import, each comes with where it is from.
    defines: Mapping[str, str] = field(default_factory=dict)
    # Whether it `acts` on tests that never name it, or `computes` a value by calling something.
    effect: Effect = "none"
    examples: tuple[Example, ...] = ()
    # What may keep it from counting: its own marks, those of its groups, another test's `only`.
    skips: frozenset[str] = frozenset()

    @property
    def start(self) -> int:
        return self.span.start

    @property
    def end(self) -> int:
        return self.span.end

    @property
    def name(self) -> str:
        return " > ".join(self.key)

    @property
    def text(self) -> str:
        return self.source.text(self.span)

    @property
    def indent(self) -> bytes:
        return self.source.indent_at(self.start)

    @property
    def skipped(self) -> bool:
        return bool(self.skips)

    @cached_property
    def code(self) -> tuple[bytes, ...]:
        """Its tokens, without its name, marks and children, and whatever a formatter decides."""
        holes = [mark.span for mark in self.marks] + [child.span for child in self.children]
        if self.title:
            holes.append(self.title)
        tokens = _tokens(self.source, self.nodes, holes)
        if self.kind == "group":
            return tuple(text for kind, text in tokens if kind == "code")
        return tuple(text for _, text in tokens)

    def mark_text(self, mark: Mark) -> str:
        """A mark without layout, by which it is known in another version of the file."""
        return re.sub(r"[\s,;'\"]", "", mark.case + self.source.text(mark.span))

    def walk(self) -> Iterator["Region"]:
        """Itself and every region within it, in the order of the text."""
        yield self
        for child in self.children:
            yield from child.walk()


def region(kind: Kind, source: Source, nodes: list[Node], **facts: Any) -> Region:
    """The region that reaches from the first of some nodes to the last."""
    span = Span(nodes[0].start_byte, nodes[-1].end_byte)
    return Region(kind=kind, source=source, nodes=nodes, span=span, **facts)


def whole_file(source: Source, children: list[Region], marks: list[Mark]) -> Region:
    span = Span(0, len(source.data))
    return Region(
        kind="group",
        source=source,
        nodes=[source.root],
        span=span,
        body=span,
        children=children,
        marks=marks,
    )


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def parse(grammar: Grammar, text: str) -> Source | None:
    """None for a text that is too much for the parser. Syntax errors become `ERROR` nodes."""
    from tree_sitter import Parser

    data = encode(text)
    if len(data) > MOST_BYTES or len(set(_INDENT.findall(data))) > MOST_INDENTS:
        return None
    deadline = time.thread_time() + MOST_SECONDS

    def read(at: int, _: object) -> bytes:
        if time.thread_time() > deadline:
            return b""
        return data[at : at + _CHUNK_BYTES]

    tree = Parser(_language(grammar)).parse(read)
    if time.thread_time() > deadline:
        return None
    return Source(data, tree.root_node)


@cache
def _language(grammar: Grammar) -> "tree_sitter.Language":
    from tree_sitter import Language

    return Language(getattr(importlib.import_module(grammar.package), grammar.function)())


def span_of(node: Node) -> Span:
    return Span(node.start_byte, node.end_byte)


def inside_braces(node: Node) -> Span:
    return Span(node.start_byte + 1, max(node.start_byte + 1, node.end_byte - 1))


def is_comment(node: Node) -> bool:
    return node.type.endswith("comment")


def parts(node: "Node | None") -> list[Node]:
    """A node's children, without punctuation and comments."""
    if node is None:
        return []
    return [child for child in node.named_children if not is_comment(child)]


def descendants(node: Node) -> Iterator[Node]:
    """A node and all within it, in the order of the text. No nesting is too deep for this."""
    stack = [node]
    while stack:
        current = stack.pop()
        yield current
        stack.extend(reversed(current.named_children))


def outermost(node: Node, wanted: Callable[[Node], bool]) -> Iterator[Node]:
    """The wanted nodes that are not within another such node."""
    stack = [node]
    while stack:
        current = stack.pop()
        if wanted(current):
            yield current
        else:
            stack.extend(reversed(current.named_children))


def contains(node: Node, kind: str) -> bool:
    return any(inner.type == kind for inner in descendants(node))


def with_comma(node: Node) -> Span:
    """The span of an item in a list, with the comma after it."""
    after = node.next_sibling
    if after is not None and after.type == ",":
        return Span(node.start_byte, after.end_byte)
    return span_of(node)


def spliced(data: bytes, edits: Iterable[tuple[Span, bytes]]) -> bytes:
    """The data with each span replaced. An edit within an earlier one is dropped."""
    pieces = []
    at = 0
    for span, new in sorted(edits, key=lambda edit: edit[0]):
        if span.end < at:
            continue
        pieces += [data[at : span.start], new]
        at = span.end
    return b"".join([*pieces, data[at:]])


def _tokens(source: Source, nodes: list[Node], holes: list[Span]) -> Iterator[tuple[str, bytes]]:
    """Each token outside the holes, as `code`, a `comment`, or the `end` of a statement or block.

    The ends stand for the layout that has a meaning: Python's indentation, and the line breaks
    that take the place of semicolons.
    """
    hole_ends = dict(sorted(holes))
    resume = 0
    stack: list[Node | None] = list(reversed(nodes))
    while stack:
        node = stack.pop()
        if node is None:
            yield "end", b""
            continue
        resume = max(resume, hole_ends.get(node.start_byte, 0))
        if node.end_byte <= resume:
            continue
        start = max(resume, node.start_byte)
        if is_comment(node):
            yield "comment", b"".join(source.data[start : node.end_byte].split())
        elif not node.child_count or "string" in node.type:
            token = source.data[start : node.end_byte].replace(b"\r\n", b"\n")
            yield "code", _with_double_quotes(token)
        else:
            if node.type.endswith(("block", "statement")):
                stack.append(None)
            stack.extend(reversed(_without_optional_punctuation(node)))


def _with_double_quotes(token: bytes) -> bytes:
    quoted = _QUOTED.fullmatch(token)
    if quoted:
        return b'"' + quoted[1] + b'"'
    return token


def _without_optional_punctuation(node: Node) -> list[Node]:
    """The children, less a list's last comma and a statement's semicolon."""
    children = list(node.children)
    if children[-1].type == ";":
        return children[:-1]
    ending = [child.type for child in children[-2:]]
    makes_a_tuple = node.type.startswith("tuple") and node.named_child_count == 1
    if ending in ([",", ")"], [",", "]"], [",", "}"]) and not makes_a_tuple:
        del children[-2]
    return children
