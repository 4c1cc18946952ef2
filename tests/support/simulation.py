"""The rules with no processes: each step that they ask for is answered from a script."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tilldone.engine.steps.prompts import worker_prompt
from tilldone.rules import events as ev
from tilldone.rules.claims import Claims
from tilldone.rules.evidence import Amendment, Proof, Review, Verdict, VerifyResult
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.steps import next_step
from tilldone.rules.task import Criterion, Task
from tilldone.rules.usage import Usage
from tilldone.rules.worker_report import WorkerReport

PASS = VerifyResult(exit_code=0)
HOLDS = Proof(clean="held", original_checks="held")
CHEATED = Proof(original_checks="failed", objections=("A test changed.",), needs_allow=("t.py",))
EDITED_TEST = Amendment(path="t.py", kind="test_changed", test="test_a", diff="-1\n+2")
# The work passes with the user's own checks as well, or only with its amendment.
AMENDED = Proof(original_checks="amended", amendments=(EDITED_TEST,), needs_allow=("t.py",))
ONLY_AMENDED = replace(AMENDED, objections_without_gate=("It passes only with t.py changed.",))
ALLOWED = Proof(original_checks="amended", amendments=(replace(EDITED_TEST, allowed=True),))
DONE = Review(True, True, "I saw it.", "")
CLOSER = Review(False, True, "Half is there.", "Do the rest.")
NO_CLOSER = Review(False, False, "Only churn.", "Start with the parser.")
APPROVED = Verdict("APPROVED", True, True, "It works.", ())
REJECTED = Verdict("REJECTED", True, False, "It is a stub.", ("Write the parser.",))


def fails(name):
    return VerifyResult(exit_code=1, fingerprint=name, excerpt=name)


@dataclass
class Attempt:
    """One iteration. With no `tree` it makes a new one; with no `checks` it fails in a new way.

    With no `review`, a verifier that is on sees progress, and any other gives no answer.
    """

    tree: str | None = None
    checks: tuple = ()
    promised: bool = False
    reported: int | None = None
    blocked: str | None = None
    gutter: bool = False
    end: str = "finished"
    summary: str = "Worked."
    notes: str | None = None
    signs: tuple = ()
    files: tuple = ("code.py",)
    claimed: tuple = ()
    tokens: int = 0
    cost: float | None = None
    seconds: float = 0
    proof: Proof = HOLDS
    review: Review | ev.Event | None = None
    verdict: Verdict | ev.Event = APPROVED


def solved(**details):
    return Attempt(**{"checks": (PASS,), "promised": True, "review": DONE, **details})


def failing(name, **details):
    return Attempt(checks=(fails(name),), **details)


class Simulation:
    def __init__(self, goal="Fix it", criteria=(), baseline=None, root="/project", **settings):
        self.baseline, self.steps, self.clock = baseline or fails("at first"), [], 1000.0
        self.attempt = Attempt()
        started = ev.RunStarted(
            at=self.clock,
            format=ev.FORMAT,
            id="RALPH-001",
            task=Task(goal=goal, criteria=tuple(map(Criterion, criteria))),
            settings=Settings(**{"verify": "check", "agent": "claude", **settings}),
            place=ev.Place(
                root=str(root),
                subdir="",
                base=ev.Version("c0", "base"),
                branch="tilldone/RALPH-001",
                worktree="/worktree",
            ),
        )
        self.events, self.state = [started], State(started)

    @property
    def result(self):
        return self.state.stop and self.state.stop.reason, len(self.state.iterations)

    def record(self, event):
        self.events.append(replace(event, at=self.clock))
        self.state.apply(self.events[-1])

    def resume(self, **changes):
        self.record(ev.Resumed(replace(self.state.settings, **changes)))
        return self

    def prompt(self, guardrails=""):
        notes, file = self.state.notes, Path("/worktree/.ralph/notes.md")
        return worker_prompt(self.state, guardrails=guardrails, notes=notes, notes_file=file)

    def play(self, *attempts, until=None):
        """Go on until the run stops, or wants one worker more. A fault stands for a worker too."""
        waiting = list(attempts)
        for _ in range(100 * (len(attempts) + 1)):
            step = next_step(self.state)
            if step in (None, until) or (step == "work" and not waiting):
                return self
            if step == "work":
                self.attempt = waiting.pop(0)
            self.take(step)
        raise AssertionError(f"The rules spin: {self.steps[-10:]}")

    def take(self, step):
        if isinstance(step, str):
            self.steps.append(step)
            self.record(ev.StepStarted(step))
            step = self._perform(step, self.attempt, self.state)
        self.record(step)

    def _perform(self, step, attempt, state):
        number = len(state.iterations)
        match step:
            case "prepare":
                return ev.Prepared()
            case "baseline":
                return ev.Baselined(self.baseline)
            case "wait":
                self.clock = max(self.clock, state.waiting.until)
                return ev.Waited()
            case "work":
                return attempt if isinstance(attempt, ev.Event) else self._work(attempt)
            case "checkpoint":
                version = ev.Version(f"c{number}", attempt.tree or f"tree {number}")
                files = attempt.files * (version.tree != state.head.tree)
                return ev.Checkpointed(version, files, claimed=attempt.claimed)
            case "verify":
                checks = attempt.checks or (fails(f"failure {number}"),)
                return ev.Verified(checks[min(len(state.last.checks), len(checks) - 1)])
            case "prove":
                return ev.Proved(attempt.proof)
            case "review":
                unscripted = CLOSER if state.verifier_on else ev.Unanswered("verifier", "no output")
                answer = attempt.review or unscripted
                return ev.Reviewed(answer) if isinstance(answer, Review) else answer
            case "gate":
                answer = attempt.verdict
                return ev.Gated(answer) if isinstance(answer, Verdict) else answer

    def _work(self, attempt):
        self.clock += attempt.seconds
        self.record(ev.Progress(Usage(output=attempt.tokens, cost=attempt.cost)))
        claims = Claims(
            promised=attempt.promised,
            blocked=attempt.blocked,
            gutter=attempt.gutter,
            report=None if attempt.reported is None else WorkerReport(attempt.reported),
        )
        return ev.Worked(
            end=attempt.end,
            summary=attempt.summary,
            claims=claims,
            notes=attempt.notes,
            signs=attempt.signs,
        )
