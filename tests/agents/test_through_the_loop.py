"""The real Claude Code and the real Codex, driven by `tilldone run`. Only the model is scripted."""

import json
import re
import sys

import pytest

from tests.support.outside import need
from tests.support.real_agents import Stage
from tests.support.repos import TILLDONE

VERIFY = f"{sys.executable} -m unittest -q"
TESTS = """\
import unittest

import sums


class Sums(unittest.TestCase):
    def test_add(self):
        self.assertEqual(sums.add(2, 3), 5)

    def test_double(self):
        self.assertEqual(sums.double(4), 8)
"""
ADD = "def add(a, b):\n    return a + b\n"
HALF = {"write": ["sums/add.py", ADD]}, {"shell": "echo 'from .add import add' > sums/__init__.py"}
REST = {"shell": "echo 'double = lambda a: add(a, a)' >> sums/__init__.py"}
CLAIM = {"text": "Both pass.\n\n<promise>COMPLETE</promise>"}
SOLVE = [*HALF, REST, CLAIM]
HANG = {"shell": "sleep 100"}
MODELS = {"claude": ("claude-haiku-4-5", "claude-opus-4-5"), "codex": ("gpt-5.4", "gpt-5.5")}
MARKS = {"claude": '"model": "claude', "codex": '"model": "gpt'}  # who is asking
OTHER = {"claude": "codex", "codex": "claude"}
REVIEW = {"done": True, "progressed": True, "evidence": "I ran the tests.", "next": ""}
VERDICT = {
    "verdict": "APPROVED",
    "tests_pass": True,
    "goal_met": True,
    "evidence": "They pass.",
    "blockers": [],
}

pytestmark = pytest.mark.parametrize("agent", ["claude", "codex"])


@pytest.fixture
def stage(tmp_path):
    return Stage(tmp_path / "stage", "claude", "codex")


@pytest.fixture
def run(agent, stage, repo):
    repo.commit({"test_sums.py": TESTS, "sums/__init__.py": "", ".gitignore": "__pycache__/\n"})

    def run(script, *flags):
        words = ["run", "Make the tests pass", "--verify", VERIFY, "--agent", agent, "--json"]
        done = stage.run([*TILLDONE, *words, *flags], script, cwd=repo.root)
        assert "Traceback" not in done.stderr, done.stderr
        return {**json.loads(done.stdout), "exit": done.returncode, "shown": done.stderr}

    return run


def ended(record):
    return record["stop_reason"], record["iterations"]


def asked(stage, number):
    return json.dumps(stage.requests()[number])


def test_real_edits_turn_a_failing_test_green_over_two_iterations(run, stage, repo):
    record = run([*HALF, {"text": "Added the first half."}, REST, CLAIM])

    assert (*ended(record), record["exit"]) == ("completed", 2, 0)
    assert [entry["verify_exit_code"] for entry in record["history"]] == [1, 0]
    assert repo.git("show", f"{record['branch']}:sums/add.py") == ADD.rstrip()
    assert not (repo.root / "sums/add.py").exists()
    assert "test_double" in asked(stage, 3)
    assert "from .add import" not in asked(stage, 3)  # the second context is a fresh one
    assert (record["usage"]["input"], record["usage"]["output"]) == (500, 100)
    assert record["usage"]["cost"] > 0


def test_not_being_logged_in_stops_the_run_with_the_remedy(run, agent, stage):
    stage.env = {name: value for name, value in stage.env.items() if "API_KEY" not in name}
    record = run([{"status": 401}])

    assert (*ended(record), record["exit"]) == ("agent_error", 0, 3)
    assert f"Run `{agent}" in json.dumps(record)


@pytest.mark.parametrize(
    ("trouble", "tries"),  # how often each program asks before it gives up
    [
        ({"status": 429, "headers": {"retry-after": 0}}, {"claude": 3, "codex": 6}),
        ({"status": 529, "headers": {"retry-after": 0}}, {"claude": 3, "codex": 30}),
        ({"text": "Cut short.", "drop": True}, {"claude": 4, "codex": 6}),
    ],
    ids=["rate limit", "overloaded", "broken stream"],
)
def test_trouble_that_passes_is_waited_out_and_costs_no_iteration(run, agent, trouble, tries):
    record = run([trouble] * tries[agent] + SOLVE, "--max-wait", "10s", "--max-iter", "1")

    assert ended(record) == ("completed", 1)
    assert re.search(r"Waiting \S+, until \w+ \d\d:\d\d", record["shown"])


def test_a_limit_that_outlasts_the_longest_wait_stops_the_run(run, stage):
    record = run([{"status": 429, "headers": {"retry-after": 3600}}], "--max-wait", "2s")
    assert (*ended(record), record["exit"]) == ("agent_error", 0, 3)


def test_a_limit_hands_the_work_to_the_fallback(run, agent, stage):
    limit = {"status": 429, "headers": {"retry-after": 3600}}
    record = run({MARKS[agent]: [limit], "": SOLVE}, "--fallback", OTHER[agent])

    assert ended(record) == ("completed", 1)
    assert MARKS[agent] in asked(stage, 0)
    assert MARKS[agent] not in asked(stage, -1)


def test_both_judges_run_tests_in_a_copy_with_their_own_agent_and_model(run, agent, stage, repo):
    judge, check = OTHER[agent], {"shell": f"{VERIFY} && touch judged && echo green-$((6 * 7))"}
    said = [{"text": "Answered."}] if judge == "claude" else []
    script = {
        "You are the verifier": [check, {"answer": REVIEW}, *said],
        "You are the final gate": [check, {"answer": VERDICT}, *said],
        "": SOLVE,
    }
    record = run(script, "--fierce", "--judge", judge, "--judge-model", MODELS[judge][1])

    assert ended(record) == ("completed", 1)
    assert record["gate"]["verdict"] == "APPROVED"
    assert "judged" not in repo.git("ls-tree", "-r", record["branch"])
    for role in ("You are the verifier", "You are the final gate"):
        requests = [request for request in stage.requests() if role in json.dumps(request)]
        assert {request["model"] for request in requests} == {MODELS[judge][1]}
        assert "green-42" in json.dumps(requests[-1])


@pytest.mark.parametrize("limit", [("--budget", "+50k"), ("--max-cost", "0.05")])
def test_a_budget_cuts_a_worker_off_and_its_work_is_kept(run, repo, limit):
    record = run([*HALF, {**HANG, "usage": {"input": 60_000}}, CLAIM], *limit)

    assert ended(record) == ("budget_exhausted", 1)
    assert record["usage"]["input"] == 60_200
    assert record["usage"]["cost"] > 0.05
    assert "sums/add.py" in record["history"][0]["files_changed"]


def test_a_full_context_is_handed_to_a_fresh_worker(run, stage):
    full = {"usage": {"cache_read": 90_000}}
    first = [HALF[0], {**HALF[1], **full}, {"shell": "true", "delay": 1, **full}]
    script = {"Its last actions": [REST, CLAIM], "": first}
    record = run(script, "--rotate-at", "80000")

    assert ended(record) == ("completed", 2)
    assert "sums/add.py" in asked(stage, -2)


def test_a_command_that_keeps_failing_ends_the_worker_and_brings_a_stronger_model(
    run, agent, stage
):
    cheap, strong = MODELS[agent]
    script = {"Going in circles": SOLVE, "": [{"shell": "make-believe", "delay": 0.2}]}
    record = run(script, "--model", cheap, "--escalate", strong)

    assert ended(record) == ("completed", 2)
    assert [stage.requests()[n]["model"] for n in (0, -1)] == [cheap, strong]
    assert "`make-believe` failed the same way" in asked(stage, -1)


def test_a_sandboxed_worker_does_the_task_and_cannot_write_the_users_files(run, repo, stage):
    need("bwrap")
    stray = {"shell": f"touch {repo.root}/stray {stage.home}/stray"}
    record = run([stray, *SOLVE], "--sandbox")

    assert ended(record) == ("completed", 1)
    assert "Read-only file system" in asked(stage, 1)
    assert not (repo.root / "stray").exists()
    assert not (stage.home / "stray").exists()
    assert record["usage"]["input"] == 500


def test_the_demo_runs_with_a_real_agent(agent, stage, tmp_path):
    fixed = (
        "def parse_price(text):\n"
        "    return round(float(text.lstrip('$').replace(',', '')) * 100)\n"
        "def split_bill(cents, people):\n"
        "    return [cents // people + (n < cents % people) for n in range(people)]\n"
    )
    script = [{"shell": f"cat > prices.py <<'END'\n{fixed}END"}, CLAIM]
    done = stage.run([*TILLDONE, "demo", "--agent", agent], script, cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    (project,) = (stage.folder / "tmp").glob("tilldone-demo-*")
    assert (project / "prices.py").read_text() == fixed
