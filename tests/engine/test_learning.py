"""What a scripted worker hears of its plan, of landed tasks and of a failed run."""

import json

import pytest

from tests.support.plans import meet, row, scripted_agent, table
from tests.support.scripted import SOLVE, TRY, Scripted, outcome, say, verdict

SIGN = "## Sign: Ports\n- **Instruction**: Never use port 80\n"
LEARN = f"{say(SIGN + '# Notes' + chr(10) + 'The schema is in db.sql.')} > .ralph/notes.md"
MAKE = 'echo made > "$T.txt"'


@pytest.fixture
def run_plan(repo, tmp_path):
    """Run a plan. Each call's prompt and copy of the plan are kept, as ROLE-TASK and plan-TASK."""

    def run(*flags, name="Plans.md", **snippets):
        keep = (
            f"cat > {tmp_path}/$TILLDONE_ROLE-$TILLDONE_TASK_ID; "
            f'if [ "$TILLDONE_ROLE" = gate ]; then {verdict()}; exit; fi; '
            f"cp {name} {tmp_path}/plan-$TILLDONE_TASK_ID; "
        )
        agent = keep + scripted_agent(tmp_path / "calls", **snippets)
        return repo.record("run", name, "--agent-cmd", agent, *flags)

    return run


def test_a_task_hears_of_its_plan_and_of_what_landed_tasks_learned(repo, tmp_path, run_plan):
    clean = "git diff --quiet -- Plans.md"  # which passes at the baseline, so the gate is on
    rows = [row("z1", status="cc:done"), row("a1"), row("b1", verify=clean), row("c1")]
    repo.commit({"Plans.md": table(*rows)})
    record = run_plan(a1=f"{LEARN}; {MAKE}; echo Made the tables.")
    assert record["completed"]
    assert [task["iterations"] for task in record["tasks"]] == [1, 1, 1]
    worker = (tmp_path / "worker-b1").read_text()
    gate = (tmp_path / "gate-b1").read_text()
    for prompt in (worker, gate):
        done, _, to_come = prompt.partition("Done already")[2].partition("Still to come")
        assert "- a1: Make a1" in done and "- z1: Make z1" in done
        assert "- c1: Make c1" in to_come and "- b1:" not in to_come
    for learned in ("Never use port 80", "From task a1: Made the tables.", "db.sql"):
        assert learned in worker and learned not in gate
    assert "| a1 is made | - | cc:done" in (tmp_path / "plan-b1").read_text()
    assert "not part of the work" not in json.dumps(record)


def test_a_conflict_names_the_other_task(repo, tmp_path, run_plan):
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    clash = f"{meet(tmp_path / 'met', 2)}; echo $T > shared; {MAKE}"
    assert run_plan("--jobs", "2", default=clash)["completed"]
    second = (tmp_path / "calls").read_text().split()[-1].removesuffix(":2")
    (first,) = {"a1", "b1"} - {second}
    prompt = (tmp_path / f"worker-{second}").read_text()
    assert f"The other side is from task {first} (Make {first})" in prompt
    assert "Still to come" not in prompt


@pytest.mark.parametrize(
    ("name", "plan", "addition"),
    [
        ("Plans.md", table(row("a1"), row("b1")), "| n1 | Add an index | x | - | cc:TODO |"),
        ("tasks.md", "Verify: true\n\n- [ ] Make one\n- [ ] Make two\n", "- [ ] Add an index"),
    ],
)
def test_an_added_item_reaches_the_plan_once_and_without_its_command(
    repo, run_plan, name, plan, addition
):
    repo.commit({name: plan})
    add = f"{say(addition + chr(10) + '  Verify: touch planted')} >> {name}"
    record = run_plan(name=name, default=f"{add}; {MAKE}")
    assert record["completed"] and len(record["tasks"]) == 2
    assert repo.read(name).count("Add an index") == 1
    assert "planted" not in repo.read(name)
    assert repo.git("diff", "main", "tilldone/RALPH-001", "--", name) == ""
    assert "Add an index" in repo.tilldone("check", name).stdout


def test_a_plans_task_hears_of_its_own_failed_run(repo, tmp_path, run_plan):
    repo.commit({"Plans.md": table(row("a1"), row("b1"))})
    run_plan(a1=f"{LEARN}; echo '<blocked>no database</blocked>'; exit")
    assert run_plan("--task", "a1")["completed"]
    for learned in ("Never use port 80", "db.sql", "no database"):
        assert learned in (tmp_path / "worker-a1").read_text()
        assert learned not in (tmp_path / "worker-b1").read_text()


def test_a_new_run_hears_of_a_failed_run_of_the_same_task_only(repo):
    agent = Scripted(repo).cast(f"{LEARN}; {TRY}")
    assert outcome(agent.run("--max-iter", "1")) == ("max_iterations", 1)
    repo.tilldone("discard")
    agent.cast(SOLVE).run(goal="Another task")
    assert "db.sql" not in agent.prompt("worker-1")
    agent.run()
    for learned in ("RALPH-001 tried this task", "Never use port 80", "db.sql"):
        assert learned in agent.prompt("worker-1")
    agent.run()
    assert "db.sql" not in agent.prompt("worker-1")
