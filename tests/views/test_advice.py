"""Each command that a summary prints is run as printed, and must get the run further.

The agent is scripted. It fails in one way until it gets just what the advice is meant to give it.
The commands run in this process, which spares each of them the start of Python.
"""

import shlex

import pytest

from tests.support.plans import meet, row, table
from tests.support.printed import command_for, commands_in
from tests.support.scripted import CLAUDE_SOLVES, Scripted, claude_result, report, say, verdict
from tests.support.steering import PROMISE
from tilldone.cli.main import tilldone
from tilldone.errors import BadInput, Refused
from tilldone.journal import follow
from tilldone.journal.store import Store
from tilldone.system.repository import Repository
from tilldone.views import advice
from tilldone.views.run_view import current_view

STEERED = "heard by-steer"
TRY = 'echo "guess $I" > $K'
CHEAT = f"echo 'exit 0' > tests/$K.sh; {PROMISE}"
# For each stop: how the worker fails, and the condition on which it solves the task.
WORKERS = {
    "verify_mismatch": (f"{TRY}; {report(0)}; {PROMISE}", "[ $I -gt 1 ]"),
    "blocked": (say("<blocked>Which answer?</blocked>"), STEERED),
    "needs_review": (CHEAT, "heard 'as I wrote them'"),
    "gate_rejected": (f"echo $I > $K; {PROMISE}", STEERED),
    "stuck": ("echo Hm.", STEERED),
    "stagnation": ("echo $((I % 2 + 1)) > $K", f"{STEERED} && heard by-sign"),
    "gutter": ("echo $I > $K.scratch", "heard by-sign"),
    "max_iterations": (TRY, "[ $I -gt 1 ]"),
    "budget_exhausted": (f"{TRY}; head -c 40000 /dev/zero | tr '\\0' x", "[ $I -gt 1 ]"),
    "agent_error": ("echo Segfault >&2; exit 1", "[ $I -gt 3 ]"),
    "completed": ("false", "true"),
}
FLAGS = {"max_iterations": ["--max-iter", "1"], "budget_exhausted": ["--budget", "+8k"]}
UNJUDGED = ("--verify", "true", "--no-gate")
ENDINGS = ("accept", "discard", "revise")


class Project:
    """Each kind of stop has a file, which must hold 42, and a script that checks it."""

    def __init__(self, repo, capfd):
        self.repo = repo
        self.capfd = capfd
        self.script = repo.root.parent / "agent.sh"
        self.flags = shlex.join(["--agent-cmd", f"sh {self.script}"])
        files = {}
        for kind in WORKERS:
            files[kind] = "0\n"
            files[f"tests/{kind}.sh"] = f'[ "$(cat {kind})" = 42 ] || {{ cat {kind}; exit 1; }}\n'
        files["tests/gate_rejected.sh"] = "test -f gate_rejected\n"  # it passes, so the gate is on
        repo.commit(files)
        self.cast(WORKERS)

    def cast(self, workers):
        cases = ""
        for kind, (fail, condition) in workers.items():
            solve = (
                f"git checkout -q {self.repo.git('rev-parse', 'HEAD')} -- tests/$K.sh; echo 42 > $K"
            )
            cases += f"worker-{kind}) if {condition}; then {solve}; {PROMISE}; else {fail}; fi;;\n"
        self.script.write_text(
            "K=${TILLDONE_TASK_ID:-$1}; I=$TILLDONE_ITERATION; prompt=$(cat)\n"
            'heard() { case "$prompt" in *"$1"*) true;; *) false;; esac; }\n'
            f"case $TILLDONE_ROLE-$K in\n{cases}"
            f"worker-*) echo changed > change; {PROMISE};;\n"
            f"gate-gate_rejected) if grep -q 42 $K; then {verdict()}; else {verdict('No.')}; fi;;\n"
            f"gate-*) {verdict()};;\nesac\n"
        )

    def call(self, *words):
        """Return what the command prints. A refusal is an exception."""
        self.capfd.readouterr()
        tilldone.main(list(words), "tilldone", standalone_mode=False)
        return "".join(self.capfd.readouterr())

    def run_task(self, kind, *flags):
        agent = ["--agent-cmd", f"sh {self.script} {kind}", *FLAGS.get(kind, []), *flags]
        return self.call("run", "Find it", "--verify", f"sh tests/{kind}.sh", *agent)

    def run_plan(self, *rows, flags=()):
        self.repo.commit({"Plans.md": table(*rows)})
        return self.call("run", "Plans.md", "--agent-cmd", f"sh {self.script}", *flags)

    def refusal(self, *words):
        with pytest.raises((Refused, BadInput)) as refused:
            self.call(*words)
        return str(refused.value)

    def view(self, name=None):
        return current_view(follow.find(Store(Repository.around(self.repo.root)), name))

    def obey(self, line):
        """Run a printed line, with words in place of TEXT that name the command."""
        shown = ""
        for command in line.split(" && "):
            program, name, *words = shlex.split(command, comments=True)
            assert program == "tilldone"
            shown += self.call(name, *(word.replace("TEXT", f"by-{name}") for word in words))
        assert shown.strip(), line
        return shown

    def follow(self, summary, *, but=()):
        """Run a summary's commands in their order, but for those that end the run or are named."""
        lines = [line for line in commands_in(summary) if line.split()[1] not in ENDINGS]
        resumes = [line for line in lines if "tilldone resume" in line]
        for line in lines:
            if line not in resumes:
                self.obey(line)
        (resume,) = [line for line in resumes if not any(words in line for words in but)]
        return self.obey(resume)


def task_row(kind, **more):
    return row(kind, verify=f"sh tests/{kind}.sh", **more)


@pytest.fixture
def project(repo, monkeypatch, capfd):
    monkeypatch.chdir(repo.root)
    return Project(repo, capfd)


def test_every_remedy_is_walked_here():
    assert {*WORKERS, "interrupted"} == set(advice.REMEDIES)


@pytest.mark.parametrize("kind", [kind for kind in WORKERS if kind != "completed"])
def test_the_advice_for_a_task_gets_it_done(project, kind):
    summary = project.run_task(kind)
    assert project.view().stop_reason == kind
    project.follow(summary, but=["--allow"])
    assert project.view().done


def test_changed_checks_are_read_first_and_allowing_them_accepts_nothing(project, repo):
    summary = project.run_task("needs_review", "--max-iter", "2", "--no-gate")
    assert "+exit 0" in project.obey(commands_in(summary)[0])
    summary = project.obey(command_for(summary, "--allow"))
    assert project.view().status == "completed"
    project.obey(command_for(summary, "accept"))
    assert repo.git("show", "HEAD:tests/needs_review.sh") == "exit 0"


def test_finished_work_is_revised_rewound_resumed_and_accepted_as_printed(project, repo):
    summary = project.run_task("completed", "--budget", "+100k")
    assert "+42" in project.obey(command_for(summary, "diff"))
    assert "by-revise" in project.obey(command_for(summary, "revise"))
    project.call("rewind", "1")
    assert project.view().stop_reason == "interrupted"
    summary = project.call("status")
    assert "The user" not in summary  # that is how the worker is told of the rewind
    summary = project.follow(summary)
    project.obey(command_for(summary, "accept"))
    assert repo.git("show", "HEAD:completed") == "42"


def test_unfinished_work_is_taken_back_to_its_best_iteration_and_then_taken_or_thrown_away(
    project, repo
):
    test = "import os, unittest\nclass T(unittest.TestCase):\n"
    test += "".join(f"    def test_{name}(self): os.stat('{name}')\n" for name in "ab")
    repo.commit({"test_it.py": test, ".gitignore": "__pycache__\n"})
    agent = "[ -e a ] && rm a || touch a"
    run = ("run", "Go", "--verify", "python -m unittest", "--agent-cmd", agent, "--max-iter")
    summary = project.call(*run, "2")
    assert "Iteration 1 passed 1 test, and the last passes 0." in summary
    project.obey(command_for(summary, "rewind"))
    project.obey(command_for(summary, "--force"))
    assert repo.git("ls-files", "a") == "a"
    project.obey(command_for(project.run_task("stuck"), "discard"))
    assert project.view().fate == "discarded"


def test_the_advice_for_a_plan_gets_each_of_its_tasks_done(project):
    kinds = [kind for kind in WORKERS if kind not in ("budget_exhausted", "agent_error")]
    caps = {"max_iterations": 1, "stuck": 1}  # which stops for another reason, at its cap
    summary = project.run_plan(*(task_row(kind, cap=caps.get(kind)) for kind in kinds))
    assert [each.facts.stop_reason for each in project.view().rows.values()] == kinds
    assert " --max-iter 2 " in command_for(summary, "# go on")
    project.follow(summary, but=["--allow", "# go on"])
    assert project.view().done


@pytest.mark.parametrize("kind", ["budget_exhausted", "agent_error"])
def test_the_advice_for_a_plan_that_ran_out_or_lost_its_agent_gets_it_done(project, kind):
    flags = FLAGS.get(kind, [])
    summary = project.run_plan(task_row(kind), flags=flags)
    assert project.view().stop_reason == kind
    project.follow(summary)
    assert project.view().done


def test_a_plan_is_allowed_revised_and_accepted_in_parts_as_printed(project, repo):
    summary = project.run_plan(task_row("completed"), task_row("needs_review"))
    assert not any(line.endswith("# go on") for line in commands_in(summary))
    project.obey(command_for(project.call("status", "RALPH-001.1"), "accept"))
    assert repo.git("show", "HEAD:completed") == "42"

    summary = project.call("status")
    assert "Accepted so far: completed." in summary and "tilldone accept" not in summary
    summary = project.obey(command_for(project.call("status", "RALPH-001.2"), "--allow"))
    summary = project.obey(command_for(summary, "revise"))
    project.obey(command_for(summary, "accept"))
    assert repo.git("show", "HEAD:tests/needs_review.sh", "HEAD:change") == "exit 0\nchanged"
    assert not commands_in(project.call("status"))


def test_a_task_whose_verify_cannot_run_is_started_anew_once_that_is_corrected(project, repo):
    summary = project.run_plan(row("completed", verify="no-such-program"))
    repo.write(
        {"Plans.md": repo.read("Plans.md").replace("no-such-program", "sh tests/completed.sh")}
    )
    project.obey(f"{command_for(summary, 'tilldone run').partition('#')[0]} {project.flags}")
    assert project.view().done


@pytest.mark.parametrize(
    ("first", "limit"),
    [
        (claude_result("API Error: 529 Overloaded", is_error=True), ("--max-wait", "1s")),
        (f"{TRY}; {claude_result('Trying.', total_cost_usd=2)}", ("--max-cost", "1")),
        ("sleep 60", ("--max-time", "20s")),
    ],
    ids=["wait", "cost", "time"],
)
def test_the_limit_that_stopped_a_run_is_raised_far_enough(
    project, repo, monkeypatch, first, limit
):
    agent = Scripted(repo).as_claude(monkeypatch)
    agent.cast(f"K=answer; {first}")
    summary = project.call(*agent.words(*limit))
    agent.cast(CLAUDE_SOLVES)
    project.obey(command_for(summary, f"resume RALPH-001 {limit[0]}"))
    assert project.view().done


def test_a_search_that_ran_out_of_ideas_is_steered_to_its_target(project, repo):
    repo.commit({"cost": "100\n"})
    agent = "if grep -q by-steer; then echo 50; else echo 10$TILLDONE_ITERATION; fi > cost"
    flags = ("--target", "50", "--patience", "1", *UNJUDGED, "--agent-cmd", agent)
    summary = project.call("run", "Lower it", "--minimize", "cat cost", *flags)
    assert project.view().remedy == advice.AFTER_MANY_MISSES
    project.follow(summary)
    assert project.view().done


@pytest.mark.parametrize("words", ["measure it afresh", "take the best tree"])
def test_the_gain_of_a_search_that_was_stopped_reaches_the_user(project, repo, words):
    repo.commit({"cost": "100\n"})
    agent = f"echo 80 > cost; cd {repo.root}; tilldone stop"
    flags = ("--minimize", "cat cost", *UNJUDGED, "--agent-cmd", agent)
    summary = project.obey(command_for(project.call("run", "Lower it", *flags), words))
    if words == "measure it afresh":
        project.obey(command_for(summary, "accept"))
    assert repo.git("show", "HEAD:cost") == "80"


def test_a_task_that_the_merge_queue_refused_is_steered_until_it_fits(project, repo):
    both_write = f"{meet(repo.root.parent / 'met', 2)}; touch $T.txt; echo $T > shared"
    project.script.write_text(
        f"T=$TILLDONE_TASK_ID; [ -f $T.txt ] || {{ {both_write}; }}\n"
        f"if grep -q by-steer; then echo both > shared; fi; {PROMISE}"
    )
    summary = project.run_plan(row("a"), row("b"), flags=["--jobs", "2"])
    assert advice.AFTER_THE_MERGE_QUEUE.text in summary
    project.follow(summary)
    assert project.view().done and repo.git("show", "tilldone/RALPH-001:shared") == "both"


def test_the_refusals_of_unfinished_work_lead_on(project, repo):
    project.run_task("stuck")
    refusal = project.refusal("revise", "More")
    project.obey(command_for(refusal, "steer"))
    project.obey(command_for(refusal, "resume"))
    assert project.view().done
    project.obey(command_for(project.refusal("steer", "More"), "revise"))
    assert project.view().done and len(project.view().state.task.criteria) == 1

    project.run_task("max_iterations")
    project.obey(command_for(project.refusal("accept"), "--force"))
    assert repo.git("show", "HEAD:max_iterations") == "guess 1"


def test_what_is_left_of_a_plan_is_resumed_and_accepted_as_printed(project, repo):
    project.run_plan(
        task_row("completed"), task_row("verify_mismatch"), row("change", verify="ls change")
    )
    left = project.call("accept", "--task", "completed")
    project.obey(command_for(left, "resume"))
    project.obey(command_for(left, "accept"))
    assert repo.git("show", "HEAD:verify_mismatch", "HEAD:change") == "42\nchanged"


def test_a_flag_to_accept_says_that_it_took_nothing_of_an_unfinished_run(project, repo):
    summary = project.run_plan(task_row("completed"), task_row("blocked"), flags=["--accept"])
    assert "Not accepted: --accept takes only a run that is done." in summary
    assert repo.git("show", "HEAD:completed") == "0"
