"""The prose around a plan's tasks. Each passage is kept once, and tasks name it by its index."""

from collections.abc import Collection, Iterable, Sequence

from msgspec import Struct

from tilldone.formats import markdown
from tilldone.formats.markdown import Line

# Every worker is given its passages, so one long appendix must not be paid for in full each time.
MAX_CHARACTERS = 12_000

_CUT = "[This is cut short. The plan's file has the rest.]"
_LEAD = "From the plan, as background to this task:"


class Passages:
    def __init__(self) -> None:
        self._indexes: dict[str, int] = {}

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(self._indexes)

    def add(self, text: str) -> int:
        if len(text) > MAX_CHARACTERS:
            text = f"{text[:MAX_CHARACTERS]}\n{_CUT}"
        return self._indexes.setdefault(text, len(self._indexes))

    def add_background(self, text: str) -> int:
        """Add words of the plan that are no part of the task itself."""
        return self.add(f"{_LEAD}\n\n{text}")


class _Section(Struct):
    level: int
    parent: "_Section | None"
    prose: list[Line] = []  # with its heading
    has_tasks: bool = False  # of its own, or in a section within it
    context: tuple[int, ...] = ()

    def around(self, level: int) -> "_Section":
        """This section, or the nearest one around it, that a heading of this level lies in."""
        section = self
        while section.parent and section.level >= level:
            section = section.parent
        return section


def around(
    lines: Sequence[Line], taken: Collection[int], starts: Iterable[int], passages: Passages
) -> dict[int, tuple[int, ...]]:
    """The passages of the task that starts on each of the lines `starts`, the outermost first.

    `taken` holds the numbers of the lines that belong to tasks, and the rest is prose. A task gets
    the prose of every section that it lies in. A section without tasks, such as "Decisions", counts
    as prose of the section around it. That is how the file's head reaches every task.
    """
    sections, homes = _sections(lines, taken, set(starts))
    for section in reversed(sections):
        if section.parent and section.has_tasks:
            section.parent.has_tasks = True
        elif section.parent:
            section.parent.prose += section.prose
    for section in sections:
        if section.parent:
            section.context = section.parent.context
        says_something = not all(map(markdown.heading, section.prose))
        if section.has_tasks and says_something:
            prose = sorted(section.prose, key=lambda line: line.number)
            section.context += (passages.add_background(markdown.joined(prose)),)
    return {start: home.context for start, home in homes.items()}


def _sections(
    lines: Sequence[Line], taken: Collection[int], starts: set[int]
) -> tuple[list[_Section], dict[int, _Section]]:
    """The sections in file order, and the one in which each task starts."""
    current = _Section(0, None)
    sections = [current]
    homes = {}
    for line in lines:
        is_inside_task = line.number in taken and line.number not in starts
        heading = markdown.heading(line)
        if heading and not is_inside_task:
            current = _Section(heading.level, current.around(heading.level))
            sections.append(current)
        if line.number in starts:
            current.has_tasks = True
            homes[line.number] = current
        elif line.number not in taken and (line.fenced or line.shown.strip(" -")):
            current.prose.append(line)
    return sections, homes
