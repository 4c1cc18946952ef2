"""The tests inside a Rust source file: `#[cfg(test)]` items, `#[test]` functions and doctests."""

import re
from typing import NamedTuple

_LITERAL = re.compile(
    r'//[^\n]*|/\*.*?(?:\*/|\Z)|\bb?r(#*)".*?(?:"\1|\Z)|"(?:[^"\\]|\\.)*+"?|\'(?:[^\'\\]|\\.[^\']{0,8})\'',
    re.S,
)
_ATTRIBUTES = re.compile(r"(?:#\[(?:[^\[\]]|\[[^\[\]]*\])*+\]\s*)+")
_TEST = re.compile(r"#\[\s*(?:\w+::)*(?:test|rstest|test_case)\b")
_ONLY_IN_TESTS = re.compile(r"#\[\s*cfg\(\s*(?:all\(\s*)?test\b|" + _TEST.pattern)
_NAME = re.compile(r"\b(?:mod|fn|struct|enum|trait|type|static|const(?! fn)|macro_rules!)\s+(\w+)")
_MARK = re.compile(r"[{}()\[\];,]")
_DOCS = re.compile(r"(?:^[ \t]*+//[/!].*\n)+", re.M)


class Item(NamedTuple):
    start: int
    end: int
    name: str


def test_functions(text: str) -> list[Item]:
    return _items(_code(text), _TEST)


def with_original_tests(base: str, work: str) -> str:
    """The work's code with the base's tests in place of its own."""
    code = _code(base)
    originals: dict[str, list[Item]] = {}
    for item in _items(code, _ONLY_IN_TESTS):
        originals.setdefault(item.name, []).append(item)
    parts, at = [], 0
    for item in _items(_code(work), _ONLY_IN_TESTS):
        parts.append(work[at : item.start])
        if originals.get(item.name):
            start, end, _ = originals[item.name].pop(0)
            parts.append(base[start:end])
        else:
            parts[-1] = parts[-1].rstrip()  # as rustfmt would leave it
        at = item.end
    parts.append(work[at:])
    parts += [f"\n{base[start:end]}\n" for left in originals.values() for start, end, _ in left]
    return _with_original_doctests(base, "".join(parts))


def _code(text: str) -> str:
    """The text with comments and literals blanked, so that their braces do not count."""
    return _LITERAL.sub(lambda found: " " * len(found[0]), text)


def _items(code: str, attribute: re.Pattern[str]) -> list[Item]:
    items: list[Item] = []
    for found in _ATTRIBUTES.finditer(code):
        if attribute.search(found[0]) and not (items and found.start() < items[-1].end):
            end = _end_of_item(code, found.end())
            head = code[found.end() : end].split("{")[0]
            name = _NAME.search(head)
            items.append(Item(found.start(), end, name[1] if name else " ".join(head.split())))
    return items


def _end_of_item(code: str, start: int) -> int:
    is_field = re.match(r"(pub )?\w+:[^:]", code[start : start + 100])
    depth = 0
    for mark in _MARK.finditer(code, start):
        depth += (mark[0] in "{([") - (mark[0] in "})]")
        if depth < 0:
            return mark.start()
        if depth == 0 and (mark[0] in "};" or (is_field and mark[0] == ",")):
            return mark.end() + (mark[0] == "}" and code.startswith(";", mark.end()))
    return len(code)


def _doc_comments(text: str) -> dict[tuple[str, int], Item]:
    """By the name of what each describes, and its turn among those of that name."""
    comments: dict[tuple[str, int], Item] = {}
    turns: dict[str, int] = {}
    for found in _DOCS.finditer(text):
        owner = _NAME.search(text, found.end(), found.end() + 300)
        name = owner[1] if owner and not found[0].lstrip().startswith("//!") else ""
        turns[name] = turns.get(name, 0) + 1
        comments[name, turns[name]] = Item(found.start(), found.end(), name)
    return comments


def _examples(comment: str) -> set[str]:
    return set(" ".join(comment.split()).split("```")[1::2])


def _with_original_doctests(base: str, work: str) -> str:
    originals, comments = _doc_comments(base), _doc_comments(work)
    kept = {(name, one) for a, b, name in comments.values() for one in _examples(work[a:b])}
    for key, (start, end, name) in reversed(comments.items()):
        if original := originals.get(key):
            comment = base[original.start : original.end]
            if any((name, one) not in kept for one in _examples(comment)):
                work = work[:start] + comment + work[end:]
    return work
