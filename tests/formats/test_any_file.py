"""Each reader on generated files of its own kind, and at its limits."""

import contextlib
import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tilldone.errors import BadInput
from tilldone.formats import fields, source
from tilldone.formats.guardrails import append_signs, parse_signs, read_people_text
from tilldone.formats.reader import mark, read_file, read_text
from tilldone.rules.task import Sign


def soup(*pieces, most=20):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=most).map("".join)


KEYS = ["id", "title", "passes", "dependsOn", "steps", "priority", "status", "verifyCommands", "x"]
VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1.5, "", "a", "done", "]},", "\ud800", "é\n"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=3,
)
STORIES = st.lists(st.dictionaries(st.sampled_from(KEYS), VALUES), min_size=1, max_size=3)
YAML = soup(*"\n\t:-[]{}'\"|>#!", "&a ", "*a", "\n  - ", "\n---\n", "\nverify: ", "\ntask: ", "1")
SIGNS = soup(
    "\n", "\r", "\n## Sign: ", "\n- **Trigger**: ", "\nDo: ", "\n```", "<!--", "-->", "[a]"
)


@given(STORIES, st.sampled_from([None, 2]))
def test_marking_any_story_changes_its_status_alone(tmp_path, stories, indent):
    path = tmp_path / "prd.json"
    stories[0] |= {"id": "first", "title": "First", "passes": False}
    path.write_text(json.dumps({"stories": stories}, indent=indent))
    try:
        tasks = read_file(path).plan.tasks
    except BadInput as error:
        assert "is not a story" in str(error)
        return
    assert mark(path, next(task for task in tasks if task.id == "first"), "done")
    expected = [replace(task, status="done") if task.id == "first" else task for task in tasks]
    assert list(read_file(path).plan.tasks) == expected


@given(st.sampled_from(["task", "verify", "completion_criteria", "max_iterations"]), YAML)
def test_any_front_matter_is_read_or_refused_with_its_line(key, rest):
    try:
        assert "The goal" in read_text(f"---\n{key}: {rest}\n---\nThe goal", "T.md").task.goal
    except BadInput as error:
        assert "T.md: line " in str(error) or "binary" in str(error)


@given(SIGNS)
def test_a_sign_can_be_added_to_any_guardrails(tmp_path, text):
    path, sign = tmp_path / "guardrails.md", Sign("Migrate first", "Always", "Add the migration")
    path.write_text(text, newline="")
    try:
        before = parse_signs(read_people_text(path))
    except BadInput as error:
        assert "binary" in str(error)
        return
    assert append_signs(path, [sign]) == (sign,)
    assert parse_signs(read_people_text(path)) == (*before, sign)


@given(st.sampled_from([b"", b"\xff\xfe", b"\xfe\xff", b"\xef\xbb\xbf"]), st.binary())
def test_any_bytes_are_kept_exactly_or_refused(mark, rest):
    with contextlib.suppress(BadInput):
        assert source.decode(mark + rest, "a.md").edited([]) == mark + rest


def test_a_story_of_any_depth_is_read_or_refused():
    for depth in range(sys.getrecursionlimit() - 200, sys.getrecursionlimit()):
        text = f'[{{"title": "a", "steps": {"[" * depth}{"]" * depth}}}]'
        try:
            assert read_text(text, "prd.json").plan.tasks
        except BadInput as error:
            assert "nested too deeply" in str(error)


@pytest.mark.parametrize(
    ("name", "start", "task", "end"),
    [
        ("tasks.md", "", "- [ ] a\n", ""),
        ("Plans.md", "", "## a cc:TODO\n", ""),
        ("Plans.md", "| Task | Description | Status |\n|-|-|-|\n", "|a\n", ""),
        ("prd.json", '[{"title": "a"}', ', {"title": "a"}', "]"),
    ],
)
def test_a_plan_with_too_many_tasks_is_refused(monkeypatch, name, start, task, end):
    monkeypatch.setattr(fields, "MAX_TASKS", 5)
    repeats = 5 - start.count("title")
    assert len(read_text(start + task * repeats + end, name).plan.tasks) == 5
    with pytest.raises(BadInput, match="over 5 tasks"):
        read_text(start + task * (repeats + 1) + end, name)


def test_a_flood_of_pipes_in_one_cell_leaves_the_others_in_place():
    text = f"| Task | Description | Depends | Status |\n| 2 | {'a|' * 5000}a | 1 | cc:done |"
    (task,) = read_text(text, "Plans.md").plan.tasks
    assert (task.id, task.depends, task.status) == ("2", ("1",), "done")
    assert "a|" * 5000 in task.goal


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_with_too_many_lines_is_refused(end):
    assert source.decode(end.encode() * source.MAX_LINES, "a.md").raw
    with pytest.raises(BadInput, match="over 500,000 lines"):
        source.decode(end.encode() * (source.MAX_LINES + 1), "a.md")
