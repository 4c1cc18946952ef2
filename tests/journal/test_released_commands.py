"""What users' scripts, agents and templates rely on in the first release. Agents are scripted.

The values are written out here, and not taken from the source, so that a change to them fails.
"""

import json
import shlex
import signal

import pytest

from tests.lifecycle.drivers import SOLVE
from tests.support.plans import row, table
from tests.support.scripted import TRY, VERIFY, Scripted, review, verdict
from tests.support.steering import Turnstile, running

TEMPLATE_VARIABLES = {
    "worker": (
        "checks criteria failure files goal guardrails history iteration learnings limit notes "
        "notes_file persona progress promise remarks report root signs steering"
    ),
    "verifier": "criteria findings goal iteration last_review persona progress steering work",
    "gate": "blockers criteria findings goal persona progress steering work",
    "planner": "draft file goal objections",
}


@pytest.fixture
def agent(repo):
    return Scripted(repo)


@pytest.fixture(params=["task", "plan"])
def target(request, repo):
    """What `tilldone run` is given."""
    if request.param == "task":
        return "Find the answer"
    repo.commit({"Plans.md": table(row("first", verify=VERIFY))})
    return "Plans.md"


@pytest.mark.parametrize(
    ("worker", "flags", "status"),
    [
        pytest.param(SOLVE, [], 0, id="completed"),
        pytest.param(TRY, ["--max-iter", "1"], 1, id="not completed"),
        pytest.param(SOLVE, ["--max-iter", "none"], 2, id="bad input"),
        pytest.param(SOLVE, ["--no-such-flag"], 2, id="bad usage"),
        pytest.param("exit 127", [], 3, id="agent error"),
    ],
)
def test_the_exit_status_of_a_run(agent, target, worker, flags, status):
    assert agent.cast(worker).run(*flags, goal=target)["exit"] == status


def test_a_missing_agent_exits_3(repo, target):
    assert repo.tilldone("run", target, "--verify", VERIFY, "--agent", "claude").returncode == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_an_interrupted_run_exits_128_plus_the_signal(repo, agent, target, tmp_path, number):
    turnstile = Turnstile(tmp_path)
    with running(repo, *agent.cast(turnstile.snippet).words(goal=target)) as process:
        turnstile.prompt(1)
        process.send_signal(number)
        process.communicate()
    assert process.returncode == 128 + number


def test_each_role_gets_the_released_environment(repo, agent, tmp_path):
    note = f'"{tmp_path}/$TILLDONE_ROLE"'
    spy = f'env | grep ^TILLDONE_ > {note}.env; cp "$TILLDONE_PROMPT_FILE" {note}.prompt'
    agent.cast(
        f"{spy}; echo 42 > answer; echo '<promise>FOUND</promise>'",
        verifier=f"{spy}; {review(done=True)}",
        gate=f"{spy}; {verdict()}",
    )
    repo.commit({"Plans.md": table(row("first", verify=VERIFY))})
    flags = ("--fierce", "--promise", "FOUND", "--model", "small")
    assert agent.run(*flags, goal="Plans.md")["completed"]

    for role in ("worker", "verifier", "gate"):
        assert set((tmp_path / f"{role}.env").read_text().splitlines()) >= {
            f"TILLDONE_ROLE={role}",
            "TILLDONE_ITERATION=1",
            "TILLDONE_TASK_ID=first",
            "TILLDONE_PROMISE=FOUND",
            "TILLDONE_MODEL=small",
        }
        assert (tmp_path / f"{role}.prompt").read_text() == agent.prompt(f"{role}-1")


def test_the_planner_is_told_its_role(repo, tmp_path):
    spy = f'echo "$TILLDONE_ROLE" > {shlex.quote(str(tmp_path))}/role'
    repo.tilldone("plan", "Find the answer", "--agent-cmd", spy, "--max-iter", "1")
    assert (tmp_path / "role").read_text() == "planner\n"


def test_a_users_templates_may_use_every_released_variable(agent, tmp_path):
    folder = tmp_path / "prompts"
    folder.mkdir()
    for role, names in TEMPLATE_VARIABLES.items():
        lines = [f"{name}=${name}\n" for name in names.split()]
        (folder / f"{role}.md").write_text("".join(lines))
    (folder / "worker_persona.md").write_text("A careful worker")
    (folder / "judge_persona.md").write_text("A stern judge")

    record = agent.run("--fierce", "--prompts", str(folder))
    assert record["exit"] == 0, json.dumps(record)

    personas = {"worker": "A careful worker", "verifier": "A stern judge", "gate": "A stern judge"}
    for role, persona in personas.items():
        prompt = agent.prompt(f"{role}-1")
        assert "=$" not in prompt
        assert "goal=Find the answer\n" in prompt and f"persona={persona}\n" in prompt
