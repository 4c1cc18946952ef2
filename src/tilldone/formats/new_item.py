"""Write a new open item in the style of a Markdown plan's last one."""

import re
from collections.abc import Sequence

from tilldone.formats import fields, markers
from tilldone.formats.columns import Columns
from tilldone.formats.format import Document
from tilldone.formats.items import Item
from tilldone.formats.source import Edit
from tilldone.rules.text import one_line

_LIST_NUMBER = re.compile(r"\d{1,9}")
# In a new task's title, these would hide text, show a status or set how the task is run.
_UNSAFE_IN_TITLE = re.compile(r"<!--|-->|\[(?:ralph|p)\]|[✅✔✓☑]", re.I)
_COLON_OF_SETTING = re.compile(r"(verify|max[ _-]?iter(?:ations)?)[*_]*+\s*+[:：]", re.I)
_LONGEST_TITLE = 1000


def plain_title(text: str) -> str:
    """Make a worker's words into a title that no format takes for anything else. It may be ""."""
    title = ""
    plain = one_line(text, _LONGEST_TITLE)
    while plain != title:  # taking one thing out may join two halves into another
        title = plain
        plain = markers.MARKER.sub(" ", _UNSAFE_IN_TITLE.sub(" ", title))
        plain = " ".join(_COLON_OF_SETTING.sub(r"\1 ", plain).split())
    if not fields.has_words(title):
        return ""
    return title


def after(items: Sequence[Item], title: str, document: Document) -> list[Edit]:
    """The edit that puts an item below the last of `items`."""
    if not items:
        return []
    last = items[-1]
    name = fields.next_id([item.id for item in items if not item.id.startswith("#")])
    if last.columns:
        text = _row(last.columns, name, title)
    elif name[:1].isalpha() and "-" in name:
        text = _list_item(last, f"{name}: {title}")  # without the colon, US-3 is not read as an id
    elif name:
        text = _list_item(last, f"{name} {title}")
    else:
        text = _list_item(last, title)
    return [below(max(last.line_numbers), text, document)]


def below(number: int, text: str, document: Document) -> Edit:
    """The edit that puts new lines below the line with this number."""
    end = len(document.text.split("\n")[number - 1])
    return Edit(number, end, end, f"\n{text}")


def _row(table: Columns, name: str, title: str) -> str:
    title = title.replace("|", "\\|")
    cells = {"id": name, "text": title, "status": markers.written("open", "")}
    if "text" not in table.roles and "id" in table.roles:
        cells["task"] = title
    elif "text" not in table.roles:
        cells["task"] = f"{name} {title}".strip()
    elif "id" not in table.roles:
        cells["task"] = name
    return "| " + " | ".join(cells.get(role) or "-" for role in table.roles) + " |"


def _list_item(model: Item, text: str) -> str:
    if model.marker:
        text += f" `{markers.written('open', '')}`"
    if model.box is None:
        bullet = model.line.text.split()[0]
        return f"{bullet} {text}"
    lead = model.line.text[: model.box.column].rstrip("[\\").removesuffix("**")
    lead = _LIST_NUMBER.sub(lambda number: str(int(number[0]) + 1), lead)
    box = "[ ]"
    if model.box.holds_a_word:
        box = "[TODO]"
    return f"{lead}{box} {text}"
