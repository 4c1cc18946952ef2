import pytest

from tests.support.simulation import CHEATED, CLOSER, Attempt, Simulation, solved
from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.stream import Fault
from tilldone.rules.task import Criterion, Task
from tilldone.views.ralph_files import RalphFiles
from tilldone.views.run_view import briefing_of, view_of

STOPPED = """\
RALPH-001 is not done: max_iterations (FT-RALPH-03) after 2 iterations.
The limit of 2 iterations is reached.

   1  refused    1 file    Worked.
   2  fail       1 file    Worked.

Blockers:
  - Verify exits 1: test_new, test_old
  - test_old failed at the baseline too, before any work was done.
Spent: 1.5k tokens, $0.25, 1m30s
Next: Resume with more iterations.
  tilldone resume RALPH-001 --max-iter 4  # go on
  tilldone diff RALPH-001                 # see the work so far
  tilldone accept RALPH-001 --force       # take it unfinished
  tilldone discard RALPH-001              # throw it away"""


def test_a_summary_says_why_what_happened_what_blocks_and_how_to_go_on():
    run = Simulation(max_iterations=2, baseline=VerifyResult(exit_code=1, failing=("test_old",)))
    failed = VerifyResult(exit_code=1, failing=("test_new", "test_old"))
    run.play(solved(proof=CHEATED), Attempt(checks=(failed,), tokens=1500, cost=0.25, seconds=90))
    assert "\n".join(view_of(run.state).summary()) == STOPPED


def test_a_failed_proof_is_shown_with_the_test_that_it_is_about():
    objection = "Verify fails on a clean checkout.\n..F\nFAILED test_a.py::test_cache - KeyError"
    proof = Proof(clean="failed", objections=(objection,))
    run = Simulation(max_iterations=1).play(solved(proof=proof))
    assert "test_a.py::test_cache" in "\n".join(view_of(run.state).summary())


def test_a_long_runs_table_is_short_and_fits_80_columns():
    run = Simulation(max_iterations=300).play(*[Attempt(summary="word " * 60)] * 300)
    table = [line for line in view_of(run.state).summary() if line.startswith(" ")]
    assert len(table) < 60
    assert max(map(len, table)) <= 80


@pytest.mark.parametrize(
    ("limit", "spent"), [("budget", "tokens"), ("max_cost", "cost"), ("max_time", "seconds")]
)
def test_only_the_spent_limit_is_raised_and_past_what_was_spent(limit, spent):
    limits = {"budget": 10**6, "max_cost": 10**6, "max_time": 10**6, limit: 10}
    run = Simulation(**limits).play(Attempt(**{spent: 50}))
    assert view_of(run.state).higher_limits() == {
        limit: {"budget": "+1k", "max_cost": "60.01", "max_time": "1m"}[limit]
    }


def test_the_verifiers_next_step_does_not_hide_the_remedy_for_a_broken_agent():
    run = Simulation(fierce=True).play(Attempt(), ev.Faulted("claude", Fault("fatal", "Log in.")))
    assert "agent" in view_of(run.state).advice
    run = Simulation(fierce=True, max_iterations=1).play(Attempt())
    assert view_of(run.state).advice == CLOSER.next


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"fierce": True, "max_iterations": 50}, "stops after each 20"),
        ({"fierce": True}, "Consider --budget"),
        ({"judge_model": "small"}, "Judges   the gate (small)"),
        ({"no_gate": True}, "Judges   none"),
        ({"in_place": True}, "your checkout"),
    ],
)
def test_the_briefing_tells_what_the_settings_mean(settings, said):
    task = Task(goal="Fix it", criteria=(Criterion("It works"),))
    assert said in "\n".join(briefing_of(task, Settings(verify="make", **settings), "Anything."))


def test_the_record_tells_a_live_run_from_a_killed_one_and_never_holds_the_holdout():
    state = Simulation(holdout="secret.sh").play(Attempt()).state
    assert view_of(state, live=True).record()["stop_reason"] is None
    assert view_of(state).record()["stop_reason"] == "interrupted"
    assert "secret" not in repr(view_of(state).record())


def test_the_state_file_follows_a_wait_and_a_folder_of_its_name_is_left_alone(tmp_path):
    (tmp_path / ".ralph/progress.md").mkdir(parents=True)
    run, files = Simulation(root=tmp_path), RalphFiles()
    run.play(ev.Faulted("claude", Fault("limit", "Later.")), until="wait")
    for step, status in (("wait", "waiting"), ("work", "running")):
        run.record(ev.StepStarted(step))
        files(run.state, run.events[-1])
        assert f"Status: {status}" in (tmp_path / ".ralph/tilldone/state.md").read_text()


def test_the_advice_follows_work_to_a_pull_request_and_a_change_back_to_it():
    address = "https://example.invalid/pull/1"
    run = Simulation().play(solved())
    run.record(ev.Accepted("c1", branch="fix"))
    run.record(ev.Published(url=address, remote="origin", branch="fix", commit="c1"))
    summary = "\n".join(view_of(run.state).summary())
    assert f"Pull request: {address}" in summary and "tilldone revise --from-pr" in summary

    run.record(ev.Revised(text="Rename it.", max_iterations=5, branch="fix"))
    run.resume().play(solved())
    summary = "\n".join(view_of(run.state).summary())
    assert 'You asked for a change: "Rename it."' in summary
    assert "tilldone accept RALPH-001 --pr" in summary
