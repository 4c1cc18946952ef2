"""Beads, with a scripted stand-in for `bd` and a scripted agent."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.plans import scripted_agent
from tilldone.errors import BadInput
from tilldone.formats.reader import read_text
from tilldone.formats.task_source import open_source


def issue(name, status="open", parent=None, after=None, **values):
    links = [{"depends_on_id": parent, "type": "parent-child"}] * bool(parent)
    links += [{"depends_on_id": after, "type": "blocks"}] * bool(after)
    return {"id": name, "title": f"Do {name}", "status": status, "dependencies": links, **values}


def lines(*issues):
    return "".join(f"{json.dumps(each)}\n" for each in issues)


ISSUES = [
    issue("epic", issue_type="epic", description="All about tides"),
    issue("a", parent="epic"),
    issue("b", parent="epic", after="a"),
    issue("c", after="epic"),
]
STALE = lines(issue("stale"))


@pytest.fixture
def export(repo, tmp_path, monkeypatch):
    program = tmp_path / "bin" / "bd"
    program.parent.mkdir()
    program.write_text(
        f"#!{sys.executable}\n{Path(__file__).with_name('scripted_bd.py').read_text()}"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{os.environ['PATH']}")
    repo.commit({".beads/issues.jsonl": STALE, ".beads/.gitignore": "scripted.json\n"})
    repo.write({".beads/scripted.json": json.dumps(ISSUES)})
    return repo.root / ".beads/issues.jsonl"


def stored(export):
    issues = json.loads(export.with_name("scripted.json").read_text())
    return {each["id"]: each["status"] for each in issues}


def test_parents_are_no_tasks_and_waiting_for_one_is_waiting_for_its_children():
    more = [issue("gone", "tombstone"), issue("d", "deferred", after="gone"), {"_type": "memory"}]
    reading = read_text(lines(*ISSUES, *more, issue("e", after="far")), "issues.jsonl")
    assert [(task.id, task.status, task.depends) for task in reading.plan.tasks] == [
        ("a", "open", ()),
        ("b", "open", ("a",)),
        ("c", "open", ("a", "b")),
        ("d", "skip", ()),
        ("e", "open", ()),
    ]
    assert "All about tides" in reading.plan.passages[0]
    assert reading.warnings == ("line 8: far is not among the issues, so e does not wait for it.",)


def test_a_line_that_is_no_issue_is_refused():
    with pytest.raises(BadInput, match="line 2: this is not a JSON object"):
        read_text(f"{STALE}<<<<<<< HEAD\n", "issues.jsonl")


def test_a_run_reads_and_closes_through_bd_and_never_writes_the_export(repo, export, tmp_path):
    agent = scripted_agent(tmp_path / "calls")
    record = repo.record("run", "--agent-cmd", agent, "--verify", "true", "--no-gate")
    assert record["completed"]
    assert set(stored(export).values()) == {"closed"} and export.read_text() == STALE
    assert repo.tilldone("discard").returncode == 0
    assert set(stored(export).values()) == {"open"}


def test_an_issue_is_added_once(export):
    source = open_source(str(export))
    assert source.add("--Sort it") and source.add("--Sort it")
    assert [task.title for task in source.read().plan.tasks][3:] == ["--Sort it"]


def test_if_bd_fails_the_export_is_read_with_a_warning(export):
    export.with_name("scripted.json").unlink()
    reading = open_source(str(export)).read()
    assert [task.id for task in reading.plan.tasks] == ["stale"]
    assert "`bd export` failed" in reading.warnings[0] and "no issue will be" in reading.warnings[0]
