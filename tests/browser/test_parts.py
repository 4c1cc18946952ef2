"""Diffs, transcripts and the graph's layout."""

import json
import re

from hypothesis import given
from hypothesis import strategies as st
from markupsafe import escape

from tilldone.browser import colours, diffs, drawings, logs
from tilldone.rules import events as ev
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.task import Task
from tilldone.system.git import Git


def test_a_diff_names_numbers_and_counts_each_kind_of_change(repo):
    old = repo.commit({"a b.sql": "one\n-- two\nthree\n", "old": "same\n" * 9, "gone": "x\n"})
    changes = {"a b.sql": "one\ndiff --git a b\nthree\u202e\n", "bin": "\0", "gone": None}
    new = repo.commit({**changes, "old": None, "né": "same\n" * 9})
    files, more = diffs.between(Git(repo.root), old, new)
    counts = [(file.path, file.added, file.removed) for file in files]
    assert counts == [("a b.sql", 2, 2), ("bin", 0, 0), ("gone", 0, 1), ("né", 0, 0)] and not more
    assert files[0].lines[1:] == [
        ("same", 1, " one"),
        ("del", 2, "--- two"),
        ("del", 3, "-three"),
        ("add", 2, "+diff --git a b"),
        ("add", 3, "+three‹U+202E›"),
    ]


def test_huge_files_do_not_crowd_a_small_change_out_of_a_diff(repo):
    old = repo.git("rev-parse", "HEAD")
    new = repo.commit({"a.lock": f"{'x' * 900}\n" * 2000, "b.lock": "y" * 10**6, "z.py": "z\n"})
    (lock, long_line, small), _ = diffs.between(Git(repo.root), old, new)
    assert lock.added == 2000 and lock.left_out > 1000
    assert max(len(text) for *_, text in long_line.lines) <= diffs.LINE_BYTES
    assert small.lines[-1] == ("add", 1, "+z")


def test_a_transcript_is_read_from_the_end_of_the_agents_stream(tmp_path):
    def message(role, block):
        return {"type": role, "message": {"content": [block]}}

    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "make"}}
    failure = {"type": "tool_result", "tool_use_id": "1", "is_error": True, "content": "No rule"}
    events = [
        message("assistant", {"type": "text", "text": "x" * 2 * logs.STREAM_BYTES}),
        message("assistant", call),
        message("user", failure),
        message("assistant", {"type": "text", "text": "It fails."}),
        {"type": "result", "subtype": "success", "result": "It fails."},
    ]
    (tmp_path / "agent").write_text("claude")
    (log := tmp_path / "transcript.log").write_text("".join(f"{json.dumps(e)}\n" for e in events))
    piece = logs.piece(log, log.stat().st_size)
    assert piece.entries == [
        logs.Entry("shell", "make", "No rule"),
        logs.Entry("said", "It fails."),
    ]
    assert piece.start == len(json.dumps(events[0])) + 1


@given(st.lists(st.sets(st.integers(0, 11)), min_size=1, max_size=12))
def test_each_task_has_its_own_place_to_the_right_of_what_it_needs(needs):
    tasks = [
        Task(goal="", id=str(n), depends=tuple(str(d) for d in each if d < n))
        for n, each in enumerate(needs)
    ]
    place = ev.Place(root="", subdir="", base=ev.Version("", ""), branch="", worktree="")
    start = ev.PlanStarted(format=1, id="", tasks=(*tasks[::-1],), settings=Settings(), place=place)
    graph = drawings.graph(PlanState(start))
    at = {task.id: (x, y) for task, x, y in graph.nodes}
    assert len(set(at.values())) == len(tasks)
    assert all(at[name][0] < at[task.id][0] for task in tasks for name in task.depends)
    assert all(x + drawings.NODE_WIDTH <= graph.width for x, _ in at.values())
    assert all(y + drawings.NODE_HEIGHT <= graph.height for _, y in at.values())
    assert len(graph.edges) == sum(len(task.depends) for task in tasks)


@given(
    st.sampled_from(["a.py", "a.html", "a.md", "a.json", "Makefile", "unknown"]),
    st.lists(st.tuples(st.sampled_from("+- "), st.text("<>&\"'`#/*\\{ \tif1\ufeff", max_size=12))),
)
def test_colours_change_no_text_and_let_no_markup_through(path, rows):
    kinds = {"+": "add", "-": "del", " ": "same"}
    lines = [diffs.Line(kinds[sign], 1, sign + text) for sign, text in rows]
    coloured = colours.as_html([diffs.File(path, lines=lines)])[path]
    bare = [re.sub(r'<span class="\w">|</span>', "", str(each)) for each in coloured]
    assert bare == [str(escape(line.text)) for line in lines]


def test_a_string_is_coloured_across_lines_and_a_huge_file_is_left_plain():
    lines = [diffs.Line("add", 1, text) for text in ('+"""', "+if", '+"""', "+if")]
    huge = diffs.File("huge.py", lines=[lines[-1]] * colours.COLOURED_CHARACTERS)
    html = colours.as_html([huge, diffs.File("small.py", lines=lines)])
    assert html["small.py"][1::2] == ['+<span class="s">if</span>', '+<span class="k">if</span>']
    assert set(html["huge.py"]) == {"+if"}
