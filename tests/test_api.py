"""The Python API, with scripted agents."""

import json

import pytest

import tilldone
from tests.support.scripted import (
    VERIFY,
    Scripted,
    outcome,
)


class Guesser:
    """A scripted agent of one's own, which is right at its second try."""

    name = "guesser"

    def __init__(self):
        self.requests = []

    def command(self, request):
        self.requests.append(request)
        return ["sh", "-c", f"echo {21 * request.iteration} | tee answer"]

    def read(self, output):
        message = "<promise>COMPLETE</promise>" if output == "42\n" else "Not yet."
        return tilldone.Reply(message, tilldone.Usage(input=100, output=20))


@pytest.fixture
def agent(repo):
    return Scripted(repo)


def test_run_returns_the_record_and_prints_nothing(agent, repo, capfd):
    given = {"agent_cmd": agent.command, "verify": VERIFY, "budget": "+50k"}
    record = tilldone.run("Find the answer", cwd=repo.root, accept=True, **given)
    assert capfd.readouterr() == ("", "")
    assert record["completed"]
    assert record == json.loads(repo.read(".ralph/runs/RALPH-001.json"))
    assert set(tilldone.RunRecord.__annotations__) <= set(record)
    assert repo.git("show", "HEAD:answer") == "42"


def test_an_agent_of_ones_own_runs_is_metered_and_resumes(agent, repo):
    own = Guesser()
    stopped = tilldone.run("Find it", cwd=repo.root, agent=own, verify=VERIFY, max_iterations=1)
    assert outcome(stopped) == ("max_iterations", 1)
    record = tilldone.resume(cwd=repo.root, agent=own, max_iterations=2)
    assert outcome(record) == ("completed", 2)
    assert (record["usage"]["tokens"], record["usage"]["estimated"]) == (240, False)
    assert "the answer is 21" in own.requests[1].prompt


@pytest.mark.parametrize("bad", [{"max_iterations": 0}, {"verfy": "make"}, {"agent": "nobody"}])
def test_bad_input_raises_and_creates_nothing(repo, bad):
    with pytest.raises(tilldone.TilldoneError) as raised:
        tilldone.run("Find it", cwd=repo.root, **bad)
    assert raised.value.exit_status == 2
    assert not (repo.root / ".ralph").exists()


def test_every_public_name_exists():
    assert all(getattr(tilldone, name) for name in tilldone.__all__)
