import pytest

from tilldone.errors import BadInput
from tilldone.formats.reader import read_text

HEAD = "| Task | Description | DoD | Depends | Status |\n|---|---|---|---|---|\n"
PLAN = f"""\
## Phase 2: Import
{HEAD}| 2.1 | Add the importer | Imports the sample | - | cc:done [a1b2c3d] |
| 2.2 | Pass the tests [ralph] | All tests pass | 2.1 | cc:TODO |
Verify: pytest -q | tail -1
MaxIter: 15
| 2.3 | Explain `[ralph]` | README has an example | 2.1-2.2 | cc:WIP |

| Marker | Status |
|---|---|
| cc:TODO | Not started |
"""


def read(text, name="Plans.md"):
    return read_text(text, name)


def tasks(text, name="Plans.md"):
    return read(text, name).plan.tasks


def steps(text):
    plan = read(text, "tasks.md").plan
    titles = {task.id: task.title for task in plan.tasks}
    return ["".join(titles[name] for name in step) for step in plan.order]


@pytest.mark.parametrize(
    "text",
    [
        PLAN,
        PLAN.replace("\n", "\r\n"),
        PLAN.replace("\n", "\n\n"),
        PLAN.replace("Status", "STATUS").replace("cc:", "CC:").replace("Verify", "verify"),
        PLAN.replace("Description", "内容").replace("Depends", "依存").replace("Status", "状態"),
        PLAN.replace("\n| ", "\n").replace(" |\n", "\n"),
        PLAN.replace("|---|---|---|---|---|\n", ""),
        PLAN.replace("Verify: pytest -q | tail -1", "**Verify:** `pytest -q | tail -1`"),
        PLAN.replace("Verify: pytest -q | tail -1", "| Verify: pytest -q \\| tail -1 | | |"),
    ],
)
def test_a_table_reads_the_same_however_it_is_typed(text):
    reading = read(text, "anything.md")
    assert [
        (t.id, t.status, t.ralph, t.depends, t.verify, t.max_iterations) for t in reading.plan.tasks
    ] == [
        ("2.1", "done", False, (), None, None),
        ("2.2", "open", True, ("2.1",), "pytest -q | tail -1", 15),
        ("2.3", "wip", False, ("2.1", "2.2"), None, None),
    ]
    assert reading.warnings == ()


def test_the_worker_is_told_the_description_the_end_and_the_heading():
    task = tasks(PLAN)[1]
    assert (task.title, task.promise, task.line) == ("Pass the tests", "All tests pass", 5)
    assert all(part in task.goal for part in ("Pass the tests", "All tests pass", "Phase 2"))


STATUSES = {
    "open": [
        *("", "-", "cc:未着手", "pm:依頼中", "pm:requested", "⬜ 未完了", "not done", "完了予定"),
        *("cc:TODO (blocked by 1.2)", "cc:TODO (was cc:done)", "~~cc:done~~ cc:TODO", "cc:review"),
    ],
    "wip": ["`cc:wip`", "🔄 In progress"],
    "done": [
        *("cc:Done [4e9303f]", "✅", "✅ `cc:完了` 2026-01-02", "pm:確認済", "pm:approved", "Done"),
        *("cc:WIP → cc:done", "cc:done (was blocked)"),
    ],
    "skip": ["blocked", "Blocked (needs cc:done on 1)", "cc:不要 [2026-04-18]", "cc:DEFERRED"],
}


@pytest.mark.parametrize(
    ("cell", "status"), [(cell, status) for status, cells in STATUSES.items() for cell in cells]
)
def test_only_the_status_cell_counts(cell, status):
    assert tasks(f"{HEAD}| 1 | Mention cc:done | ✅ shows | - | {cell} |")[0].status == status


@pytest.mark.parametrize(
    ("cell", "depends"),
    [
        *((nothing, "") for nothing in ("-", "—", "", "N/A", "なし")),
        ("1.1, 1.2/2.1", "1.1 1.2 2.1"),
        ("`1.1` and 2.1", "1.1 2.1"),
        ("1.1–1.10", "1.1 1.2 1.10"),
        ("1.2 〜 2.1", "1.2 1.10 2.1"),
        ("1.1 - 1.2", "1.1 1.2"),
        ("1.1-2", "1.1 1.2"),
        ("Phase 1", "1.1 1.10 1.2"),
        ("Phase 2", "2.1 GEO-6.R1 GEO-6.R2"),
        ("geo-6.r1-GEO-6.R2", "GEO-6.R1 GEO-6.R2"),
        ("GEO-6.R1〜GEO-6.R2", "GEO-6.R1 GEO-6.R2"),
        ("1.1 (not 1.2, which is slow)", "1.1"),
        ("1.1 once API v2 is out", "1.1"),
        ("2.2依存→ 1.1, 1.2", "1.1 1.2"),
        ("2.2", "2.2"),
        ("9.9", "9.9"),
        ("1.2-1.11", "1.2 1.10 1.11"),
    ],
)
def test_dependencies_are_expanded_to_ids(cell, depends):
    rows = "".join(f"| {name} | a | b | - | |\n" for name in ("1.1", "1.10", "1.2"))
    rows += "## Phase 2\n" + HEAD
    rows += "".join(f"| {name} | a | b | - | |\n" for name in ("2.1", "GEO-6.R1", "GEO-6.R2"))
    assert tasks(f"{HEAD}{rows}| 2.2 | a | b | {cell} | |")[-1].depends == tuple(depends.split())


def test_dependencies_that_multiply_past_the_limit_are_refused():
    rows = "".join(f"| {n} | a | b | 1-2000 | |\n" for n in range(1, 2001))
    with pytest.raises(BadInput, match="Split the plan"):
        read(HEAD + rows)


@pytest.mark.parametrize("words", ["a `b | c` d", "a|b|c", "a \\| b", "a | b", "one ` tick"])
def test_pipes_in_a_description_move_no_other_cell(words):
    task = tasks(f"{HEAD}| 1 | {words} | ends | 7 | cc:done |")[0]
    assert (task.title, task.promise) == (words.replace("\\", ""), "ends")
    assert (task.depends, task.status) == (("7",), "done")


@pytest.mark.parametrize(
    ("text", "name", "title"),
    [
        ("| ID | タスク | 優先度 | 状態 |\n|-|-|-|-|\n| T1 | 作る | 高 | |", "T1", "作る"),
        ("| Status | # | Task |\n|-|-|-|\n| | **7** | Build |", "7", "Build"),
        ("| Task | Content | Status |\n|-|-|-|\n| setup | Build | |", "setup", "Build"),
        ("| Task | Status |\n|-|-|\n| 1.2 Build it | |", "1.2", "Build it"),
        ("| Nº | Tarea | Estado |\n|-|-|-|\n| 1.2 | Build | `cc:TODO` |", "1.2", "Build"),
        ("- [ ] T001 [P] [US1] Build", "T001", "[US1] Build"),
        ("- [ ] **#7** Build", "#7", "Build"),
        ("### 1.2 Build `cc:TODO`\nDetails", "1.2", "Build"),
        ("- `cc:TODO` US-3: Build", "US-3", "Build"),
    ],
)
def test_ids_and_titles_are_found_in_any_layout(text, name, title):
    assert [(task.id, task.title) for task in tasks(text)] == [(name, title)]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (HEAD + "| 1 | a | b | - | cc:review |", "line 3: the status 'cc:review'"),
        (HEAD + "| 1 | a | cc:TODO |", "line 3: this row has 3 of 5 cells"),
        (HEAD + "| 1 | a | b | the vendor's reply | |", 'line 3: "the vendor\'s reply" in Dep'),
        (HEAD + "| 1 | a | b | - | |\nVerify: # TODO", "line 3: the verify command is empty"),
        (HEAD + "| 1 | a | b | - | |\n## Next\nVerify: make", "line 5: this line is not used"),
        ("- [ ] a\n  - Verify: the page loads", "line 2: this line is not used"),
        ("- [ ] a `cc:完了`", "line 1: the box and cc:完了 disagree"),
        ("## A `cc:done`\n- [ ] a", "line 2: this task and the marker on line 1 disagree"),
        ("- [ ] a\n## Later `cc:TODO`", "line 2: this has no box"),
        ("- [ ] a\n\n| Task | Depends |\n|-|-|\n| T1 | T2 |", "line 5: this table has no Status"),
        ("- [ ] a\n\n| A | B |\n|-|-|\n| b | cc:TODO |", "line 5: this row is in no table"),
    ],
)
def test_nothing_is_dropped_or_guessed_silently(text, warning):
    reading = read(text)
    assert [task.status for task in reading.plan.tasks] == ["open"]
    assert [found for found in reading.warnings if found.startswith(warning)]


@pytest.mark.parametrize("name", ["Plans.md", "@fix_plan.md", "implementation_plan.md", "TASKS.md"])
def test_a_plan_with_no_tasks_is_refused_and_not_taken_as_done(name):
    with pytest.raises(BadInput, match="no tasks found"):
        read("# Plan\n- some day\n```\n- [ ] an example\n```", name)


def test_top_level_boxes_are_tasks_and_nested_ones_their_criteria():
    text = "- [ ] One\n  in detail\n  - [x] a\n    - [ ] b\n  Verify: make\n- Group\n  - [x] Two"
    one, two = tasks(text, "fix_plan.md")
    assert [(item.text, item.done) for item in one.criteria] == [("a", True), ("b", False)]
    assert ("in detail" in one.goal, one.verify) == (True, "make")
    assert (two.title, two.status) == ("Two", "done")


def test_a_dependency_may_name_whole_sections():
    rows = "".join(f"| {name} | a | b | - | |\n" for name in ("9.0.1", "9.1.1", "9.1.2", "9.2.1"))
    found = tasks(f"{HEAD}{rows}| 9.3.1 | a | b | 9.0〜9.1 | |\n| 9.4.1 | a | b | 9.1 | |")
    assert [task.depends for task in found[-2:]] == [
        ("9.0.1", "9.1.1", "9.1.2"),
        ("9.1.1", "9.1.2"),
    ]


def test_prose_with_pipes_below_a_table_is_no_row():
    assert len(tasks(HEAD + "| 1 | a | b | - | |\n\nHooks: Read|Write|Edit|Bash|Grep")) == 1


def test_tables_and_checklists_mix():
    assert len(tasks(PLAN + "\n- [ ] Announce it\n")) == 4


def test_a_verify_line_above_all_tasks_is_the_plans_own():
    assert read("# Plan\nVerify: make\n- [ ] a").plan.verify == "make"


def test_ids_survive_inserting_ticking_and_reordering():
    before = {task.title: task.id for task in tasks("- [ ] Add a\n- [ ] 追加")}
    after = {task.title: task.id for task in tasks("- [ ] New\n- [x] 追加\n- [ ] [P] Add a")}
    assert before.items() < after.items()


def test_repeated_items_get_ids_of_their_own():
    assert len({task.id for task in tasks("- [ ] #7 a\n- [ ] #7 a\n# B\n- [ ] #7 a")}) == 3


def test_a_checklist_runs_in_order_but_for_neighbours_marked_parallel():
    text = "- [ ] a\n- [ ] [P] b\n- [ ] [P] c\n# Next\n- [ ] [P] d\n- [ ] e"
    assert steps(text) == ["a", "bc", "d", "e"]


def test_groups_run_side_by_side_lowest_first():
    inline = "- [ ] a <!-- group: 2 -->\n- [ ] b <!-- group: 1 -->\n- [ ] c <!-- group: 2 -->"
    assert steps(inline + "\n- [ ] d") == ["b", "ac", "d"]
    assert steps("<!-- group: 1 -->\n- [ ] a\n- [ ] b\n<!-- Group: 2 -->\n- [ ] c") == ["ab", "c"]
