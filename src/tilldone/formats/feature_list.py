"""The format of feature_list.json: features that each have a flag, a status word, or both."""

from collections.abc import Iterator

from msgspec.structs import replace

from tilldone.formats import fields, json_stories, json_text, stories
from tilldone.formats.format import Document, LocatedTask, Reading, StatusChange, edit_plan
from tilldone.formats.source import Edit
from tilldone.formats.status_values import own_spellings
from tilldone.formats.stories import Stories, Values
from tilldone.rules.task import Mark, Plan

_STATUS_KEYS = {"status", *stories.DONE_FLAGS}
_TITLE_KEYS = {"title", "name", "description"}
_MAX_DEPTH = 6


@json_stories.decoding()
def matches(document: Document) -> bool:
    text = document.text
    is_named_so = "feature" in document.name.lower()
    if not json_stories.is_json(document) or not text.strip():
        return False
    if not is_named_so and '"features"' not in text:
        return False
    root = json_stories.root_of(text)
    keys = json_stories.keyed(text, root)
    if keys.keys() & json_stories.STORY_LISTS:
        return False
    if is_named_so:
        _, starts = _outline(text, [])
        return bool(starts)
    return "features" in keys and any(_features_in(text, keys["features"].start, listed=False))


def read(document: Document) -> Reading:
    warnings: list[str] = []
    plan, _ = _parse(document, warnings)
    return Reading(
        format="feature_list", description="a list of features", plan=plan, warnings=tuple(warnings)
    )


def edit(document: Document, change: StatusChange) -> list[Edit] | None:
    _, located = _parse(document, [])
    return edit_plan(located, change)


def add(document: Document, title: str) -> list[Edit]:
    _, starts = _outline(document.text, [])
    open_word = _spellings(document.text, starts)["open"]
    return json_stories.appended(document, starts, title, open_word)


@json_stories.decoding()
def _parse(document: Document, warnings: list[str]) -> tuple[Plan, list[LocatedTask]]:
    root, starts = _outline(document.text, warnings)
    features = list(json_stories.stories_at(document.text, starts))
    maker = Stories(root, features, document.name, warnings)
    spellings = _spellings(document.text, starts)
    ranked = []
    for feature, start, task_id in zip(features, starts, maker.ids, strict=True):
        place = json_stories.status_values(document, start, spellings, '"passes": true')
        task = replace(maker.task(feature, task_id), box=place.spelled)
        ranked.append((stories.rank(feature), LocatedTask(task, place)))
    return maker.plan(ranked)


def _spellings(text: str, starts: list[int]) -> dict[Mark, str]:
    return own_spellings(each.text("status") for each in json_stories.stories_at(text, starts))


def _outline(text: str, warnings: list[str]) -> tuple[Values, list[int]]:
    """The list's own values, and where each feature starts."""
    root = json_stories.root_of(text)
    if text[root] != "{":
        return Values({}, line=1), list(_features_in(text, root, listed=True))
    members = list(json_text.members_at(text, root))
    has_main_list = any(fields.key(member.name) == "features" for member in members)
    own = []
    starts = []
    for member in members:
        is_main_list = fields.key(member.name) == "features"
        found = list(_features_in(text, member.start, listed=is_main_list))
        if found and (is_main_list or not has_main_list):
            starts += found
            continue
        own.append(member)
        if found and text[member.start] == "[":
            warnings.append(f"What is under {member.name} is not run. Only features is.")
    return json_stories.values_of(text, own), starts


def _features_in(text: str, start: int, listed: bool, depth: int = 0) -> Iterator[int]:
    """Where the features in a value start. They may be grouped, or kept under their ids.

    If the value is `listed` as features, then an item of a list is one even with no status.
    """
    if text[start] not in "[{" or depth > _MAX_DEPTH:
        return
    keys = json_stories.keyed(text, start)
    if "features" in keys and text[keys["features"].start] in "[{":
        yield from _features_in(text, keys["features"].start, listed=True, depth=depth + 1)
    elif keys.keys() & _STATUS_KEYS and keys.keys() & _TITLE_KEYS:
        yield start
    elif keys:
        for member in json_text.members_at(text, start):
            yield from _features_in(text, member.start, listed, depth + 1)
    else:
        yield from _features_in_list(text, start, listed, depth)


def _features_in_list(text: str, start: int, listed: bool, depth: int) -> Iterator[int]:
    for item in json_text.members_at(text, start):
        found = list(_features_in(text, item.start, listed=False, depth=depth + 1))
        if listed and not found:
            found = [item.start]
        yield from found
