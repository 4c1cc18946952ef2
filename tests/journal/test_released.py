"""What any release stored still opens whole, and its runs can go on."""

import json

import pytest

from tests.support import scripted
from tests.support.released import RELEASED, restore

VERSIONS = sorted(folder.name for folder in RELEASED.iterdir())
since_the_second = pytest.mark.parametrize("old", VERSIONS[1:], indirect=True)


@pytest.fixture(params=VERSIONS)
def old(request, tmp_path):
    return restore(RELEASED / request.param, tmp_path)


def within(now, then):
    """`now`, without the keys that were added since."""
    if isinstance(then, dict):
        return {key: within(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_each_journal_still_gives_the_record_that_was_written_from_it(old):
    records = sorted((old.root / ".ralph/runs").glob("RALPH-*.json"))
    assert len(records) >= 3
    for path in records:
        then = json.loads(path.read_text())
        assert within(old.record("status", path.stem), then) == then


def test_a_stopped_run_goes_on_with_its_work_and_the_users_signs(old, tmp_path):
    agent = f"cat > {tmp_path}/prompt; cp answer {tmp_path}/found; {scripted.SOLVE}"
    record = old.record("resume", "RALPH-002", "--max-iter", "3", "--agent-cmd", agent)
    assert (record["completed"], record["iterations"]) == (True, 3)
    assert (tmp_path / "found").read_text() == "guess 2\n"
    assert "Read check.sh first" in (tmp_path / "prompt").read_text()


def test_a_plan_goes_on_and_is_accepted(old):
    agent = 'cp a1.txt b1.txt; echo "<promise>$TILLDONE_PROMISE</promise>"'
    record = old.record("resume", "RALPH-003", "--max-iter", "2", "--agent-cmd", agent, "--accept")
    assert record["status"] == "accepted" and old.read("b1.txt") == "made\n"
    assert old.read("Plans.md").count("cc:done") == 2


@since_the_second
def test_a_revised_run_is_accepted_with_its_change(old):
    assert old.record("accept", "RALPH-004")["status"] == "accepted"
    assert (old.read("answer"), old.read("reasons")) == ("42\n", "Why.\n")


@since_the_second
def test_a_run_with_a_metric_goes_on_from_its_best_files(old, tmp_path):
    worker = f"cp essay {tmp_path}/found; echo one > essay"
    agent = f'if [ "$TILLDONE_ROLE" = worker ]; then {worker}; else {scripted.verdict()}; fi'
    record = old.record("resume", "RALPH-005", "--max-iter", "3", "--agent-cmd", agent)
    assert record["completed"] and (tmp_path / "found").read_text() == "one two three\n"
    assert [entry["kept"] for entry in record["history"]] == [True, False, True]


@since_the_second
def test_the_rest_of_a_plan_that_was_accepted_in_part_goes_on(old):
    agent = 'cp b2.txt c2.txt; echo "<promise>$TILLDONE_PROMISE</promise>"'
    record = old.record("resume", "RALPH-006", "--max-iter", "2", "--agent-cmd", agent, "--accept")
    assert record["status"] == "accepted" and old.read("c2.txt") == "made\n"
    assert old.git("log", "--format=%s").count("Make a2") == 1
