"""A scripted worker's ticks in the task file, from one iteration to the next."""

import pytest

from tests.support.scripted import SOLVE, TRY, VERIFY, Scripted, outcome, say

FILE = "RALPH_TASK.md"
BOXES = "- [x] zero\n- [ ] one\n- [ ] two\n- [ ] three\n"
TASK = f"---\ntest_command: {VERIFY}\n---\n# Count\n\n{BOXES}"


def ticked(count):
    return TASK.replace("[ ]", "[x]", count)


@pytest.fixture
def agent(repo):
    return Scripted(repo)


def next_box(agent):
    """A worker that keeps the file as it found it, and ticks the first open box."""
    seen = f"{agent.folder}/seen-$TILLDONE_ITERATION"
    tick = r"""awk '!done && sub(/\[ \]/, "[x]") { done = 1 } 1'"""
    return f"cp {FILE} {seen}; {tick} {seen} > {FILE}; {TRY}"


@pytest.mark.parametrize("where", ["worktree", "in place", "ignored"])
def test_ticks_carry_over_as_claims_and_reach_the_users_file_only_at_accept(agent, repo, where):
    if where == "ignored":
        repo.commit({".gitignore": FILE})
        repo.write({FILE: TASK})
    else:
        repo.commit({FILE: TASK})
    flags = ["--in-place"] * (where == "in place")
    agent.cast(next_box(agent), next_box(agent), f"{next_box(agent)}; {SOLVE}")
    record = agent.run("--max-iter", "2", *flags, goal=None, verify=None)
    assert outcome(record) == ("max_iterations", 2)
    assert agent.prompt("seen-2") == ticked(1)
    assert "still open\n\n- two\n- three\n" in agent.prompt("worker-2")
    assert "unmet:\n\n- one\n\nProven: none yet" in agent.prompt("worker-2")
    state = repo.read(".ralph/state.md")
    assert "Open criteria\n\n- [ ] three\n" in state
    assert "not proven\n\n- [ ] one\n- [ ] two\n" in state
    assert repo.read(FILE) == TASK

    assert outcome(agent.tilldone("resume", "--max-iter", "3")) == ("completed", 3)
    assert agent.prompt("seen-3") == ticked(2)
    assert "- zero\n- one\n- two\n- three" in agent.prompt("gate-3")
    assert "Proven criteria\n\n- [x] zero\n- [x] one" in repo.read(".ralph/state.md")
    assert repo.read(FILE) == TASK
    agent.tilldone("accept")
    assert repo.read(FILE) == ticked(3)


def test_a_rewind_takes_back_the_later_claims(agent, repo):
    repo.commit({FILE: TASK})
    agent.cast(next_box(agent)).run("--max-iter", "2", goal=None, verify=None)
    assert repo.tilldone("rewind", "RALPH-001", "1").returncode == 0
    agent.tilldone("resume", "--max-iter", "3")
    assert agent.prompt("seen-3") == ticked(1)


def test_a_claim_can_be_withdrawn_and_outlives_the_copy(agent, repo):
    repo.commit({FILE: TASK})
    invented = say(ticked(2) + "- [x] four")
    workers = (f"{invented} > {FILE}", f"{say(ticked(1))} > {FILE}", f"rm {FILE}")
    agent.cast(*(f"{each}; {TRY}" for each in workers), next_box(agent))
    agent.run("--max-iter", "4", goal=None, verify=None)
    assert "- four" not in agent.prompt("worker-2")
    assert agent.prompt("seen-4") == ticked(1)
