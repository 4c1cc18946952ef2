import pytest

from tilldone.errors import BadInput
from tilldone.formats.reader import read_file, read_text

CLEAN = """\
---
task: Import orders
test_command: pytest -q
completion_criteria:
  - Bad rows are reported
max_iterations: 30
---
## Criteria
1. [ ] Semicolons work
   - [x] Also in the header
- [ ] Bad rows are reported
"""


def read(text, name="RALPH_TASK.md"):
    return read_text(text, name)


def criteria(text):
    return [(criterion.text, criterion.done) for criterion in read(text).task.criteria]


def matter(*lines):
    return "\n".join(["---", *lines, "---", "Do it."])


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\n\n" + CLEAN,
        "# Orders\n\n" + CLEAN,
        "Exported on Monday\n<!-- draft -->\n" + CLEAN,
        CLEAN.replace("---", "---- "),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("test_command", "Test_Command").replace("task:", "TASK:"),
        CLEAN.replace("  - Bad", "\t- Bad"),
        CLEAN.replace("30", '"30" # plenty'),
        CLEAN.replace("max_", "owner: me\nmax_"),
    ],
)
def test_untidy_files_read_like_a_clean_one(text):
    task = read(text, "notes.md").task
    assert (task.title, task.verify, task.max_iterations) == ("Import orders", "pytest -q", 30)
    assert criteria(text) == [
        ("Bad rows are reported", False),
        ("Semicolons work", False),
        ("Also in the header", True),
    ]


@pytest.mark.parametrize(
    ("line", "done"),
    [
        ("- [ ] a", False),
        ("* [X] a", True),
        ("+ [] a", False),
        ("12) [x] a", True),
        ("> - [ ] a", False),
        ("### [ ] a", False),
        ("- [TODO] a", False),
        ("- **[In Progress]** a", False),
        ("- [done] a", True),
        ("- [ ] a <!-- why -->", False),
        ("\x1b[32m- [ ] a\x1b[0m", False),
    ],
)
def test_boxes_of_any_list_style_are_criteria(line, done):
    assert criteria(line) == [("a", done)]


@pytest.mark.parametrize(
    "text",
    [
        "```\n- [ ] a\n```",
        "- item\n    ~~~md\n    - [ ] a\n    ~~~",
        "````\n```\n- [ ] a\n```\n````",
        "<!--\n- [ ] a\n-->",
        "<!-- - [ ] a -->",
        "- `[ ]` a",
        "- [2026-01-29] note",
        "- [P] tasks",
        "- [x](https://example.com)",
        "- [done][1]",
        "1. Change [ ] to [x]",
    ],
)
def test_what_only_looks_like_a_box_is_no_criterion(text):
    assert criteria(text + "\n\n- [ ] real") == [("real", False)]


def test_a_comment_opener_in_a_criterion_hides_nothing():
    assert len(criteria("- [ ] Strip <!-- and `<!--`\n- [ ] b\n- [ ] Strip -->")) == 3


@pytest.mark.parametrize("opener", ["```", "<!--"])
def test_an_unclosed_block_that_hides_boxes_is_named(opener):
    assert read(f"Do it\n{opener}\n- [ ] a").warnings[0].startswith("line 2: ")


def test_criteria_that_differ_only_below_their_first_line_both_count():
    assert criteria("- [x] Test:\n  a\n- [ ] Test:\n  b") == [("Test: a", True), ("Test: b", False)]


def test_a_repeated_criterion_is_done_only_if_every_box_says_so():
    assert criteria("- [ ] café\n- [x] cafe\u0301") == [("café", False)]


@pytest.mark.parametrize(
    ("written", "command"),
    [
        ("true", "true"),
        ('"pytest -k \\"a or b\\""', 'pytest -k "a or b"'),
        ("[ -f out.txt ]", "[ -f out.txt ]"),
        ("! grep -q TODO a.py", "! grep -q TODO a.py"),
        ("grep 'a: b' out", "grep 'a: b' out"),
        ("`make test`", "make test"),
        ("make # all of it", "make"),
        ("|\n  make\n  make test", "make\nmake test"),
        ("\n  - cd a; make\n  - make b", "( cd a; make ) && make b"),
        ("null", None),
    ],
)
def test_the_command_is_read_as_the_shell_line_that_was_meant(written, command):
    assert read(matter("task: x", f"test_command: {written}")).task.verify == command


def test_criteria_in_front_matter_stay_text():
    items = ["Fixes bug #12", "Errors: each has a line", "`make` passes", "no", "1.10"]
    text = matter("completion_criteria:", *(f"  - {item}" for item in items))
    assert criteria(text) == [(item, False) for item in items]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (matter("task: x", "test_command: ''"), "line 3: test_command is empty"),
        (matter("task: x", "test_command: # later"), "line 3: test_command is empty"),
        (matter("test_command: '# later'"), "line 2: test_command is empty"),
        (matter("test_command: a", "Test_Command: b"), "line 3: test_command is given twice"),
        (matter("task: x", "max_iterations: many"), "line 3: the iteration limit"),
        (matter("task: x", "max_iterations: 0"), "line 3: the iteration limit"),
        (matter("task: x", 'test_command: "make'), "line 3: the front matter is not valid"),
        ("---\ntask: x\ntest_command: make\n\nDo it", "line 1: the front matter never ends"),
        (matter("task: &a [*a]"), "without bound"),
        (matter("task: " + "[" * 50 + "]" * 50), "too deep"),
        (" \n", "empty"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_line(text, message):
    with pytest.raises(BadInput, match=message):
        read(text)


def test_yaml_that_multiplies_itself_is_refused():
    levels = [f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(BadInput, match="without bound"):
        read(matter("task: x", "k0: &k0 [a]", *levels))


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"a" * 5_000_001, "over 5 MB"), (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", "binary|not valid")],
    ids=["large", "binary"],
)
def test_what_is_no_task_file_is_refused(tmp_path, data, message):
    (tmp_path / "a.md").write_bytes(data)
    with pytest.raises(BadInput, match=message):
        read_file(tmp_path / "a.md")


def test_a_missing_file_and_a_folder_are_refused(tmp_path):
    with pytest.raises(BadInput, match="does not exist"):
        read_file(tmp_path / "a.md")
    with pytest.raises(BadInput, match="not a regular file"):
        read_file(tmp_path)


def test_the_goal_holds_everything_and_is_never_cut():
    body = "Long text. " * 20_000 + "The end."
    goal = read(matter("task: Short", "context: Uses Postgres") + body).task.goal
    assert all(part in goal for part in ("Short", "Uses Postgres", body))


def test_rules_in_a_prompt_are_not_front_matter():
    text = "# Fix it\n\n---\n\nRead this.\nTask: the parser\n\n---\n"
    reading = read(text, "PROMPT.md")
    assert (reading.format, reading.task.goal) == ("prompt", text.strip())


def test_boxes_in_a_plain_prompt_are_criteria_and_the_user_is_told():
    reading = read("Fix it\n- [ ] a", "PROMPT.md")
    assert (reading.format, len(reading.task.criteria)) == ("prompt", 1)
    assert "tasks.md" in reading.warnings[-1]


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("- [ ] It parses", "No command tests the criteria"),
        (matter("test_command: make") + "\n- [ ] It looks good", "line 5: no command can test"),
        (matter("task: x", "test_cmd: make"), "line 3: the key test_cmd is not used"),
        ("Do it\ntest_command: make", "line 2: test_command is not used"),
        (matter("test_command: cd /home/me/app && make"), "line 2: the verify command has cd"),
    ],
)
def test_what_would_go_unchecked_gets_a_warning(text, warning):
    assert [found for found in read(text).warnings if found.startswith(warning)]


def test_a_later_cd_is_warned_of_only_if_it_enters_the_checkout(tmp_path):
    (tmp_path / ".git").mkdir()
    path = tmp_path / "RALPH_TASK.md"
    for target, count in ((f'"{tmp_path}/my app"', 1), ("/opt/tool", 0), ("app", 0)):
        path.write_text(matter(f"test_command: make && cd {target} && make"))
        assert len(read_file(path).warnings) == count
