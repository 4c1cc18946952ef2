"""The YAML at the top of a task file, as people write it."""

import json
import re
import textwrap
from typing import Any

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields, settings, verify_commands, yaml_nodes
from tilldone.rules.commands import is_blank

# The setting that each key stands for, by the key as `fields.key` spells it.
_SETTINGS = {
    "task": "task",
    "testcommand": "test_command",
    "verify": "test_command",
    "completioncriteria": "criteria",
    "maxiterations": "max_iterations",
    "minimize": "minimize",
    "maximize": "maximize",
}
# People use these keys for their own ends too, so they are settings only beside a metric.
_WITH_A_METRIC = ("target", "patience")
_MAX_LINES_ABOVE = 12  # a title may stand above the front matter

_DELIMITER = re.compile(r"\s*+(?:-{3,}+|\.\.\.)\s*+")
_PAIR = re.compile(r"""(?P<head>\s*+["']?(?P<key>[\w -]{1,40}+)["']?:\s*+)(?P<value>.*)""")
_LIST_ITEM = re.compile(r"(?P<head>\s*+-\s++)(?P<value>.*)")
_LIKE_A_SETTING = re.compile("test|verif|command|criteri|iter")
# Starts that YAML reserves, but that here begin Markdown or shell: **a**, [x] a, [ -f a ], { a; }
_RESERVED_START = re.compile(r"[`@%!]|\*\*|\[[ xX]\] |\[\[? [-!$]|\{ .*; *+\}")
# What YAML would take for a nested mapping, and for a comment. In a criterion, #12 is a reference.
_COLON = re.compile(r":\s|:$")
_REFERENCE = re.compile(r"\s#\S")


class FrontMatter(Struct, kw_only=True):
    body: str  # the file, with the front matter's lines left empty
    found: bool = False
    task: str = ""
    verify: str | None = None
    verify_line: int = 0
    max_iterations: int | None = None
    metric: dict[str, Any] = {}  # the settings of a number to make better
    criteria: list[str] = []
    for_worker: list[str] = []  # the criteria and any unknown keys, as they were written


def read(text: str, warnings: list[str]) -> FrontMatter:
    lines = text.split("\n")
    span = _locate(lines)
    if span is None:
        return FrontMatter(body=text)
    start, end = span
    block = _quote_plain_values(textwrap.dedent("\n".join(lines[start + 1 : end])))
    lines[start : end + 1] = [""] * (end + 1 - start)  # so that the body keeps its line numbers
    matter = FrontMatter(body="\n".join(lines), found=True)
    first_line = start + 2
    seen: dict[str, str] = {}
    pairs = list(yaml_nodes.pairs(block, first_line))
    known = _settings_among([fields.key(str(key.value)) for key, _ in pairs])
    for key, value in pairs:
        line = first_line + key.start_mark.line
        setting = known.get(fields.key(str(key.value)))
        written = block[key.start_mark.index : value.end_mark.index].strip()
        if setting is None:
            matter.for_worker.append(written)
            _warn_if_misspelled(str(key.value), line, warnings)
        elif setting == "criteria":
            matter.for_worker.append(written)
            matter.criteria += filter(None, yaml_nodes.texts(value, block))
        elif seen.setdefault(setting, written) != written:
            raise BadInput(f"line {line}: {setting} is given twice. Keep one of them.")
        else:
            _set(matter, setting, yaml_nodes.texts(value, block), line)
    return matter


def _settings_among(keys: list[str]) -> dict[str, str]:
    """Return the setting that each key stands for, in front matter that has these keys."""
    if "minimize" in keys and "maximize" in keys:
        raise BadInput("the front matter has both minimize and maximize. Keep one of them.")
    if "minimize" in keys or "maximize" in keys:
        return _SETTINGS | {name: name for name in _WITH_A_METRIC}
    return _SETTINGS


def _warn_if_misspelled(key: str, line: int, warnings: list[str]) -> None:
    if _LIKE_A_SETTING.search(fields.key(key)):
        warnings.append(
            f"line {line}: the key {key} is not used. The keys are task, "
            "test_command, completion_criteria and max_iterations."
        )


def _set(matter: FrontMatter, setting: str, values: list[str], line: int) -> None:
    if setting == "task":
        matter.task = "\n".join(values)
    elif setting == "max_iterations" and any(values):
        matter.max_iterations = fields.iterations(" ".join(values), line)
    elif setting in ("minimize", "maximize", *_WITH_A_METRIC):
        given = {setting: fields.without_backticks("\n".join(values))}
        matter.metric |= settings.checked(given, lambda key: f"line {line}: {key}")
    elif setting == "test_command" and values:
        matter.verify = verify_commands.all_of(list(map(fields.without_backticks, values)))
        matter.verify_line = line
        if is_blank(matter.verify or ""):
            raise BadInput(
                f"line {line}: test_command is empty or only a comment, so it would always pass. "
                "Write a verify command there, or remove the key."
            )


def _locate(lines: list[str]) -> tuple[int, int] | None:
    """The indexes of the two --- lines around front matter that has one of our keys.

    Below the top of the file, --- may be an ordinary rule, so more is asked of what follows it.
    """
    filled = [index for index, line in enumerate(lines) if line.strip()]
    for start in filled[:_MAX_LINES_ABOVE]:
        if lines[start].lstrip().startswith(("```", "~~~")):
            break
        if not _DELIMITER.fullmatch(lines[start]):
            continue
        end = _closing_index(lines, start)
        at_top = start == filled[0]
        content = _without_comments(lines[start + 1 : end])
        keys = _known_keys(content)
        if not keys or not _is_yaml(content, at_top):
            continue
        if end is not None:
            return start, end
        if at_top or "_" in "".join(keys):  # "Task:" may be prose, but "test_command:" is not
            raise BadInput(f"line {start + 1}: the front matter never ends. Close it with ---.")
    return None


def _is_yaml(content: list[str], at_top: bool) -> bool:
    """A plan may open with a rule, and have "- Verify: ..." in a list below its first sentence."""
    if _PAIR.match(content[0]):
        return True
    return at_top and bool(_known_keys([line for line in content if line.lstrip()[0] != "-"]))


def _closing_index(lines: list[str], start: int) -> int | None:
    deepest = _indent(lines[start]) + 1  # a rule that is indented further is part of a value
    for index in range(start + 1, len(lines)):
        if _DELIMITER.fullmatch(lines[index]) and _indent(lines[index]) <= deepest:
            return index
    return None


def _without_comments(lines: list[str]) -> list[str]:
    return [line for line in lines if line.lstrip()[:1] not in ("", "#")]


def _known_keys(lines: list[str]) -> list[str]:
    keys = []
    for line in lines:
        pair = _PAIR.match(line)
        if pair and fields.key(pair["key"]) in _SETTINGS:
            keys.append(pair["key"])
    return keys


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _quote_plain_values(block: str) -> str:
    """Quote the one-line values that people mean as text, and YAML would reject or change.

    Only the values of top-level keys and the items of the criteria are looked at.
    """
    if "\n\t" in block:
        block = block.expandtabs(2)
    lines = block.split("\n")
    setting = None  # the one that the line belongs to
    for index, line in enumerate(lines):
        below = "".join(lines[index + 1 : index + 2])
        pair = _PAIR.match(line)
        item = _LIST_ITEM.match(line)
        if pair and line[0] not in " -":
            setting = _SETTINGS.get(fields.key(pair["key"]))
            lines[index] = _quote_line(pair, below, setting)
        elif item and setting == "criteria":
            lines[index] = _quote_line(item, below, setting)
        elif line.rstrip().endswith("|"):
            setting = None  # a block of text follows, whose dashes are not list items
    return "\n".join(lines)


def _quote_line(found: re.Match[str], below: str, setting: str | None) -> str:
    value = found["value"].rstrip()
    goes_on_below = below.strip() and _indent(below) > _indent(found.string)
    if _needs_quotes(value, setting) and not goes_on_below:
        value = json.dumps(value, ensure_ascii=False)
    return f"{found['head'].rstrip()} {value}"


def _needs_quotes(value: str, setting: str | None) -> bool:
    if value.startswith("!!"):  # a real YAML tag
        return False
    if _RESERVED_START.match(value):
        return True
    if value[:1] in "\"'[{|>&*#":  # empty, or YAML's own syntax on purpose
        return False
    if setting == "criteria" and _REFERENCE.search(value):
        return True
    return bool(_COLON.search(value))
