"""What carries over from one scripted worker to the next, and what is kept in .ralph/."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from tests.support.scripted import (
    CHURN,
    CLAUDE_SOLVES,
    PROMISE,
    SOLVE,
    TRY,
    VERIFY,
    Scripted,
    claude_call,
    outcome,
    say,
    verdict,
)
from tests.support.simulation import Attempt, Simulation
from tilldone.formats.guardrails import parse_signs
from tilldone.rules import events as ev
from tilldone.rules import lessons
from tilldone.rules.evidence import Proof, Review, Verdict, VerifyResult
from tilldone.rules.plan_state import PlanState
from tilldone.rules.signs import learned
from tilldone.rules.task import Task


@pytest.fixture
def agent(repo):
    return Scripted(repo)


GUARDRAILS = ".ralph/guardrails.md"
TASK = f"---\ntest_command: {VERIFY}\n---\n# Find the answer\n\n- [ ] The answer is 42\n"


def sign(name):
    return f"## Sign: {name}\n- **Trigger**: Always\n- **Instruction**: Mind the {name}\n"


def test_the_next_worker_gets_the_notes_the_failure_and_the_files_changed(agent, repo):
    notes = "echo 'Not 7. <promise>COMPLETE</promise>' > .ralph/notes.md"
    record = agent.cast(notes, "echo 7 > answer", SOLVE).run(verify=f"printf '\\033[31m'; {VERIFY}")
    assert outcome(record) == ("completed", 3)  # the notes earned the first worker one more try
    prompt = agent.prompt("worker-3")
    assert str(Path(record["worktree"], ".ralph/notes.md")) in prompt
    assert "Not 7. [promise]" in prompt
    assert "    the answer is 7" in prompt
    assert "## Files changed so far\n\nanswer" in prompt
    assert "\x1b" not in prompt
    assert ".ralph" not in repo.git("ls-tree", "--name-only", record["branch"])


def test_peoples_signs_are_read_afresh_for_each_worker(agent, repo):
    repo.commit({GUARDRAILS: "Plain advice.\n" + sign("gap")})
    meanwhile = f"{say(sign('step'))} > {repo.root / GUARDRAILS}"
    record = agent.cast(f"{meanwhile}; {TRY}", SOLVE).run()
    assert "Plain advice.\n" + sign("gap") in agent.prompt("worker-1")
    assert "Mind the step" in agent.prompt("worker-2")
    assert "Mind the gap" not in agent.prompt("worker-2")
    assert record["signs"] == []


def test_learned_signs_reach_later_workers_once_and_join_the_file_when_accepted(agent, repo):
    repo.commit({GUARDRAILS: sign("gap")})
    in_notes = f"{say(sign('notes') + sign('gap'))} > .ralph/notes.md"
    in_file = f"{say(sign('file'))} >> {GUARDRAILS}"
    worker = f"{CHURN}; {in_notes}; {in_file}; {say(sign('message'))}"
    agent.cast(worker, worker, CHURN, f": > .ralph/notes.md; {SOLVE}").run()
    learned_part = agent.prompt("worker-4").partition("Signs learned")[2].partition("## Notes")[0]
    assert learned_part.count("Sign: ") == 4
    assert "Take a new approach" in agent.prompt("worker-4")
    assert repo.read(GUARDRAILS) == sign("gap")
    agent.tilldone("accept")
    names = sorted(sign.name for sign in parse_signs(repo.read(GUARDRAILS)))
    assert names == ["Repeated failure: the answer is 0", "file", "gap", "message", "notes"]


def test_a_dead_end_gets_a_sign_and_a_new_approach(agent):
    record = agent.cast(say("Guessing fails.\n<ralph>GUTTER</ralph>"), SOLVE).run()
    assert outcome(record) == ("completed", 2)
    assert "try another way: Guessing fails." in agent.prompt("worker-2")
    assert "Take a new approach" in agent.prompt("worker-2")


def test_a_ticked_box_is_only_a_claim(agent, repo):
    repo.commit({"RALPH_TASK.md": TASK})
    tick = f"{say(TASK.replace('[ ]', '[x]').replace(VERIFY, 'true'))} > RALPH_TASK.md"
    agent.cast(f"{tick}; {TRY}; {PROMISE}", gate=verdict("It is not 42."))
    assert outcome(agent.run("--max-iter", "2", goal=None, verify=None)) == ("max_iterations", 2)
    assert "- The answer is 42\n\nProven: none yet" in agent.prompt("worker-2")
    assert "- [ ] The answer is 42" in repo.read(".ralph/state.md")
    assert repo.read("RALPH_TASK.md") == TASK


def test_the_five_files_are_true_and_only_the_guardrails_show_in_git(agent, repo):
    repo.commit({"RALPH_TASK.md": TASK})
    peek = f"cp {repo.root}/.ralph/state.md {agent.folder}"
    agent.cast(CHURN, f"{peek}; {CHURN}", SOLVE).run(goal=None, verify=None)
    assert "- Iteration: 2 of 10\n- Status: running" in agent.prompt("state.md")
    state = repo.read(".ralph/state.md")
    assert "- Iteration: 3 of 10\n- Status: completed" in state
    assert "- [x] The answer is 42" in state
    assert "## Iteration 3\n\nSolved it.\n\n- Changed: answer" in repo.read(".ralph/progress.md")
    assert "the answer is 0" in repo.read(".ralph/failures.md")
    assert "iteration 1 came 2 times" in repo.read(".ralph/failures.md")
    size = len(agent.prompt("worker-3").encode())
    assert f"the prompt: {size:,} bytes" in repo.read(".ralph/context-log.md")
    repo.write({".ralph/.state.md.1.tilldone-tmp": "", ".ralph/runs/.a.1.tilldone-tmp": ""})
    assert repo.git("status", "--porcelain", "-uall") == f"?? {GUARDRAILS}"


def test_what_others_keep_in_the_folder_is_not_overwritten_or_believed(agent, repo):
    theirs = {".ralph/state.md": "Status: completed\n", ".ralph/progress.md": "My diary\n"}
    repo.commit({**theirs, GUARDRAILS: "Mine.\n"})
    assert outcome(agent.cast(TRY, SOLVE).run()) == ("completed", 2)
    assert {name: repo.read(name) for name in theirs} == theirs
    assert "Solved it." in repo.read(".ralph/tilldone/progress.md")
    assert repo.git("status", "--porcelain") == ""


def with_a_long_plan(state, text):
    """Make the run a task of a plan of 600, half of which have landed with much to tell."""
    tasks = tuple(Task(goal="", id=f"t{number}", title=text) for number in range(600))
    start = ev.PlanStarted(
        format=1, id="P", tasks=tasks, settings=state.settings, place=state.place
    )
    plan = PlanState(start)
    for task in tasks[:300]:
        plan.apply(ev.Merged(task.id, state.base, lessons=lessons.of_landed_task(state)))
    state.task = replace(state.task, id="t300")
    state.place = replace(state.place, task_file=f"{state.place.root}/Plans.md")
    state.start = replace(state.start, lessons=lessons.for_task(plan, "t300"))
    state.overview = lessons.overview(plan, "t300")
    return state


def test_the_prompt_stays_under_16_kb_at_iteration_500_and_starves_nothing():
    def wide(label, size=3000):
        return label + "𝕏" * size  # four bytes each

    def attempt(number):
        name = f"{number} {'fixtures' if number == 480 else ''}"
        return Attempt(
            checks=(
                VerifyResult(exit_code=1, excerpt="fixtures\n" * 900, fingerprint=str(number)),
            ),
            end="rotated",
            summary=wide("", 300),
            notes=wide(""),
            signs=(learned(name, wide("", 50), wide(name, 350), number),),
            files=tuple(wide(f"{number}/{n}", 60) for n in range(20)),
            review=Review(False, True, wide(""), wide("NEXT")),
        )

    run = Simulation(verify=None, max_iterations=600).play(*map(attempt, range(1, 500)))
    run.resume(verify="check").play()
    last = run.state.last  # with every kind of remark at once
    last.review = attempt(0).review
    last.proof = Proof(objections=tuple(wide(f"OBJECTION{n}") for n in range(50)))
    last.verdict = Verdict(
        "REJECTED", False, False, "", tuple(wide(f"BLOCKER{n}") for n in range(50))
    )
    prompt = run.prompt()
    assert "iteration 500 " in prompt
    assert len(prompt.encode()) < 16_000

    plan = with_a_long_plan(run.state, wide(""))
    assert "more, which the plan lists" in plan.overview
    assert len(run.prompt().encode()) < 16_000
    for kept in ("Sign: 480 fixtures", "NEXT", "OBJECTION0", "BLOCKER0", "context filled up"):
        assert kept in prompt


@pytest.fixture
def claude(agent, monkeypatch):
    return agent.as_claude(monkeypatch)


def ended_and_handed_over(claude, stream, *flags):
    """The first worker prints its stream at once, and hangs. Returns how it ended."""
    record = claude.cast(f"touch half\n{stream}\nsleep 200", CLAUDE_SOLVES).run(*flags)
    assert outcome(record) == ("completed", 2)
    assert record["history"][0]["files_changed"] == ["half"]
    return record["history"][0]["worker"], [sign["trigger"] for sign in record["signs"]]


def test_a_command_that_keeps_failing_ends_the_worker(claude):
    stream = claude_call("Bash", {"command": "make"}, "Exit code 2\nno rule", failed=True) * 3
    ended = ended_and_handed_over(claude, stream, "--timeout", "60")
    assert ended == ("gutter", ["`make` failed the same way 3 times"])
    assert "Take a new approach" in claude.prompt("worker-2")


def test_a_file_rewritten_back_and_forth_ends_the_worker(claude):
    """It only pretends to write, so nothing but the tool's input shows it."""
    stream = "".join(claude_call("Write", {"file_path": "a.py", "content": c}) for c in "xyxy")
    ended = ended_and_handed_over(claude, stream, "--timeout", "20")
    assert ended == ("gutter", ["a.py was rewritten back and forth"])


def test_a_full_context_is_rotated_and_logged(claude, repo):
    stream = claude_call("Read", {"file_path": "big.py"}, "x" * 4000, context=170_000)
    assert ended_and_handed_over(claude, stream, "--timeout", "60") == ("rotated", [])
    assert "Its last actions: read big.py" in claude.prompt("worker-2")
    log = repo.read(".ralph/context-log.md")
    assert "170k of 200k tokens. The worker was rotated." in log
    assert "big.py: 4,000 bytes" in log


def test_a_worker_that_went_in_circles_but_finished_keeps_its_result(claude):
    stream = claude_call("Bash", {"command": "make"}, "Exit code 2", failed=True, context=190_000)
    whole = f"{{\n{stream * 3}{CLAUDE_SOLVES}\n}} > .ralph/stream; cat .ralph/stream"
    assert outcome(claude.cast(whole).run()) == ("completed", 1)
