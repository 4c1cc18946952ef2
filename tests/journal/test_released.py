"""Every format that was ever released still opens whole, and its runs can go on."""

import json

import pytest

from tests.support import scripted
from tests.support.released import RELEASED, restore
from tilldone.rules.events import FORMAT


@pytest.fixture(params=range(1, FORMAT + 1))
def old(request, tmp_path):
    return restore(RELEASED / f"format-{request.param}", tmp_path)


def within(now, then):
    """`now`, without the keys that were added since."""
    if isinstance(then, dict):
        return {key: within(now[key], value) for key, value in then.items()}
    if isinstance(then, list):
        return [within(*pair) for pair in zip(now, then, strict=True)]
    return now


@pytest.mark.parametrize("name", ["RALPH-001", "RALPH-002", "RALPH-003"])
def test_a_journal_still_gives_the_record_that_was_written_from_it(old, name):
    then = json.loads(old.read(f".ralph/runs/{name}.json"))
    assert then["id"] == name and within(old.record("status", name), then) == then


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
