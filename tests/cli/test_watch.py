"""Following a run from outside: watch, --detach, --events and completion."""

import json
import os
import signal
import subprocess

from tests.support import plans
from tests.support.steering import Turnstile, counting, events, ok, refused, running


def test_watch_follows_a_run_in_plain_lines_and_ctrl_c_leaves_it_going(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(2, first=gate.snippet)) as run:
        gate.prompt(1)
        with running(repo, "watch") as leaving, running(repo, "watch") as staying:
            assert "Count up" in leaving.stdout.readline()
            assert "Count up" in staying.stdout.readline()
            leaving.send_signal(signal.SIGINT)
            assert leaving.wait() == 130
            gate.let()
            said = staying.stdout.read()
            assert (staying.wait(), run.wait()) == (0, 0)
    assert said.index("Iteration 1") < said.index("Wrote 2.") < said.index("is done")
    assert "\x1b" not in said


def test_watch_ends_when_its_run_is_killed(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(2, first=gate.snippet)) as run:
        gate.prompt(1)
        with running(repo, "watch") as watch:
            watch.stdout.readline()
            run.kill()
            assert "not done: interrupted" in watch.stdout.read()
            assert watch.wait() == 1


def test_a_detached_run_outlives_its_terminals_processes(repo, tmp_path):
    gate = Turnstile(tmp_path)
    with running(repo, *counting(2, "--detach", "--max-iter", "1", first=gate.snippet)) as command:
        assert "tilldone watch RALPH-001" in command.stdout.read()  # so the pipe is let go too
        assert command.wait() == 0
    try:
        os.killpg(command.pid, signal.SIGHUP)
    except ProcessLookupError:
        assert repo.record("status")["status"] == "running"
    finally:
        gate.let()
    assert "max_iterations" in repo.tilldone("watch").stdout
    assert repo.record("resume", "--detach", "--max-iter", "2", "--accept")["id"] == "RALPH-001"
    assert "is done" in ok(repo, "watch")


def test_a_detached_run_reports_bad_input_as_usual(repo):
    run = ["run", "Do it", "--agent-cmd", "true", "--detach"]
    assert "--max-iter" in refused(repo, 2, *run, "--max-iter", "x")
    assert "no-such-program" in refused(repo, 2, *run, "--verify", "no-such-program")
    assert "--events" in refused(repo, 2, *run, "--events")
    assert "no runs" in ok(repo, "status")


def test_events_are_the_journal_and_nothing_else(repo):
    streamed = [json.loads(x) for x in ok(repo, *counting(2, "--events", "--accept")).splitlines()]
    assert streamed == [{**event, "run": "RALPH-001"} for event in events()]
    assert (streamed[0]["type"], streamed[-1]["type"]) == ("run_started", "accepted")


def test_a_plans_events_name_their_task(repo, tmp_path):
    repo.commit({"Plans.md": plans.table(plans.row("a"), plans.row("b"))})
    agent = plans.scripted_agent(tmp_path / "calls")
    lines = ok(repo, "run", "--agent-cmd", agent, "--jobs", "2", "--events").splitlines()
    streamed = [json.loads(line) for line in lines]
    for name, place in (("RALPH-001", "RALPH-001"), ("RALPH-001.2", "RALPH-001/tasks/2")):
        own = [event for event in streamed if event["run"] == name]
        assert own == [{**event, "run": name} for event in events(place)]


def test_bash_completes_commands_flags_and_runs(repo):
    repo.record(*counting(1))

    def completions(line):
        script = (
            f'eval "$(tilldone completion bash)"; COMP_WORDS=({line}); '
            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _tilldone_completion tilldone; "
            'echo "${COMPREPLY[@]}"'
        )
        return subprocess.check_output(["bash", "-c", script], cwd=repo.root, text=True).split()

    assert completions("tilldone rew") == ["rewind"]
    assert completions("tilldone run --det") == ["--detach"]
    assert completions("tilldone watch R") == ["RALPH-001"]
