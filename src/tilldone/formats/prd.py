"""The format of prd.json: a list of stories, each with a flag that says whether it is done."""

from msgspec import Struct
from msgspec.structs import replace

from tilldone.errors import BadInput
from tilldone.formats import fields, json_stories, json_text, stories
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.source import Edit
from tilldone.formats.stories import Stories, Values
from tilldone.rules.task import Mark, Plan, Task
from tilldone.rules.text import one_line


def matches(document: Document) -> bool:
    return json_stories.is_json(document)


def read(document: Document) -> Reading:
    document.require_text()
    warnings: list[str] = []
    plan, _ = _parse(document, warnings)
    return Reading(
        format="prd_json", description="a plan of stories", plan=plan, warnings=tuple(warnings)
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document, [])
    return edit_plan(located, change)


def add(document: Document, title: str) -> list[Edit]:
    _, starts = _outline(document.text)
    return json_stories.appended(document, starts, title, "open")


@json_stories.decoding()
def _parse(document: Document, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    """Stories are decoded one at a time, twice: holding them all makes a long plan slow."""
    text = document.text
    root, starts = _outline(text)
    maker = Stories(root, json_stories.stories_at(text, starts), document.name, warnings)
    ranked = []
    for story, start, task_id in zip(
        json_stories.stories_at(text, starts), starts, maker.ids, strict=True
    ):
        task = maker.task(story, task_id)
        ranked.append((stories.rank(story), LocatedTask(task, _StoryPlace(document, start))))
    return maker.plan(ranked)


def _outline(text: str) -> tuple[Values, list[int]]:
    """The plan's own values, and where each story starts."""
    root = json_stories.root_of(text)
    if text[root] == "[":
        return Values({}, line=1), [story.start for story in json_text.members(text)]
    members = []
    if text[root] == "{":
        members = list(json_text.members(text))
    own = []
    story_lists = []
    for member in members:
        if fields.key(member.name) not in json_stories.STORY_LISTS:
            own.append(member)
        elif text[member.start] == "[":
            story_lists.append(member)
    if not story_lists:
        raise _unknown_shape(members)
    starts = []
    for story_list in story_lists:
        starts += [story.start for story in json_text.members_at(text, story_list.start)]
    return json_stories.values_of(text, own), starts


def _unknown_shape(members: list[json_text.Member]) -> BadInput:
    keys = one_line(", ".join(member.name for member in members), 200) or "none"
    return BadInput(
        f"unknown JSON shape (its keys: {keys}). Put the tasks in a list named userStories, "
        "stories, features or tasks, or in a top-level array."
    )


class _StoryPlace(Struct, frozen=True, gc=False):
    """The `StatusPlace` of a story, which can only show whether it is done."""

    document: Document
    start: int

    def edits(self, status: Mark, note: str) -> list[Edit]:
        values = json_stories.status_values(self.document, self.start, {}, '"passes": true')
        flags = values.flags
        if status == "open":
            flags = [span for span in flags if json_stories.value_at(self.document.text, span[0])]
        return replace(values, flags=flags, words=[]).edits(status, note)

    def restoring_edits(self, original: Task) -> list[Edit]:
        return self.edits("open", "")
