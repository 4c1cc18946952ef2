"""Four ways to drive a run, behind one interface. Each uses only what a user would use.

They share one project, whose check passes once `answer` holds 42, and one scripted worker. A turn
is the piece of shell that the worker runs in one iteration. The last turn is played again for
every later iteration.
"""

import json
import os
import subprocess

import tilldone
from tests.editor.scripted_editor import CONTINUE, fire
from tests.support import plans
from tests.support.scripted import CHECK, VERIFY, Scripted
from tests.support.steering import PROMISE

GOAL = "Find the answer"
SOLVE = f"echo 42 > answer; echo Solved it.; {PROMISE}"  # a plan's task has a promise of its own
BREAKS_THE_CHECK = "broken"  # the check also fails while a file of this name exists


class Refusal(Exception):
    """Tilldone would not do what was asked. The text is what it told the user."""


class Driver:
    """What is common to all four. Steering, accepting and discarding exist only as commands."""

    def __init__(self, repo, agent):
        self.repo = repo
        self.agent = agent

    def start(self, *turns, **settings):
        """Run with these keys of tilldone.toml until the run stops, and return its record."""
        settings = {"verify": VERIFY, "agent_cmd": self.agent.command, **settings}
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in settings.items()]
        commit_only(self.repo, {"tilldone.toml": "".join(lines)})
        self.agent.cast(*turns)
        return self._start()

    def resume(self, *turns):
        """Go on with RALPH-001, with room for more iterations, and return its record."""
        self.agent.cast(*turns)
        return self._resume()

    def command(self, *words):
        """Run a command, and return what it printed on stdout."""
        done = self.repo.tilldone(*words)
        assert "Traceback" not in done.stderr, done.stderr
        if done.returncode != 0:
            assert done.returncode == 1, done.stderr
            raise Refusal(done.stderr)
        return done.stdout

    def accept(self, *flags):
        return json.loads(self.command("accept", *flags, "--json"))

    def status(self):
        return self.repo.record("status")

    def task_in(self, record):
        """The part of a run's record that tells of its one task."""
        return record


class TaskDriver(Driver):
    """`tilldone run GOAL`."""

    def _start(self):
        return self._attend("run", GOAL)

    def _resume(self):
        return self._attend("resume", "RALPH-001", "--max-iter", "5")

    def _attend(self, *words):
        done = self.repo.tilldone(*words, "--json")
        assert "Traceback" not in done.stderr, done.stderr
        record = json.loads(done.stdout)
        if "error" in record:
            assert done.returncode == 1, done.stderr
            raise Refusal(record["error"])
        assert (done.returncode == 0) == record["completed"], done.stderr
        return record


class PlanDriver(TaskDriver):
    """`tilldone run Plans.md`, on a plan of one task."""

    def _start(self):
        commit_only(self.repo, {"Plans.md": plans.table(plans.row("answer", verify=VERIFY))})
        return self._attend("run", "Plans.md")

    def task_in(self, record):
        (task,) = record["tasks"]
        return task


class ApiDriver(Driver):
    """`tilldone.run` and `tilldone.resume`."""

    def _start(self):
        return self._call(tilldone.run, GOAL)

    def _resume(self):
        return self._call(tilldone.resume, "RALPH-001", max_iterations=5)

    def _call(self, function, target, **settings):
        try:
            return function(target, cwd=self.repo.root, **settings)
        except tilldone.TilldoneError as error:
            assert error.exit_status == 1, error
            raise Refusal(str(error)) from error


class ChatDriver(Driver):
    """The installed hooks, called as Claude Code calls them. The editor is scripted."""

    def __init__(self, repo, agent):
        super().__init__(repo, agent)
        self.turns_taken = 0
        self.command("hooks", "install", "claude")
        repo.commit({})

    def ask_for_a_loop(self):
        """Start a loop and return its first prompt. The chat is live until it has answered."""
        return self._say(f"Start a Ralph loop to {GOAL}")

    def work(self, prompt):
        """Take turns for as long as the Stop hook sends the chat back, and return the record."""
        while prompt:
            answer = self._fire("Stop", last_assistant_message=self._take_turn(prompt))
            prompt = answer.get("reason")
        return self.status()

    def _start(self):
        return self.work(self.ask_for_a_loop())

    def _resume(self):
        return self.work(self._say(CONTINUE))

    def _say(self, message):
        answer = self._fire("UserPromptSubmit", prompt=message)
        if answer.get("decision") == "block":
            raise Refusal(answer["reason"])
        assert "hookSpecificOutput" in answer, answer
        return answer["hookSpecificOutput"]["additionalContext"]

    def _take_turn(self, prompt):
        """Let the scripted worker play the chat's model, and return its final message."""
        self.turns_taken += 1
        told = {
            "TILLDONE_ROLE": "worker",
            "TILLDONE_ITERATION": str(self.turns_taken),
            "TILLDONE_PROMISE": "COMPLETE",
        }
        done = subprocess.run(
            ["sh", self.agent.script],
            cwd=self.repo.root,
            env=os.environ | told,
            input=prompt,
            capture_output=True,
            text=True,
            check=True,
        )
        return done.stdout

    def _fire(self, event, **payload):
        return fire(self.repo, "claude", event, {"session_id": "one", **payload})


DRIVERS = {"task": TaskDriver, "plan": PlanDriver, "api": ApiDriver, "chat": ChatDriver}


def prepare_project(repo):
    """Commit the project, and return the scripted agent that works on it."""
    agent = Scripted(repo)
    guard = f'test ! -e {BREAKS_THE_CHECK} || {{ echo "the project is broken"; exit 1; }}\n'
    repo.commit({"check.sh": guard + CHECK})
    return agent


def commit_only(repo, files):
    """Commit these files alone. A chat's work lies in the same checkout, and stays uncommitted."""
    repo.write(files)
    repo.git("add", *files)
    repo.git("commit", "-q", "--allow-empty", "-m", "Change files", "--", *files)
    return repo.git("rev-parse", "HEAD")
