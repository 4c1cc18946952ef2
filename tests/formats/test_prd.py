import json

import pytest

from tilldone.errors import BadInput
from tilldone.formats.reader import read_text


def read(value):
    return read_text(value if isinstance(value, str) else json.dumps(value, indent=2), "prd.json")


@pytest.mark.parametrize("holder", ["userStories", "stories", "User_Stories", None])
@pytest.mark.parametrize(
    ("done", "criteria", "depends"),
    [
        ("passes", "acceptanceCriteria", "dependsOn"),
        ("complete", "acceptance_criteria", "dependencies"),
        ("Passes", "steps", "blockedBy"),
    ],
)
def test_every_known_shape_gives_the_same_plan(holder, done, criteria, depends):
    stories = [
        {"id": "A", "title": "One", done: True},
        {"id": "B", "title": "Two", done: False, criteria: ["x"], depends: ["A"], "notes": "Hint"},
    ]
    one, two = read({holder: stories} if holder else stories).plan.tasks
    assert (one.status, two.status, two.depends) == ("done", "open", ("A",))
    assert [item.text for item in two.criteria] == ["x"]
    assert all(part in two.goal for part in ("Two", "- x", "Hint"))


def test_stories_come_in_priority_order_and_ties_in_file_order():
    priorities = {"a": None, "b": 2, "c": 1.5, "d": 2, "e": "10", "f": 0}
    plan = read([{"title": name, "priority": rank} for name, rank in priorities.items()]).plan
    assert "".join(task.title for task in plan.tasks) == "fcbdea"


def test_numbers_are_ids_as_written_and_issue_numbers_name_stories():
    text = """[{"id": 1.1, "title": "a", "githubIssue": 57},
               {"id": 1.10, "title": "b", "blockedBy": ["#57", 9]}]"""
    found = [(task.id, task.depends, task.line) for task in read(text).plan.tasks]
    assert found == [("1.1", (), 1), ("1.10", ("1.1", "9"), 2)]


def test_verify_commands_belong_to_the_plan_or_the_story():
    story = {"title": "a", "verifyCommands": ["make", "a || b"]}
    plan = read({"verificationCommand": "pytest", "stories": [story]}).plan
    assert (plan.verify, plan.tasks[0].verify) == ("pytest", "make && ( a || b )")


@pytest.mark.parametrize(
    "flags",
    [{"passes": "no"}, {"passes": True, "complete": False}, {"passes": 0, "status": "done"}],
)
def test_a_doubtful_story_is_open_with_a_warning(flags):
    reading = read([{"title": "a", **flags}])
    assert reading.plan.tasks[0].status == "open"
    assert reading.warnings[0].startswith("line 2: ")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"epics": [], "name": "x"}', "unknown JSON shape .*epics, name"),
        ("7", "unknown JSON shape"),
        ('{"stories": []}', "no tasks found"),
        ('[{"title": "a"},\n3]', "line 2: this is not a story"),
        ('[\n{"title": }]', "line 2: not valid JSON"),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
    ],
)
def test_what_is_no_plan_is_refused_by_name(text, message):
    with pytest.raises(BadInput, match=message):
        read(text)
