"""The format of Beads' export, with one issue on each line.

The export is only a copy of Beads' database, so it is never written. `beads_source` has `bd` do so.
"""

import json
from collections.abc import Iterator

from msgspec import Struct

from tilldone.errors import BadInput
from tilldone.formats import fields, stories
from tilldone.formats.format import Document, Reading, StatusChange
from tilldone.formats.passages import Passages
from tilldone.formats.source import Edit
from tilldone.formats.stories import Values
from tilldone.rules.task import Criterion, Plan, Status, Task
from tilldone.rules.text import one_line

_STATUS_OF_WORD: dict[str, Status] = {
    **dict.fromkeys(("open", ""), "open"),
    **dict.fromkeys(("in_progress", "hooked"), "wip"),
    "closed": "done",
    **dict.fromkeys(("blocked", "deferred", "pinned"), "skip"),
}
# Beads keeps these among its issues, but they are not work for an agent.
_NOT_WORK = ("message", "gate", "agent", "role", "rig", "event", "convoy", "merge-request")
_LABELS = {"design": "Design", "acceptancecriteria": "Acceptance criteria", "notes": "Notes"}


class Issue(Struct, eq=False):
    id: str
    values: Values
    blockers: list[str] = []
    parent: "Issue | None" = None
    children: "list[Issue]" = []

    @property
    def word(self) -> str:
        """Its status, as Beads spells it."""
        return self.values.text("status")

    @property
    def ancestors(self) -> "list[Issue]":
        """Its parent first."""
        found = []
        issue = self.parent
        while issue:
            found.append(issue)
            issue = issue.parent
        return found

    @property
    def leaves(self) -> "list[Issue]":
        """The issues through which it is done: itself, if it has no children."""
        found = []
        waiting = [self]
        for issue in waiting:  # the list grows as the loop goes
            waiting += issue.children
            if not issue.children:
                found.append(issue)
        return found


def matches(document: Document) -> bool:
    return document.path.suffix.lower() == ".jsonl"


def read(document: Document) -> Reading:
    warnings: list[str] = []
    issues = issues_in(document.text)
    shared = Passages()
    work = [issue for issue in issues.values() if not issue.children]
    work.sort(key=lambda issue: stories.rank(issue.values))
    tasks = tuple(_task(issue, issues, shared, warnings) for issue in work)
    plan = Plan(tasks=tasks, passages=shared.texts)
    return Reading(format="beads", description="Beads issues", plan=plan, warnings=tuple(warnings))


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    return []


def add(document: Document, title: str) -> list[Edit]:
    return []


def issues_in(text: str) -> dict[str, Issue]:
    """The issues that are not deleted, by their ids, with parents and children linked."""
    issues = {}
    for values in _records(text):
        issues[values.text("id")] = Issue(values.text("id"), values)
        fields.require_room(len(issues), values.line)
    deleted = {name for name, issue in issues.items() if issue.word == "tombstone"}
    issues = {name: issue for name, issue in issues.items() if name not in deleted}
    for issue in issues.values():
        _link(issue, issues, deleted)
    return issues


def _link(issue: Issue, issues: dict[str, Issue], deleted: set[str]) -> None:
    for kind, name in _links(issue.values):
        if kind == "blocks" and name not in deleted:
            issue.blockers.append(name)
        elif kind == "parent-child" and name in issues:
            _adopt(issues[name], issue)


def _records(text: str) -> Iterator[Values]:
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            written = json.loads(line, strict=False)
        except (ValueError, RecursionError):
            written = None
        if not isinstance(written, dict):
            raise BadInput(f"line {number}: this is not a JSON object. Export the issues again.")
        values = Values(written, number)
        if written.get("_type", "issue") != "issue":
            continue  # a memory
        if not values.text("id") or not values.text("title"):
            raise BadInput(f"line {number}: this is not a Beads issue. Give it an id and a title.")
        yield values


def _links(values: Values) -> Iterator[tuple[str, str]]:
    """The kind of each dependency, and the id that it names."""
    written = values.by_key.get("dependencies")
    if isinstance(written, list):
        for link in written:
            if isinstance(link, dict):
                yield str(link.get("type", "blocks")), str(link.get("depends_on_id"))


def _adopt(parent: Issue, child: Issue) -> None:
    if child.parent is None and child not in (parent, *parent.ancestors):
        child.parent = parent
        parent.children.append(child)


def _task(issue: Issue, issues: dict[str, Issue], shared: Passages, warnings: list[str]) -> Task:
    values = issue.values
    unclear: list[str] = []
    criteria = [line.strip(" -*") for line in values.text("acceptancecriteria").split("\n")]
    parents = [f"This issue is a part of {each.id}: {_text(each)}" for each in issue.ancestors]
    task = Task(
        goal=f"{_text(issue)}\n\nThis is the Beads issue {issue.id}. Do this issue only, and "
        "leave its status alone: it is closed for you once the work is proven.",
        title=fields.title(values.text("title")),
        id=issue.id,
        criteria=tuple(Criterion(text.removeprefix("[ ] ")) for text in criteria if text),
        depends=_needs(issue, issues, unclear),
        status=_status(issue, unclear),
        line=values.line,
        box=issue.word,
        optional=values.text("issuetype") == "epic",  # it has yet to be split into issues
        context=tuple(map(shared.add, reversed(parents))),
    )
    if task.status != "done":
        warnings += unclear
    return task


def _text(issue: Issue) -> str:
    paragraphs = issue.values.texts(("title", "description"))
    for key, label in _LABELS.items():
        if text := issue.values.text(key):
            paragraphs.append(f"{label}:\n{text}")
    paragraphs += [f"Comment:\n{text}" for text in issue.values.texts(("comments",))]
    return "\n\n".join(paragraphs)


def _status(issue: Issue, warnings: list[str]) -> Status:
    values = issue.values
    status = _STATUS_OF_WORD.get(issue.word)
    if status == "done":
        return status
    if values.text("issuetype") in _NOT_WORK or "true" in values.texts(("istemplate", "ephemeral")):
        return "skip"
    if any(_STATUS_OF_WORD.get(each.word) == "skip" for each in issue.ancestors):
        return "skip"
    if status is None:
        warnings.append(fields.unknown_status_warning(issue.word, values.line))
    return status or "open"


def _needs(issue: Issue, issues: dict[str, Issue], warnings: list[str]) -> tuple[str, ...]:
    """What blocks a parent blocks its children, and to wait for a parent is to wait for them."""
    needs = []
    for holder in (issue, *issue.ancestors):
        for name in holder.blockers:
            blocker = issues.get(name)
            if blocker is None:
                warnings.append(
                    f"line {holder.values.line}: {one_line(name, 60)} is not among the issues, "
                    f"so {issue.id} does not wait for it."
                )
            elif _is_waited_for(blocker, holder, issue):
                needs += [leaf.id for leaf in blocker.leaves]
    return tuple(dict.fromkeys(needs))


def _is_waited_for(blocker: Issue, holder: Issue, issue: Issue) -> bool:
    """A block between a parent and its own child only repeats that they are parent and child."""
    if holder in blocker.ancestors or blocker in issue.ancestors:
        return False
    return not (blocker.children and blocker.word == "closed")
