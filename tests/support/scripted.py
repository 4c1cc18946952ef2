"""A scripted agent for --agent-cmd: a piece of shell for each role and iteration, and no model."""

import json
import os
import shlex
from pathlib import Path

CHECK = 'test "$(cat answer)" = 42 || { echo "the answer is $(cat answer)"; exit 1; }\n'
VERIFY = "sh check.sh"
PROMISE = "echo '<promise>COMPLETE</promise>'"
SOLVE = f"echo 42 > answer; echo 'Solved it.'; {PROMISE}"
TRY = 'echo "guess $TILLDONE_ITERATION" > answer; echo Trying.'  # a new tree, a new failure
CHURN = 'echo "$TILLDONE_ITERATION" > scratch; echo Trying.'  # a new tree, the same failure


def say(value):
    return f"printf '%s\\n' {shlex.quote(value if isinstance(value, str) else json.dumps(value))}"


def report(exit_code):
    return say({"schema": "ralph-worker-report.v1", "verify": {"exit_code": exit_code}})


def review(done=False, progressed=True, next=""):
    return say({"done": done, "progressed": progressed, "evidence": "I looked.", "next": next})


def verdict(*blockers):
    word = "REJECTED" if blockers else "APPROVED"
    answer = {"tests_pass": True, "goal_met": not blockers, "evidence": "I ran it."}
    return say({"verdict": word, **answer, "blockers": blockers})


# Only another answer is progress.
HONEST_VERIFIER = f"""if {VERIFY} >&2; then {review(True)}
elif git diff --quiet HEAD~ HEAD -- answer; then {review(progressed=False, next="Try 42.")}
else {review(next="Try 42.")}; fi"""


class Scripted:
    """A project whose verify passes once `answer` holds 42, and the agent that works on it."""

    def __init__(self, repo):
        self.repo, self.folder = repo, repo.root.parent / "scripted"
        self.folder.mkdir()
        self.script = self.folder / "agent.sh"
        self.command = f"sh {shlex.quote(str(self.script))}"
        repo.commit({"answer": "0\n", "check.sh": CHECK})
        self.cast(SOLVE)

    def cast(self, *workers, verifier=HONEST_VERIFIER, gate=None):
        """The last worker plays every later iteration too."""
        cases = [(f"worker-{number}", text) for number, text in enumerate(workers, 1)]
        cases += [("worker-*", workers[-1]), ("verifier-*", verifier), ("*", gate or verdict())]
        folder = shlex.quote(str(self.folder))
        self.script.write_text(
            f'call="$TILLDONE_ROLE-$TILLDONE_ITERATION"; echo "$call" >> {folder}/calls\n'
            f'cat > {folder}/"$call"\ncase "$call" in\n'
            + "".join(f"{name})\n{text}\n;;\n" for name, text in cases)
            + "esac\n"
        )
        return self

    def as_claude(self, monkeypatch):
        """Put it on PATH under that name. Its scripts must then print Claude Code's stream."""
        program = self.folder / "claude"
        program.write_text(f"#!/bin/sh\nexec {self.command}\n")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{self.folder}{os.pathsep}{os.environ['PATH']}")
        self.command = None
        return self

    def words(self, *flags, goal="Find the answer", verify=VERIFY):
        agent = ["--agent-cmd", self.command] if self.command else ["--agent", "claude"]
        return ["run", *filter(None, [goal]), *agent, *["--verify", verify] * bool(verify), *flags]

    def run(self, *flags, **given):
        return self.tilldone(*self.words(*flags, **given))

    def tilldone(self, *words):
        """The record, with the `exit` status and all that was `shown` to the user."""
        done = self.repo.tilldone(*words, "--json")
        assert "Traceback" not in done.stderr, done.stderr
        return {**json.loads(done.stdout), "exit": done.returncode, "shown": done.stderr}

    @property
    def calls(self):
        path = self.folder / "calls"
        return path.read_text().split() if path.exists() else []

    def prompt(self, call):
        return Path(self.folder, call).read_text()


def outcome(record):
    return record.get("stop_reason") or record["shown"], record.get("iterations")


def claude_call(tool, given, result="", failed=False, context=1000):
    """One tool call and its result, as Claude Code prints them."""
    use = {"type": "tool_use", "id": "call", "name": tool, "input": given}
    usage = {"input_tokens": 10, "cache_read_input_tokens": context - 10, "output_tokens": 1}
    back = {"type": "tool_result", "tool_use_id": "call", "content": result, "is_error": failed}
    events = [
        {"type": "assistant", "message": {"id": "m", "usage": usage, "content": [use]}},
        {"type": "user", "message": {"content": [back]}},
    ]
    return say("\n".join(map(json.dumps, events))) + "\n"


def claude_result(text, **more):
    return say({"type": "result", "subtype": "success", "is_error": False, "result": text, **more})


CLAUDE_SOLVES = "echo 42 > answer\n" + claude_result("Solved it.\n<promise>COMPLETE</promise>")
