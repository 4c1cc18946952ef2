"""A task as a Markdown plan writes it: a table row, a list item or a heading."""

from msgspec import Struct

from tilldone.formats import markers
from tilldone.formats.boxes import Box
from tilldone.formats.columns import Columns
from tilldone.formats.markdown import Line
from tilldone.formats.rows import Row
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Mark, Status, Task


class Item(Struct, kw_only=True, gc=False):
    """It is filled in while the lines below it are read. It is also its task's `StatusPlace`."""

    line: Line
    headings: tuple[str, ...]  # those above it, from the outermost
    text: str
    id: str = ""
    status: Status = "open"
    row: Row | None = None
    box: Box | None = None
    marker: markers.Marker | None = None  # outside a table
    group: int | None = None  # from <!-- group: N -->
    details: list[str] = []
    criteria: list[Criterion] = []
    commands: list[str] = []
    max_iterations: int | None = None
    below: list[int] = []  # the numbers of the later lines that belong to it
    lead_in: str = ""  # the last line of prose above it in its section
    columns: Columns | None = None  # of its table
    optional: bool = False
    parents: tuple[str, ...] = ()  # what the tasks say that it is a part of

    @property
    def has_place_for_status(self) -> bool:
        return bool(self.box or self.criteria or (self.row and self.row.status))

    @property
    def line_numbers(self) -> list[int]:
        return [self.line.number, *self.below]

    def add_detail(self, line: Line) -> None:
        self.details.append(line.text)
        self.below.append(line.number)

    def cell(self, role: str) -> str:
        """The value in one of its row's columns, or "" if it has no such column or no row."""
        if self.row is None:
            return ""
        return self.row.values.get(role, "")

    def holds(self, other: Line | Box) -> bool:
        """Whether a later line or box is indented far enough to be a part of this item."""
        own = self.box or self.line
        return not self.row and other.indent >= own.indent + 2

    def status_marker(self) -> markers.Marker | None:
        if self.row:
            return self.row.marker()
        return self.marker

    def edits(self, status: Mark, note: str) -> list[Edit]:
        if self.row:
            return self.row.edits(status, note)
        edits = []
        if self.box:
            edits += self.box.edits(status)
        if self.marker and self.marker.status != status:
            new = markers.written_in_text(status, note)
            edits.append(Edit(self.line.number, self.marker.start, self.marker.end, new))
        return edits

    def restoring_edits(self, original: Task) -> list[Edit]:
        if original.marker is None and original.box is None:
            return self.edits("open", "")
        edits = []
        if self.box and original.box is not None:
            edits.append(Edit(self.line.number, self.box.column, self.box.end, original.box))
        marker = self.status_marker()
        if marker and original.marker is not None:
            end = marker.end
            if not original.marker and self._remark_follows(marker):
                end += 1  # the space that was written along with the marker
            edits.append(Edit(self.line.number, marker.start, end, original.marker))
        return edits

    def _remark_follows(self, marker: markers.Marker) -> bool:
        if not self.row or not self.row.status:
            return False
        rest = self.line.shown[marker.end : self.row.status[1]]
        return rest.startswith(" ") and bool(rest.strip())
