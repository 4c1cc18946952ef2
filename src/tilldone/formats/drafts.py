"""Rows and list items of a Markdown plan, and how they become its tasks."""

import re
from collections import Counter

from msgspec import Struct

from tilldone.formats import depends, fields, markdown, markers, table
from tilldone.formats.fields import Entry
from tilldone.formats.markdown import Box, Line, Mark, Status
from tilldone.formats.source import Edit
from tilldone.rules.task import Criterion, Task

_RALPH = re.compile(r"\[ralph\](?!\()", re.I)
_PARALLEL = re.compile(r"\[p\](?!\()", re.I)


class Draft(Struct, kw_only=True, gc=False):
    """A task, while the lines below it are still being read."""

    line: Line
    headings: tuple[str, ...]
    text: str
    id: str = ""
    status: Status = "open"
    row: table.Row | None = None
    box: Box | None = None
    marker: markers.Marker | None = None
    group: int | None = None
    details: list[str] = []
    criteria: list[Criterion] = []
    commands: list[str] = []
    max_iterations: int | None = None

    def holds(self, line: Line, box: Box | None) -> bool:
        indent = self.box.indent if self.box else self.line.indent
        return not self.row and (box.indent if box else line.indent) >= indent + 2

    def edits(self, status: Mark, note: str) -> list[Edit]:
        if self.row:
            return self.row.edits(status, note)
        edits = self.box.edits(status) if self.box else []
        if (old := self.marker) and old.status != status:
            new = markers.written(status, note)
            new = f"cc:{new}" if status == "blocked" else new  # in a list, the bare word is prose
            edits.append(Edit(self.line.number, old.start, old.end, new))
        return edits

    def restored(self, task: Task) -> list[Edit]:
        if task.marker is None and task.box is None:
            return self.edits("open", "")
        edits, number = [], self.line.number
        if (box := self.box) and task.box is not None:
            edits.append(Edit(number, box.column, box.column + len(box.mark), task.box))
        if (now := self.any_marker()) and task.marker is not None:
            rest = (
                self.line.shown[now.end : self.row.status[1]]
                if self.row and self.row.status
                else ""
            )
            gap = not task.marker and rest.startswith(" ") and bool(rest.strip())  # came with it
            edits.append(Edit(number, now.start, now.end + gap, task.marker))
        return edits

    def any_marker(self) -> markers.Marker | None:
        return self.row.marker() if self.row else self.marker


def entries(drafts: list[Draft], name: str, limit: int | None, warnings: list[str]) -> list[Entry]:
    _name_all(drafts)
    phases = {headings: _phase(headings) for headings in {draft.headings for draft in drafts}}
    resolver = depends.Resolver([d.id for d in drafts], [phases[d.headings] for d in drafts])
    found = []
    for draft in drafts:
        cell = draft.row.values.get("depends", "") if draft.row else ""
        remarks = [] if draft.status == "done" else warnings
        needs = resolver.resolve(cell, draft.id, draft.line.number, remarks)
        if draft.status == "done" and not all(item.done for item in draft.criteria):
            warnings.append(
                f"line {draft.line.number}: this task counts as done, but boxes below it are open."
            )
        found.append(Entry(_task(draft, needs, name, limit), draft.edits, draft.restored))
    return found


def order(drafts: list[Draft]) -> tuple[tuple[str, ...], ...]:
    """List items in file order. Neighbours marked [P] share a step, as do the tasks of a group."""
    steps: list[list[str]] = []
    groups: dict[int, list[str]] = {}
    slots, parallel_under = [], None
    for item in (draft for draft in drafts if not draft.row):
        parallel = item.group is None and _PARALLEL.search(markdown.mask_code(item.text))
        if item.group is not None:
            if item.group not in groups:
                slots.append(len(steps))
                steps.append([])
            groups.setdefault(item.group, []).append(item.id)
        elif parallel and parallel_under == item.headings:
            steps[-1].append(item.id)
        else:
            steps.append([item.id])
        parallel_under = item.headings if parallel else None
    for slot, number in zip(slots, sorted(groups), strict=True):
        steps[slot] = groups[number]
    return tuple(map(tuple, steps))


def _name_all(drafts: list[Draft]) -> None:
    # In a list, a repeated #7 or 1.1 is a reference or a version, not an id.
    uses = Counter(draft.id for draft in drafts)
    for draft in drafts:
        if not draft.row and draft.id[:1] not in ("", "T") and uses[draft.id] > 1:
            draft.id, draft.text = "", f"{draft.id} {draft.text}"
    nameless = [draft for draft in drafts if not draft.id]
    places = [" ".join(draft.headings) for draft in nameless]
    names = fields.derived_ids([_without_tags(draft.text) for draft in nameless], places)
    for draft, name in zip(nameless, names, strict=True):
        draft.id = name


def _phase(headings: tuple[str, ...]) -> str:
    found = depends.PHASE.search("\n".join(reversed(headings)))
    return found[1].lower() if found else ""


def _task(draft: Draft, needs: tuple[str, ...], name: str, limit: int | None) -> Task:
    done_when = draft.row.values.get("dod", "") if draft.row else ""
    promise = done_when if fields.key(done_when) else None
    where = " > ".join([name, *draft.headings])
    goal = ["\n".join([draft.text, *draft.details]).strip()]
    goal += [f"Done when: {promise}"] if promise else []
    goal += [f"This is one task of a plan ({where}). Do this task only."]
    marker = draft.any_marker()
    return Task(
        goal="\n\n".join(goal),
        title=fields.title(_without_tags(draft.text)) or draft.id,
        id=draft.id,
        criteria=tuple(draft.criteria),
        verify=fields.all_of(draft.commands),
        max_iterations=draft.max_iterations or limit,
        promise=promise,
        ralph=bool(_RALPH.search(markdown.mask_code(draft.line.shown))),
        depends=needs,
        status=draft.status,
        line=draft.line.number,
        marker=draft.line.text[marker.start : marker.end] if marker else None,
        box=draft.box.mark if draft.box else None,
    )


def _without_tags(text: str) -> str:
    for pattern in (_RALPH, _PARALLEL):
        if tag := pattern.search(markdown.mask_code(text)):
            text = text[: tag.start()] + text[tag.end() :]
    return text
