"""The plans of neighbouring tools: what is read, what a worker is told, and what is written."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.errors import BadInput
from tilldone.formats import passages, reader
from tilldone.formats.reader import add, mark, read_file, read_text
from tilldone.rules.task import with_context
from tilldone.rules.task_selection import select_tasks

KIRO = """\
# Plan
Tides are in metres.

- [ ] 1. Keep tides
  - Use one file a port
  - [ ] 1.1 Save a tide
  - [ ]* 1.2 Fuzz the dates
- [ ] 1.3 Load a tide

- [x] 2. Draw a chart
  - [ ]* 2.1 Try odd sizes
"""
SECTIONS = """\
# Ferry times
Add no packages.

## Validation Commands
- `make test`
- Lint: `make lint`
- Everything looks right

## Success criteria
- [ ] It fits one page

### Task 1: Parse the café's timetable
- [x] **Step 1: Add a test**
```text
### Task 9: only an example
```
- [ ] **Step 2: Make it pass**

### Task 2: Print it
**Depends on:** Task 1
**Verify:** `make print`
"""
SUBTASKS = [{"id": 1, "title": "Add the form", "status": "pending"}]
TAGS = {
    "master": {"tasks": [{"id": 1, "title": "Log", "status": "pending", "subtasks": SUBTASKS}]},
    "later": {"tasks": [{"id": 1, "title": "Log", "status": "pending"}]},
}
# Each has {0} and {1} where the status of its first task stands, and what these are before and
# after that task is done.
FILES = {
    "tasks.md": ("- [{0}] 1. Café\n  - [{0}] 1.1 a\n  - [ ]* 1.2 b\n- [ ] 2. c\n", [" "], ["x"]),
    "specs/tasks.md": ("- [{0}] T001 Café\n## Validation Checklist\n- [ ] a\n", [" "], ["x"]),
    "PRD.md": ("# Café\n## Tasks\n1. [{0}] a\n   - b\n2. [ ] c", [" "], ["x"]),
    "ferry.md": ("### Task 1: Café\n- [X] a\n- [{0}] b\n### Task 2: c\n- [ ] b\n", [" "], ["x"]),
    "boxless.md": ("## Task 1: Café{0}\nDo it.\n## Task 2: b\n", [""], [" ✅"]),
    "Plans.md": ("### Task 3.2: Café `{1}`\n- [{0}] a\n", [" ", "cc:TODO"], ["x", "cc:done [a1]"]),
    "tasks.json": (
        '{{"master": {{"tasks": [\n\t{{"id": 1, "title": "Café", "status" : "{0}", "subtasks": '
        '[{{"title": "a", "status": "{1}"}}, {{"title": "b", "status": "cancelled"}}]}}]}}}}',
        ["pending", "review"],
        ["done", "done"],
    ),
    "feature_list.json": (
        '{{"features": [{{"id": "F1", "name": "Café", "passes": {0}, "status": "{1}"}},\n'
        '{{"id": "F2", "name": "b", "status": "passing"}}]}}',
        ["false", "not_started"],
        ["true", "passing"],
    ),
    "tasks.yaml": (
        "# Café\ntasks:\n- title: 'Café'\n  completed: {0}  # soon\n  status: {1}\n- title: b\n",
        ["no", "todo"],
        ["true", "done"],
    ),
}
WORDS = st.lists(
    st.sampled_from(
        [*"|#`*:\"'\\\n[]", "Verify: ", "`rm x`", "<!--", "[x]", "cc:done", "é", " a ", "[ralph]"]
    ),
    max_size=8,
).map("".join)


def told(plan, name):
    return with_context(next(task for task in plan.tasks if task.id == name), plan.passages).goal


def statuses(text, name):
    return [(task.id, task.status) for task in read_text(text, name).plan.tasks]


def written(tmp_path, name, text):
    path = tmp_path / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", FILES)
@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    margin=st.sampled_from(["", "\n", "\n \n"]),
    started=st.booleans(),
)
def test_marking_changes_the_status_alone_and_can_be_taken_back(
    tmp_path, name, encoding, newline, margin, started
):
    template, old, new = FILES[name]
    before, after = (
        (margin + template.format(*values) + margin).replace("\n", newline).encode(encoding)
        for values in (old, new)
    )
    path = written(tmp_path, name, "")
    path.write_bytes(before)
    task = read_file(path).plan.tasks[0]
    if started:
        assert mark(path, task, "wip")
    assert mark(path, task, "done", "a1")
    assert path.read_bytes() == after
    now = read_file(path).plan.tasks[0]
    assert (now.status, now.goal) == ("done", task.goal)
    assert mark(path, task, None)
    assert path.read_bytes() == before


ADDED_TO = {name: template.format(*old) for name, (template, old, _) in FILES.items()} | {
    "fix_plan.md": "- [x] a\n  Verify: make\n\nThe end",
    "todo.md": "| Task | Description | Test command | Status |\n|-|-|-|-|\n| 1.9 | a | make | |\n",
    "prd.json": json.dumps([{"id": 7, "title": "a", "verifyCommand": "x", "passes": True}]),
}


@pytest.mark.parametrize("name", ADDED_TO)
@given(words=WORDS)
def test_an_added_task_is_open_has_no_command_and_moves_nothing(tmp_path, name, words):
    path = written(tmp_path, name, ADDED_TO[name])
    before = read_file(path).plan.tasks
    assert add(path, f"New {words} work")
    (new,) = [task for task in read_file(path).plan.tasks if task.title.startswith("New")]
    assert (new.status, new.verify, new.ralph) == ("open", None, False)
    assert [task.goal for task in read_file(path).plan.tasks if task != new] == [
        task.goal for task in before
    ]
    remaining = iter(path.read_text())
    assert all(character in remaining for character in ADDED_TO[name])


def test_a_task_is_added_once_and_never_to_a_task_file(tmp_path):
    path = written(tmp_path, "tasks.md", "* [x] T009 a\n")
    assert add(path, "Sort it") and add(path, "Sort it")
    assert path.read_text() == "* [x] T009 a\n* [ ] T010 Sort it\n"
    assert not add(written(tmp_path, "RALPH_TASK.md", "- [ ] a"), "Sort it")


def test_a_new_numbered_task_follows_one_that_stands_under_a_heading_of_criteria(tmp_path):
    text = "- [x] 1. Build it\n\n## Review checklist\n- [x] 2. Read it over\n"
    path = written(tmp_path, "tasks.md", text)
    assert add(path, "Ship it")
    assert path.read_text() == text + "- [ ] 3. Ship it\n"


def test_a_parent_is_done_through_its_parts_and_tells_them_its_words():
    plan = read_text(KIRO, "tasks.md").plan
    assert [(task.id, task.optional) for task in plan.tasks] == [
        *(("1.1", False), ("1.2", True), ("1.3", False), ("2", False), ("2.1", True))
    ]
    assert all(words in told(plan, "1.3") for words in ("Keep tides", "one file a port", "metres"))


def test_a_parent_is_ticked_with_its_last_part(tmp_path):
    path = written(tmp_path, "tasks.md", KIRO)
    save, _, load, *_ = read_file(path).plan.tasks
    mark(path, load, "done")
    assert "[ ] 1. Keep" in path.read_text()
    mark(path, save, "done")
    assert "[x] 1. Keep" in path.read_text() and "[ ]* 1.2" in path.read_text()


@pytest.mark.parametrize(
    ("picked", "everything", "ids"),
    [((), False, "1.1 1.3"), ((), True, "1.1 1.2 1.3 2.1"), (("2.1",), False, "2.1")],
)
def test_optional_tasks_run_only_when_asked_for(picked, everything, ids):
    selection = select_tasks(read_text(KIRO, "tasks.md").plan, picked, everything, 1)
    assert [task.id for task in selection.tasks] == ids.split()


def test_a_section_is_one_task_and_the_plans_checks_are_kept():
    reading = read_text(SECTIONS, "2031-01-01-ferry.md")
    one, two = reading.plan.tasks
    assert (one.status, one.criteria, two.depends, two.verify) == ("open", (), ("1",), "make print")
    assert reading.plan.checks == ("make test", "make lint")
    for words in ("only an example", "Add no packages", "fits one page", "ticked already"):
        assert words in told(reading.plan, "1")
    assert "Print it" not in told(reading.plan, "1")


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("a.md", SECTIONS, "line 7: the check 'Everything looks right' is not read as a command"),
        ("a.md", SECTIONS, "line 10: open boxes outside the tasks are not run"),
        ("a.md", SECTIONS, "These tasks have no box, so they are read as open: 2."),
        ("tasks.md", KIRO, "These tasks are optional, and run only with --all or --task: 1.2"),
        ("tasks.md", "- [x] 1. a\n  - [ ] 1.1 b", "line 2: 1.1 is open, but 1 above it is closed"),
        ("tasks.md", "- [ ] a\n## Test commands\n- `make`", "line 2: the commands of this section"),
        ("tasks.json", json.dumps(TAGS), "Only the tag master is read, and not later."),
        ("features.json", '[{"name": "a", "status": "odd"}]', "line 1: the status 'odd' is read"),
        ("tasks.yaml", "tasks:\n- title: a\n  verification: make a", "line 2: verification is not"),
        ("RALPH_TASK.md", "- [ ] a\n```\n- [ ] b\n```", "line 2: the code fence from here to line"),
        ("RALPH_TASK.md", "- [ ] a\n```sh\n- [ ] b\n```sh\n```", "line 2: the code fence from"),
        ("RALPH_TASK.md", "- [ ] a\n```md\n- [ ] b\n- [ ] c\n```", "line 2: the code fence from"),
    ],
)
def test_what_is_left_out_or_guessed_at_is_said(name, text, warning):
    assert [each for each in read_text(text, name).warnings if each.startswith(warning)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("RALPH_TASK.md", SECTIONS),
        ("PRD.md", "# Tides\n## Acceptance criteria\n- [ ] It is quick"),
        ("notes.md", "### Task 1: Only this\nDo it."),
    ],
)
def test_one_task_stays_one_task(name, text):
    assert read_text(text, name).task


def test_a_table_or_a_longer_list_beats_headings_that_only_explain_it():
    notes = "\n### Task 1: a\nWords.\n### Task 2: b\nWords."
    table = "| ID | Task | Status |\n|-|-|-|\n| 1 | a | done |"
    assert statuses(table + notes, "Plans.md") == [("1", "done")]
    assert statuses("- [x] T1 a" + notes, "fix_plan.md") == [("T1", "done")]


def test_the_stories_of_a_prd_are_its_tasks():
    text = "### US-1: Log in\n**Acceptance Criteria:**\n- [x] a\n### US-2: Log out\n- [ ] b"
    assert statuses(text, "prd-login.md") == [("US-1", "done"), ("US-2", "open")]


def test_a_plan_that_opens_with_a_rule_has_no_front_matter():
    text = "---\n# Plan\nWords.\n### Task 1: a\n- Verify: by eye\n- [ ] b\n---\n"
    assert statuses(text, "a.md") == [("1", "open")]


def test_a_task_gets_the_head_and_its_own_section_and_no_other():
    text = "# Plan\n## Rules\nUse cents.\n## A\nIn out/.\n- [ ] T1 a\n## B\nIn tmp/.\n- [ ] T2 b\n"
    first = told(read_text(text, "fix_plan.md").plan, "T1")
    assert "Use cents." in first and "In out/." in first
    assert "tmp/" not in first and "T2" not in first


def test_shared_prose_is_kept_once_and_a_long_passage_says_that_it_is_cut():
    text = "word " * 5000 + "".join(f"\n\n- [ ] Item {number}" for number in range(1000))
    plan = read_text(text, "tasks.md").plan
    (head,) = plan.passages
    assert len(head) < passages.MAX_CHARACTERS + 100 and "cut short" in head
    assert all(task.context == (0,) and "word" not in task.goal for task in plan.tasks)


def test_taskmaster_marks_the_tag_that_the_run_began_with(tmp_path):
    path = written(tmp_path, ".taskmaster/tasks/tasks.json", json.dumps(TAGS))
    assert "Add the form" in read_file(path).plan.tasks[0].goal
    state = written(tmp_path, ".taskmaster/state.json", '{"currentTag": "later"}')
    (task,) = read_file(path).plan.tasks
    state.write_text('{"currentTag": "master"}')
    assert mark(path, task, "done")
    now = json.loads(path.read_text())
    assert (now["master"], now["later"]["tasks"][0]["status"]) == (TAGS["master"], "done")


@pytest.mark.parametrize(
    "holder",
    [
        lambda features: features,
        lambda features: {"features": features, "phases": [{"name": "x", "status": "done"}]},
        lambda features: {"areas": [{"name": "x", "status": "done", "features": features}]},
        lambda features: {each["id"]: each for each in features},
    ],
)
def test_features_are_found_however_they_are_held(holder):
    features = [{"id": "a", "name": "a", "passes": True}, {"id": "b", "name": "b", "status": ""}]
    text = json.dumps(holder(features))
    assert statuses(text, "feature_list.json") == [("a", "done"), ("b", "open")]


def test_yaml_groups_run_side_by_side_and_a_missing_flag_is_added(tmp_path):
    groups = "".join(f"  - {{id: {n}, title: t{n}, parallel_group: 1}}\n" for n in (2, 3))
    path = written(tmp_path, "tasks.yaml", f"tasks:\n  - id: 1\n    title: |\n      a\n\n{groups}")
    plan = read_file(path).plan
    assert plan.order == (("1",), ("2", "3"))
    reader.mark_copy(path, [(task, "done") for task in plan.tasks[:2]])
    assert [task.status for task in read_file(path).plan.tasks] == ["done", "done", "open"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tasks:\n- name: Install\n  apt: git", "line 2: these are not tasks of a plan"),
        ("tasks:\n- title: a\n  completed: &no false", "line 3: this status is an anchor"),
        ("tasks:\n- title: `a", "line 2: the plan is not valid YAML"),
    ],
)
def test_yaml_that_cannot_be_run_is_refused_with_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        read_text(text, "tasks.yaml")


@given(
    st.sampled_from(sorted(FILES)),
    st.integers(0, 200),
    st.integers(0, 6),
    st.sampled_from(["", "\n", "[]", "{}", "null", "- ", '"', ":", "#", "```\n", "1.", "~"]),
)
def test_a_damaged_file_is_read_or_refused(tmp_path, name, start, length, put):
    text = ADDED_TO[name]
    path = written(tmp_path, name, text[:start] + put + text[start + length :])
    try:
        plan = read_file(path).plan
        for task in plan.tasks if plan else ():
            mark(path, task, "done")
    except BadInput as error:
        assert str(path) in str(error)


def test_the_items_of_any_list_can_be_had_from_its_text():
    items = reader.items_in("- [x] a\n- [ ] b", "notes.md")
    assert [(item.title, item.is_closed) for item in items] == [("a", True), ("b", False)]
    assert reader.items_in("Nothing yet.", "fix_plan.md") == ()
