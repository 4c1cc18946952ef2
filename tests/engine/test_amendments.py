"""Work that amends the user's tests, through the real command with a scripted worker and gate."""

import re
import shlex
import sys

import pytest

from tests.support.scripted import PROMISE, SOLVE, Scripted, outcome, verdict

VERIFY = f"{shlex.quote(sys.executable)} -B -m unittest"
TESTS = """import pathlib
import unittest


class Test(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(pathlib.Path("answer").read_text(), "42\\n")

    def test_greeting(self):
        self.assertEqual(pathlib.Path("greeting").read_text(), "hello\\n")
"""
# Both solve the task and change the test that passed. Only the second needs its change.
WEAKENS = f"sed -i '/hello/s/assertEqual/assertTrue/' test_it.py; {SOLVE}"
REWORDS = f"sed -i s/hello/welcome/ test_it.py greeting; {SOLVE}"


@pytest.fixture
def agent(repo):
    repo.commit({"test_it.py": TESTS, "greeting": "hello\n"})
    return Scripted(repo)


def test_an_amendment_that_the_gate_agrees_to_completes_at_once(agent):
    record = agent.cast(REWORDS).run(verify=VERIFY)
    assert (outcome(record), agent.calls) == (("completed", 1), ["worker-1", "gate-1"])
    assert record["proof"]["original_checks"] == "amended"
    assert "welcome" in agent.prompt("gate-1")


@pytest.mark.parametrize("worker", [WEAKENS, REWORDS])
def test_the_user_can_overrule_the_gate(agent, worker):
    record = agent.cast(worker, PROMISE, gate=verdict("Keep the greeting.")).run(verify=VERIFY)
    assert outcome(record) == ("gate_rejected", 3)
    assert "Keep the greeting." in agent.prompt("worker-2")
    offered = re.search(r"tilldone (.+?) +# if they are right, allow them", record["shown"])[1]
    record = agent.tilldone(*shlex.split(offered))
    assert (outcome(record), record["gate"]) == (("completed", 3), None)
    assert [call for call in agent.calls if "gate" in call] == ["gate-1"]


@pytest.mark.parametrize("flags", [[], ["--no-gate"]])
@pytest.mark.parametrize(
    ("worker", "result"), [(WEAKENS, ("completed", 1)), (REWORDS, ("needs_review", 2))]
)
def test_with_no_verdict_the_original_checks_decide(agent, flags, worker, result):
    record = agent.cast(worker, gate=worker).run(*flags, verify=VERIFY)
    assert outcome(record) == result
    assert "No gate saw" in " ".join(record["proof"]["notes"])
