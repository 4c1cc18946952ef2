"""The YAML at the top of a task file. Values stay text: `true` is a command, not a boolean."""

import json
import re
import textwrap
from typing import Any

import yaml
from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields
from tilldone.rules.commands import is_blank

MAX_CHARACTERS = 500_000
MAX_VALUES = 100_000  # once aliases are expanded
MAX_DEPTH = 30

_KEYS = {
    "task": "task",
    "testcommand": "test_command",
    "verify": "test_command",
    "completioncriteria": "criteria",
    "maxiterations": "max_iterations",
}
_FENCE = re.compile(r"\s*+(?:-{3,}+|\.\.\.)\s*+")
_PAIR = re.compile(r"""(\s*+["']?([\w -]{1,40}+)["']?:\s*+)(.*)""")
_ITEM = re.compile(r"(\s*+-\s++)()(.*)")  # with the groups of _PAIR: head, no key, value
_LIKE_A_KEY = re.compile("test|verif|command|criteri|iter")
# Starts that YAML reserves, but that here begin Markdown or shell: **a**, [x] a, [ -f a ], { a; }
_SPECIAL_START = re.compile(r"[`@%!]|\*\*|\[[ xX]\] |\[\[? [-!$]|\{ .*; *+\}")
_MAPPING = re.compile(r":\s|:$")
_MAPPING_OR_COMMENT = re.compile(r":\s|:$|\s#\S")  # in a criterion, #12 is a reference
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class FrontMatter(Struct, kw_only=True):
    body: str  # the file, with the front matter's lines left empty
    found: bool = False
    task: str = ""
    verify: str | None = None
    verify_line: int = 0
    max_iterations: int | None = None
    criteria: list[str] = []
    rest: list[str] = []  # what else it says, for the worker


def read(text: str, warnings: list[str]) -> FrontMatter:
    lines = text.split("\n")
    if not (span := _locate(lines)):
        return FrontMatter(body=text)
    start, end = span
    body = "\n".join([*lines[:start], *[""] * (end + 1 - start), *lines[end + 1 :]])
    matter = FrontMatter(body=body, found=True)
    block = _quoted(textwrap.dedent("\n".join(lines[start + 1 : end])))
    seen: dict[str, str] = {}
    for name, node in _pairs(block, start + 2):
        line, known = start + 2 + name.start_mark.line, _KEYS.get(fields.key(str(name.value)))
        written = block[name.start_mark.index : node.end_mark.index].strip()
        if known in (None, "criteria"):
            matter.rest.append(written)
        if known is None:
            if _LIKE_A_KEY.search(fields.key(str(name.value))):
                warnings.append(
                    f"line {line}: the key {name.value} is not used. The keys are task, "
                    "test_command, completion_criteria and max_iterations."
                )
        elif known != "criteria" and seen.setdefault(known, written) != written:
            raise BadInput(f"line {line}: {known} is given twice. Keep one of them.")
        else:
            _take(matter, known, _texts(node, block), line)
    return matter


def _take(matter: FrontMatter, name: str, values: list[str], line: int) -> None:
    if name == "task":
        matter.task = "\n".join(values)
    elif name == "criteria":
        matter.criteria += filter(None, values)
    elif name == "max_iterations":
        matter.max_iterations = fields.iterations(" ".join(values), line) if any(values) else None
    elif values:
        matter.verify = fields.all_of([fields.without_backticks(value) for value in values])
        matter.verify_line = line
        if is_blank(matter.verify or ""):
            raise BadInput(
                f"line {line}: test_command is empty or only a comment, so it would always pass. "
                "Write a verify command there, or remove the key."
            )


def _locate(lines: list[str]) -> tuple[int, int] | None:
    """The fences of front matter that has a task key. A few lines of title may stand above."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    for rank, start in enumerate(filled[:12]):
        if lines[start].lstrip().startswith(("```", "~~~")):
            break
        if not _FENCE.fullmatch(lines[start]):
            continue
        below = filled[rank + 1 :]
        end = next((index for index in below if _closes(lines[index], lines[start])), len(lines))
        pairs = [_PAIR.match(lines[i]) for i in below if i < end and lines[i].lstrip()[0] != "#"]
        names = [pair[2] for pair in pairs if pair and fields.key(pair[2]) in _KEYS]
        if not names or (rank and not pairs[0]):
            continue
        if end < len(lines):
            return start, end
        if not rank or any("_" in name for name in names):
            raise BadInput(f"line {start + 1}: the front matter never ends. Close it with ---.")
    return None


def _closes(line: str, opener: str) -> bool:
    """A rule indented further than the opener is part of a value."""
    indents = [len(text) - len(text.lstrip()) for text in (line, opener)]
    return bool(_FENCE.fullmatch(line)) and indents[0] <= indents[1] + 1


def _quoted(block: str) -> str:
    """Quote one-line values that people mean as text and YAML would reject or change."""
    lines = (block.expandtabs(2) if "\n\t" in block else block).split("\n")
    name = None  # of the key that the line belongs to
    for index, line in enumerate(lines):
        if (found := _PAIR.match(line)) and line[0] not in " -":
            name = _KEYS.get(fields.key(found[2]), "other")
        elif not (name == "criteria" and (found := _ITEM.match(line))):
            name = name if name == "criteria" and not line.rstrip().endswith("|") else None
            continue
        head, value = found[1], found[3].rstrip()
        below = lines[index + 1] if index + 1 < len(lines) else ""
        continued = len(below) - len(below.lstrip()) > len(line) - len(line.lstrip())
        plain = value[:1] not in "\"'[{|>&*#"
        trap = _MAPPING_OR_COMMENT if name == "criteria" else _MAPPING
        odd = _SPECIAL_START.match(value) or (plain and trap.search(value))
        if odd and not value.startswith("!!") and not (continued and below.strip()):
            value = json.dumps(value, ensure_ascii=False)
        lines[index] = f"{head.rstrip()} {value}"
    return "\n".join(lines)


def _pairs(block: str, first_line: int) -> list[tuple[Any, Any]]:
    try:
        _refuse_growth(block, first_line)
        root = yaml.compose(block, _LOADER)
    except yaml.YAMLError as error:
        place = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        if "mapping" in str(getattr(error, "context", "")):
            place = getattr(error, "problem_mark", place)
        raise BadInput(
            f"line {first_line + (place.line if place else 0)}: the front matter is not valid "
            f"YAML ({getattr(error, 'problem', 'a control character')}). "
            "Write each line as key: value, with the value in single quotes."
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(f"line {first_line}: write the front matter as key: value lines.")
    return list(root.value)


def _refuse_growth(block: str, line: int) -> None:
    """Count what the aliases would expand to, without expanding them."""
    fault = BadInput(
        f"line {line}: the front matter's YAML is too large, too deep, or expands without bound. "
        "Remove its aliases, and move long text below it."
    )
    if len(block) > MAX_CHARACTERS:
        raise fault
    total, sizes, open_nodes = 0, dict[str | None, int](), []
    for event in yaml.parse(block, _LOADER):
        if isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor, 0)
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 50
            total += sizes[event.anchor]
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor never ends
            total += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = total - before
        if total > MAX_VALUES or len(open_nodes) > MAX_DEPTH:
            raise fault


def _texts(node: Any, block: str) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [text for item in node.value for text in _texts(item, block)]
    if isinstance(node, yaml.MappingNode):
        if all(isinstance(value, yaml.SequenceNode) for _, value in node.value):  # named lists
            return [text for _, value in node.value for text in _texts(value, block)]
        return [block[node.start_mark.index : node.end_mark.index].strip()]
    return [] if not node.style and node.value in ("null", "~") else [node.value.strip()]
