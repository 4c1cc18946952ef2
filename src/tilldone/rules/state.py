"""The state of a run: its events, folded. Folding only remembers; it never decides."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, Review, Verdict, VerifyResult
from tilldone.rules.lifecycle import Lifecycle
from tilldone.rules.settings import FIERCE_ITERATIONS, Settings
from tilldone.rules.signs import with_signs
from tilldone.rules.stream import Context
from tilldone.rules.task import Sign
from tilldone.rules.usage import Usage

# What may be the next event after a kill. The time until then was not the run's.
_AFTER_A_KILL = (ev.Resumed, ev.Moved, ev.Accepting, ev.Accepted)


@dataclass(slots=True)
class Iteration:
    """Begins to exist when its worker has ended."""

    number: int
    worked: ev.Worked
    before: ev.Version
    usage: Usage
    context: Context | None
    checkpoint: ev.Checkpointed | None = None
    checks: list[VerifyResult] = field(default_factory=list)
    proof: Proof | None = None
    review: Review | None = None
    verdict: Verdict | None = None
    decision: ev.Decided | None = None
    reopened: bool = False  # it is judged again, by checks that its worker did not know
    progressed: bool | None = None  # as first decided

    @property
    def changed(self) -> bool:
        return self.checkpoint is not None and self.checkpoint.version.tree != self.before.tree


@dataclass
class Stretch:
    """The streaks since the run began, or was last resumed after a stop."""

    start: int = 0  # iterations before it
    # For each failure, the iterations after which a new approach was ordered.
    gutters: dict[str, list[int]] = field(default_factory=dict)
    fell_back: ev.FellBack | None = None
    faults: int = 0  # in a row
    waited: float = 0  # for those faults
    unanswered: list[ev.Unanswered] = field(default_factory=list)


class State(Lifecycle):
    def __init__(self, start: ev.RunStarted) -> None:
        super().__init__(start)
        self.start = start
        self.task = start.task
        self.warnings = list(start.warnings)
        self.resumes: list[ev.Resumed] = []
        # The work.
        self.prepared = self.touched = False  # touched: by a worker, finished or not
        self.baseline: VerifyResult | None = None
        self.iterations: list[Iteration] = []
        self.stretch = Stretch()
        # What is known of each tree, so that nothing is asked twice.
        self.seen = {self.base.tree}
        self.passed: dict[str, bool] = {}
        self.reviews: dict[str, Review] = {}
        self.verdicts: dict[str, Verdict] = {}
        self.flaky = self.escalated = False
        # What workers are told.
        self.notes = ""
        self.signs: list[Sign] = []
        self.steering: list[str] = []
        self.heard = 0  # how much of the steering was in a worker's prompt
        self.moved: ev.Moved | None = None
        self.files_changed: dict[str, None] = {}  # most recent last
        # What is going on.
        self.step: ev.Step | None = None
        self.activity = ""
        self.context: Context | None = None
        self.restart = False
        self.fault: ev.Faulted | None = None
        self.waiting: ev.Waiting | None = None
        # What it has cost.
        self.seconds = self.seconds_waiting = 0.0
        self.usage_before_step = self.step_usage = self._unassigned = Usage()
        self.elsewhere = ev.SpentElsewhere(Usage())
        # How it ended.
        self.ending: ev.Stopped | None = None  # decided, with the closing gate still to come

    @property
    def usage(self) -> Usage:
        return self.usage_before_step + self.step_usage

    @property
    def last(self) -> Iteration | None:
        return self.iterations[-1] if self.iterations else None

    @property
    def undecided(self) -> Iteration | None:
        return self.last if self.last and not self.last.decision else None

    @property
    def number(self) -> int:
        """The iteration under way, or the one about to be."""
        settled = not (self.undecided or self.ending or self.stop)
        return len(self.iterations) + settled

    @property
    def verifier_on(self) -> bool:
        return self.settings.fierce or not self.settings.verify

    @property
    def needs_gate(self) -> bool:
        """Whether a passing verify would leave something that only the worker vouches for."""
        says_nothing = bool(self.baseline and (self.baseline.passed or self.baseline.no_tests))
        passes_untouched = self.passed.get(self.base.tree, False)
        return bool(self.task.criteria) or says_nothing or passes_untouched

    @property
    def gate_on(self) -> bool:
        return self.verifier_on or (self.needs_gate and not self.settings.no_gate)

    @property
    def iteration_limit(self) -> int:
        limit = self.settings.iteration_limit
        return min(limit, self.stretch.start + FIERCE_ITERATIONS) if self.settings.fierce else limit

    def apply(self, event: ev.Event) -> None:
        if not (self.stop or self.step == "rest" or isinstance(event, _AFTER_A_KILL)):
            gap = max(0.0, event.at - self.now)
            self.seconds += gap
            self.seconds_waiting += gap if self.step == "wait" else 0
        self._apply_work(event)
        self._apply_trouble(event)
        self._apply_course(event)
        self.apply_lifecycle(event)

    def _apply_work(self, event: ev.Event) -> None:
        match event:
            case ev.StepStarted():
                self._settle_usage()
                self.step, self.activity, self.restart = event.step, "", False
                if event.step == "work":
                    self.context, self.touched, self.heard = None, True, len(self.steering)
            case ev.Progress():
                self.step_usage = event.usage or self.step_usage
                self.context = event.context or self.context
                self.activity = event.activity or self.activity
            case ev.Prepared():
                self.prepared = True
                self.warnings += event.warnings
            case ev.Baselined():
                self.baseline = event.check
                self.passed[self.base.tree] = event.check.passed
                self.warnings += event.warnings
            case ev.Worked():
                self._begin_iteration(event)
            case ev.Checkpointed():
                self.iterations[-1].checkpoint, self.head = event, event.version
                for path in event.files_changed:
                    self.files_changed[path] = self.files_changed.pop(path, None)
            case ev.Verified():
                self.iterations[-1].checks.append(event.check)
            case ev.Proved():
                self.iterations[-1].proof = event.proof
            case ev.Reviewed():
                self._settle_usage()
                self.iterations[-1].review = self.reviews[self.head.tree] = event.review
            case ev.Gated():
                self._settle_usage()
                self.iterations[-1].verdict = self.verdicts[self.head.tree] = event.verdict
            case ev.Decided():
                self._close_iteration(event)

    def _apply_trouble(self, event: ev.Event) -> None:
        stretch = self.stretch
        match event:
            case ev.Worked() | ev.Reviewed() | ev.Gated():
                stretch.faults, stretch.waited, stretch.unanswered = 0, 0, []
            case ev.Unanswered():
                stretch.unanswered.append(event)
            case ev.Faulted():
                self.fault = event
                stretch.faults += 1
            case ev.FellBack():
                self.fault, self.waiting, stretch.fell_back, stretch.faults = None, None, event, 0
            case ev.Waiting():
                self.fault, self.waiting = None, event
                stretch.waited += max(0.0, event.until - event.at)
            case ev.Waited():
                self.waiting = None

    def _apply_course(self, event: ev.Event) -> None:
        match event:
            case ev.Steered():
                self.steering += [] if event.text in self.steering else [event.text]
                self.restart = self.restart or event.now
            case ev.SpentElsewhere():
                self.elsewhere = event
            case ev.Moved():
                self._move(event)
            case ev.Stopped():
                self.step = None
            case ev.Resumed():
                self._resume(event)

    def _settle_usage(self) -> None:
        """A worker's spending waits for its iteration to exist; a judge's joins the last one."""
        if self.step == "work":
            self._unassigned += self.step_usage
        elif self.last:
            self.last.usage += self.step_usage
        self.usage_before_step, self.step_usage = self.usage, Usage()

    def _begin_iteration(self, worked: ev.Worked) -> None:
        self._settle_usage()
        number = len(self.iterations) + 1
        self.iterations.append(Iteration(number, worked, self.head, self._unassigned, self.context))
        self._unassigned, self.moved = Usage(), None
        self.notes = self.notes if worked.notes is None else worked.notes
        self.signs = with_signs(self.signs, worked.signs)

    def _close_iteration(self, decision: ev.Decided) -> None:
        last, tree = self.iterations[-1], self.head.tree
        last.decision, last.progressed = decision, decision.progressed
        if self.verifier_on:
            last.review = self.reviews.get(tree)
        if decision.loop_done and (last.proof is None or last.proof.holds):
            last.verdict = self.verdicts.get(tree)
        if last.checks:
            self.passed[tree] = last.checks[-1].passed
        self.seen.add(tree)
        self.flaky |= decision.flaky
        self.signs = with_signs(self.signs, decision.signs)
        if decision.new_approach:
            self.escalated = True
            self.stretch.gutters.setdefault(decision.failure, []).append(last.number)
        if decision.stop_reason:
            self.ending = ev.Stopped(decision.stop_reason, decision.detail)

    def _move(self, moved: ev.Moved) -> None:
        self.head, self.moved, self.prepared = moved.version, moved, False
        self.seen = {self.base.tree, self.head.tree}
        if moved.base:
            self.base, self.baseline = moved.base, None
        trees = [
            self.base.tree,
            *(i.checkpoint and i.checkpoint.version.tree for i in self.iterations),
        ]
        if self.head.tree in trees:  # a rewind: later changes are undone
            kept = self.iterations[: trees.index(self.head.tree)]
            made = (it.checkpoint.files_changed for it in kept if it.checkpoint)
            self.files_changed = {path: None for paths in made for path in paths}
        if now := self.undecided:  # its evidence is about another tree
            now.checks, now.proof, now.review, now.verdict = [], None, None, None
            now.reopened = True
        self.stretch = Stretch(len(self.iterations))
        self.ending = None
        if self.stop:
            self.stop = ev.Stopped("interrupted", moved.remark)

    def _resume(self, resumed: ev.Resumed) -> None:
        before, self.settings = self.settings, resumed.settings
        self.resumes.append(resumed)
        if self.stop and self.stop.reason != "interrupted":
            self.stretch = Stretch(len(self.iterations) - bool(self.undecided))
            self.ending = self.fault = self.waiting = None
        self._settle_usage()
        self.step = None
        if before != self.settings:  # the change may well be the cure for what was in the way
            self._reopen(before)
            self.ending = self.fault = self.waiting = None
            self.stretch.unanswered = []

    def _reopen(self, before: Settings) -> None:
        """Other checks may give the work as it stands another result, with no new worker."""

        def changed(*names: str) -> bool:
            return any(getattr(before, name) != getattr(self.settings, name) for name in names)

        if new_verify := changed("verify", "setup"):
            self.baseline, self.flaky = None, False
            self.passed, self.reviews, self.verdicts = {}, {}, {}
        if changed("verify_timeout"):  # a pass that only needed the time is not flaky
            self.passed = {tree: True for tree, passed in self.passed.items() if passed}
        new_checks = new_verify or changed("allow", "protect", "holdout")
        was_done = self.ending is not None and self.ending.reason == "completed"
        last = self.undecided if self.moved else self.last
        if last and (new_checks or was_done):
            last.reopened |= new_verify or last.decision is not None
            last.decision = last.proof = last.verdict = None
            last.checks = [] if new_verify else last.checks


def fold(events: Iterable[ev.Event]) -> State:
    first, *rest = events
    assert isinstance(first, ev.RunStarted)
    state = State(first)
    for event in rest:
        state.apply(event)
    return state
