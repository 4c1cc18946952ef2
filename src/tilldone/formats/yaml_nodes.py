"""Parse YAML into nodes, within bounds. Values stay text: `true` is a command, not a boolean."""

from typing import Any

import yaml

from tilldone.errors import BadInput

MAX_CHARACTERS = 500_000
MAX_VALUES = 100_000  # once aliases are expanded
MAX_DEPTH = 30

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


def pairs(block: str, first_line: int, what: str = "the front matter") -> list[tuple[Any, Any]]:
    """The key and value nodes of a block of YAML, which starts at `first_line`."""
    try:
        if _is_too_large(block):
            raise BadInput(
                f"line {first_line}: {what}'s YAML is too large, too deep, or expands "
                "without bound. Remove its aliases, and move long text out of it."
            )
        root = yaml.compose(block, _LOADER)
    except yaml.YAMLError as error:
        raise BadInput(
            f"line {first_line + _line_of(error)}: {what} is not valid "
            f"YAML ({getattr(error, 'problem', 'a control character')}). "
            "Write each line as key: value, with the value in single quotes."
        ) from None
    if not isinstance(root, yaml.MappingNode):
        raise BadInput(f"line {first_line}: write {what} as key: value lines.")
    return list(root.value)


def _line_of(error: yaml.YAMLError) -> int:
    """The line of a fault in its block, from 0."""
    if not isinstance(error, yaml.MarkedYAMLError):
        return 0
    # An unclosed quote is best shown where it began, but a mapping begins far from its fault.
    place = error.context_mark
    if place is None or "mapping" in str(error.context):
        place = error.problem_mark
    if place is None:
        return 0
    return place.line


def _is_too_large(block: str) -> bool:
    """Count what the aliases would expand to, without expanding them."""
    if len(block) > MAX_CHARACTERS:
        return True
    total = 0
    sizes: dict[str | None, int] = {}  # by anchor
    open_nodes = []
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
            anchor, total_before = open_nodes.pop()
            sizes[anchor] = total - total_before
        if total > MAX_VALUES or len(open_nodes) > MAX_DEPTH:
            return True
    return False


def texts(node: Any, block: str) -> list[str]:
    """The texts in a value, with its lists flattened."""
    if isinstance(node, yaml.ScalarNode):
        if not node.style and node.value in ("null", "~"):
            return []
        return [node.value.strip()]
    children = node.value
    if isinstance(node, yaml.MappingNode):
        children = [value for _, value in node.value]
        is_named_lists = all(isinstance(child, yaml.SequenceNode) for child in children)
        if not is_named_lists:  # it is a sentence with a colon in it
            return [block[node.start_mark.index : node.end_mark.index].strip()]
    found = []
    for child in children:
        found += texts(child, block)
    return found
