import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.errors import BadInput
from tilldone.formats.reader import mark, read_file, read_text

HEAD = "| Task | Description | DoD | Depends | Status |\n|---|---|---|---|---|\n"
ROW = HEAD + "| 1 | Café | Opens | - "
FILES = [  # name, text with a place for the status, the status before and after
    (
        "Plans.md",
        ROW + "| `{}` soon |\n| 2 | cc:TODO | b | 1 | cc:TODO |",
        "cc:TODO",
        "cc:done [a1]",
    ),
    ("tasks.md", "# Café\n\n* [{}] One  \n  - [ ] a\n* [ ] Two\n", " ", "x"),
    ("fix_plan.md", "1. [{}] Café\n2. [TODO] b", "TODO", "DONE"),
    (
        "prd.json",
        '[\n\t{{"title":"Café\\/", "x": {{"passes": false}},\n"passes" : {}}}]',
        "false",
        "true",
    ),
    ("RALPH_TASK.md", "---\ntask: Café\n---\n- [{0}] a\n```\n- [ ] a\n```\n- [{0}] b", " ", "x"),
]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


def first(path):
    reading = read_file(path)
    return reading.task or reading.plan.tasks[0]


def marked(path, text, status="done", note="", edited=None):
    """The file after its first task is marked, with the user's edit made in between."""
    path.write_text(text)
    task = first(path)
    path.write_text(text if edited is None else edited)
    return mark(path, task, status, note), path.read_text()


@pytest.mark.parametrize(("name", "text", "old", "new"), FILES, ids=[file[0] for file in FILES])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_marking_changes_the_status_and_no_other_byte(tmp_path, name, text, old, new, encoding):
    path = tmp_path / name
    clean = read_text(text.format(old), name)
    for newline in ("\n", "\r\n", "\r"):
        path.write_bytes(text.format(old).replace("\n", newline).encode(encoding))
        assert (read_file(path).task, read_file(path).plan) == (clean.task, clean.plan)
        assert mark(path, first(path), "done", "a1")
        assert path.read_bytes() == text.format(new).replace("\n", newline).encode(encoding)


def test_a_japanese_windows_file_keeps_its_encoding(tmp_path):
    path, text = tmp_path / "Plans.md", "| ID | タスク | 状態 |\n|-|-|-|\n| 1 | つくる | {} |"
    path.write_bytes(text.format("cc:未着手").encode("cp932"))
    assert mark(path, first(path), "blocked", "鍵")
    assert path.read_bytes() == text.format("blocked (鍵)").encode("cp932")


def test_a_row_goes_through_every_status_and_back(tmp_path):
    path, text = tmp_path / "Plans.md", ROW + "| {} (Ann) |\n"
    path.write_text(text.format("cc:TODO"))
    task = first(path)
    for status, note, cell in [
        ("wip", "", "cc:WIP"),
        ("blocked", "no\nkey | (yet)", "blocked (no key yet)"),
        ("done", "a1", "cc:done [a1]"),
        ("done", "b2", "cc:done [b2]"),
        ("open", "", "cc:TODO"),
    ]:
        assert mark(path, task, status, note)
        assert path.read_text() == text.format(cell)


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("Plans.md", ROW + "|  |", ROW + "| cc:done |"),
        ("Plans.md", ROW + "| - |", ROW + "| cc:done |"),
        ("Plans.md", ROW + "|", ROW + "|  cc:done |"),
        ("Plans.md", ROW + "| ask Ann |", ROW + "| cc:done ask Ann |"),
        ("Plans.md", "- [ ] a `cc:TODO`", "- [x] a `cc:done`"),
        ("Plans.md", "### a `cc:TODO`", "### a `cc:done`"),
        ("prd.json", '[{\n  "title": "a"\n}]', '[{\n  "title": "a",\n  "passes": true\n}]'),
        ("prd.json", '[{"title":"a","complete":null}]', '[{"title":"a","complete":true}]'),
    ],
)
def test_done_is_written_wherever_the_file_has_room_for_it(tmp_path, name, before, after):
    assert marked(tmp_path / name, before) == (True, after)
    assert first(tmp_path / name).status == "done"


@pytest.mark.parametrize("status", ["wip", "blocked"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("tasks.md", "- [ ] a"), ("prd.json", '[{"title": "a"}]'), ("RALPH_TASK.md", "- [ ] a")],
)
def test_a_status_that_the_format_cannot_show_changes_nothing(tmp_path, name, text, status):
    assert marked(tmp_path / name, text, status) == (True, text)


@pytest.mark.parametrize(
    ("before", "edited"),
    [
        ("- [ ] a\n- [ ] b", "- [ ] new\n- [ ] b\n# Moved\n- [{}] a"),
        ("# A\n- [ ] test\n# B\n- [ ] test", "# B\n- [ ] test\n# A\n- [{}] test"),
        ("# A\n- [ ] test", "# New\n- [ ] test\n# A\n- [{}] test"),
        ("- [ ] T1 Add the form", "- [ ] T1 Write docs\n- [{}] T2 Add the form"),
        ("- [ ] T1 Add the form", "- [{}] T1 Add the form, with a title"),
    ],
)
def test_the_task_is_found_again_after_an_edit(tmp_path, before, edited):
    result = marked(tmp_path / "tasks.md", before, edited=edited.format(" "))
    assert result == (True, edited.format("x"))


@pytest.mark.parametrize(
    ("name", "before", "edited"),
    [
        ("tasks.md", "- [ ] Add a\n- [ ] Add b", "- [ ] Add b"),
        ("tasks.md", "- [ ] Add a\n- [ ] Add a b", "- [ ] Add a b"),
        ("tasks.md", "# A\n- [ ] test\n# B\n- [ ] test", "# A\n# B\n- [ ] test"),
        ("tasks.md", "- [ ] T1 Add the form", "- [ ] T1 Write docs"),
        (
            "tasks.md",
            "- [ ] T1 Add the red form\n- [ ] T2 Add the big form",
            "- [ ] T1 Add the big form",
        ),
        ("tasks.md", "- [ ] a", "Nothing left"),
        ("tasks.md", "- [ ] a", ""),
        ("prd.json", '[{"title": "a"}, {"title": "b"}]', '[{"title": "b"}]'),
        ("RALPH_TASK.md", "# One\n- [ ] a", "# Two\n- [ ] b"),
    ],
)
def test_a_task_that_took_its_place_is_never_marked(tmp_path, name, before, edited):
    assert marked(tmp_path / name, before, edited=edited) == (False, edited)


def test_a_criterion_added_during_the_run_is_not_ticked(tmp_path):
    result = marked(tmp_path / "RALPH_TASK.md", "- [ ] a", edited="- [ ] new\n- [ ] a")
    assert result == (True, "- [ ] new\n- [x] a")


def test_a_link_and_the_mode_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "tasks.md"
    real.write_text("- [ ] a")
    real.chmod(0o640)
    link.symlink_to(real)
    assert mark(link, first(link), "done")
    assert (link.is_symlink(), real.read_text()) == (True, "- [x] a")
    assert real.stat().st_mode & 0o777 == 0o640


PIECES = [
    *(
        "|",
        " | ",
        "`",
        "```",
        "<!--",
        "-->",
        "\n",
        "\r\n",
        " ",
        "  ",
        "(",
        ")",
        "[",
        "]",
        "\\",
        "~~",
    ),
    *(
        "- [ ] ",
        "- [x] ",
        "- ",
        "## ",
        "---\n",
        "task: ",
        "test_command: ",
        "Verify: ",
        "MaxIter: 1",
    ),
    *(
        "cc:done",
        "cc:TODO",
        "blocked",
        "✅",
        "→",
        "1.1",
        "-",
        "Phase 1",
        "[ralph]",
        "a",
        "é",
        '"',
        HEAD,
    ),
]
soup = st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=30).map("".join)


@given(soup, st.sampled_from(["Plans.md", "RALPH_TASK.md", "a.md", "prd.json", "guardrails.md"]))
def test_any_text_is_read_or_refused_with_its_name(text, name):
    try:
        reading = read_text(text, name)
    except BadInput as error:
        assert name in str(error)
    else:
        assert reading.task or reading.format == "guardrails" or reading.plan.tasks


@given(soup, st.sampled_from(["done", "blocked"]), st.sampled_from(["", "Ann ", "2026-01-02 "]))
def test_no_note_can_change_how_the_plan_reads(tmp_path_factory, note, status, remark):
    path = tmp_path_factory.getbasetemp() / "Plans.md"
    text = f"{ROW}| {remark}cc:TODO |\n| 2 | b | c | 1 | cc:TODO |\n"
    marked(path, text, status, note)
    before, after = read_text(text, path.name), read_file(path)
    assert (after.plan.tasks[1], after.warnings) == (before.plan.tasks[1], ())
    assert after.plan.tasks[0].status == {"done": "done", "blocked": "skip"}[status]
    assert mark(path, before.plan.tasks[0], "open")
    assert path.read_text() == text
