"""`tilldone run` as a person meets it, with a scripted agent."""

import os
import pty
import subprocess

import pytest

from tests.support.repos import TILLDONE
from tests.support.scripted import (
    SOLVE,
    TRY,
    VERIFY,
    Scripted,
)


@pytest.fixture
def agent(repo):
    return Scripted(repo)


def at_a_terminal(repo, words, *answers):
    """Type each answer once its question has been shown. Returns the exit status and the screen."""
    ours, theirs = pty.openpty()
    env = {name: value for name, value in os.environ.items() if name != "CI"}
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = subprocess.Popen([*TILLDONE, *words], cwd=repo.root, env=env, **ends)
    os.close(theirs)
    screen, read_to, waiting = b"", 0, list(answers)
    try:
        while chunk := os.read(ours, 4096):
            screen += chunk
            if waiting and waiting[0][0].encode() in screen[read_to:] and screen.endswith(b": "):
                read_to = len(screen)
                os.write(ours, waiting.pop(0)[1].encode())
    except OSError:  # how Linux says that the other side has closed
        pass
    finally:
        os.close(ours)
    assert not waiting, screen.decode()
    return process.wait(), screen.decode()


def test_a_run_says_what_it_will_do_what_happens_and_how_to_go_on(agent, repo):
    done = repo.tilldone(*agent.cast(TRY, SOLVE).words())
    assert (done.returncode, done.stderr) == (0, "")
    rest = done.stdout
    for expected in (
        f"Verify   {VERIFY}",
        "Limits   10 iterations",
        "Baseline: verify fails",
        "Iteration 2 of 10\n  worker: Solved it.",
        "RALPH-001 is done: completed in 2 iterations.",
        "Proven: clean, original checks",
        "tilldone accept RALPH-001",
    ):
        assert expected in rest
        rest = rest.partition(expected)[2]


def test_the_agent_is_told_its_role_and_runs_in_the_users_subfolder(repo):
    repo.commit({"sub/file": ""})
    agent = 'cmp - "$TILLDONE_PROMPT_FILE" && echo $TILLDONE_ROLE $TILLDONE_PROMISE ${PWD##*/}'
    flags = ["--verify", "false", "--promise", "GREEN", "--agent-cmd", agent]
    assert (
        repo.record("run", "Fix", *flags, cwd="sub")["history"][0]["summary"] == "worker GREEN sub"
    )


def test_flags_win_over_the_task_which_wins_over_the_settings_file(repo):
    repo.write({"tilldone.toml": 'verify = "saved"\nmax_iterations = 1\nagent_cmd = "saved"'})
    repo.write({"RALPH_TASK.md": "---\ntest_command: own\nmax_iterations: 2\n---\nFix it"})
    shown = repo.record("run", "--dry-run", "--max-iter", "3")
    assert (shown["agent"], shown["verify"], shown["max_iterations"]) == ("saved", "own", 3)


def test_a_long_typed_goal_is_cut_with_a_warning(repo):
    shown = repo.record("run", "word " * 500, "--agent-cmd", "cat", "--dry-run")
    assert len(shown["goal"]) == 2000
    assert "task file" in shown["warnings"][0]


def test_what_an_agent_says_cannot_command_the_terminal(agent, repo):
    agent.cast(r"printf '\033]52;c;abc\007\033[2JHello'; touch $(printf 'a\033[2J')")
    shown = repo.tilldone(*agent.words("--max-iter", "1")).stdout
    assert "worker: Hello" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("typed", "status"), [("a\n", "accepted"), ("d\n", "discarded"), ("\x04", "completed")]
)
def test_at_a_terminal_the_user_has_the_last_word(agent, repo, typed, status):
    assert at_a_terminal(repo, agent.words(), ("[d]iscard", typed))[0] == 0
    assert repo.record("status")["status"] == status
    assert (repo.read("answer") == "42\n") == (status == "accepted")


def test_at_a_terminal_a_stopped_run_can_go_on_with_a_higher_limit(agent, repo):
    words = agent.cast(TRY, SOLVE).words("--max-iter", "1")
    answers = [("[c]ontinue", "c\n"), ("--max-iter", "\n"), ("[d]iscard", "\n")]
    status, screen = at_a_terminal(repo, words, *answers)
    assert status == 0
    assert "completed in 2 iterations" in screen


def test_at_a_terminal_a_missing_goal_is_asked_for(agent, repo):
    words = agent.words("--accept", goal=None, verify=None)
    answers = [("What should be done", "Find it\n"), ("tells success", f"{VERIFY}\n")]
    assert at_a_terminal(repo, words, *answers)[0] == 0
    assert repo.git("log", "-1", "--format=%s") == "Find it"


def test_with_json_nothing_is_asked_even_at_a_terminal(agent, repo):
    status, screen = at_a_terminal(repo, agent.words("--json"))
    assert status == 0
    assert "[d]iscard" not in screen


@pytest.mark.parametrize(("flags", "cap"), [((), 17), (("--max-iter", "4"), 4)])
def test_with_no_cap_given_there_is_room_for_each_open_criterion(repo, flags, cap):
    boxes = "".join(f"- [ ] Part {number}\n" for number in range(12))
    repo.commit({"RALPH_TASK.md": f"# Port it\n\n## Success Criteria\n\n- [x] Begin\n{boxes}"})
    assert repo.record("run", "--dry-run", *flags)["max_iterations"] == cap
