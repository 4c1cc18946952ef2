import json

from click.testing import CliRunner

from tilldone.cli.check import check

EMPTY = {"verify": None, "max_iterations": None, "criteria": [], "tasks": [], "signs": []}
EMPTY |= {"checks": []}


def run(path, text, *flags):
    path.write_text(text)
    return CliRunner().invoke(check, [str(path), *flags], catch_exceptions=False, color=True).stdout


def test_a_task_file_fills_criteria(tmp_path):
    text = "---\ntest_command: make\nmax_iterations: 3\n---\n- [x] a"
    assert json.loads(run(tmp_path / "RALPH_TASK.md", text, "--json")) == EMPTY | {
        "format": "ralph_task",
        "verify": "make",
        "max_iterations": 3,
        "criteria": [{"text": "a", "done": True}],
        "warnings": [],
    }


def test_a_plan_fills_tasks_and_its_problems_are_warnings(tmp_path):
    text = "| ID | Task | Depends | Status |\n|-|-|-|-|\n| 1 | a [ralph] | 9 | |\nVerify: make"
    record = json.loads(run(tmp_path / "Plans.md", text, "--json"))
    assert record.pop("warnings")[0].startswith("line 3: task 1 has the unknown dependency 9")
    task = {"id": "1", "title": "a", "done": False, "ralph": True, "depends": ["9"]}
    task |= {"verify": "make", "max_iterations": None, "optional": False}
    assert record == EMPTY | {"format": "plans_md", "tasks": [task]}


def test_guardrails_fill_signs(tmp_path):
    text = "## Sign: a\n- Trigger: b\n- Instruction: c"
    assert json.loads(run(tmp_path / "guardrails.md", text, "--json")) == EMPTY | {
        "format": "guardrails",
        "signs": [{"name": "a", "trigger": "b", "instruction": "c"}],
        "warnings": [],
    }


def test_the_plain_view_gives_the_terminal_no_orders(tmp_path):
    shown = run(tmp_path / "RALPH_TASK.md", "# Do it\n- [ ] Clear\x1b[2J\x07 nothing")
    assert "  [ ] Clear nothing\n" in shown
    assert "Warning: No command tests" in shown
