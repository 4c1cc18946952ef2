"""The state of a run: its events, folded.

Folding only remembers. What to do next is decided in `steps`, whether to stop in `decision`, and
what a change of settings outdates in `reopening`. Only `State.apply` changes a state. All other
code reads it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from tilldone.rules import events as ev
from tilldone.rules import flakiness
from tilldone.rules.checklist import ListHistory, iteration_cap
from tilldone.rules.evidence import Measurement, Proof, Review, Verdict, VerifyResult
from tilldone.rules.known import GateView, KnownTrees
from tilldone.rules.lifecycle import Lifecycle
from tilldone.rules.reopening import ONE_MORE_CHANGE, Outdated, criterion_for, outdated_by
from tilldone.rules.search import Best, Search
from tilldone.rules.settings import FIERCE_ITERATIONS
from tilldone.rules.signs import with_signs
from tilldone.rules.stream import Context
from tilldone.rules.task import Sign
from tilldone.rules.usage import Usage

# What may be the next event after a kill. The time until then was not the run's.
_AFTER_A_KILL = (ev.Resumed, ev.Revised, ev.Moved, ev.Accepting, ev.Accepted)


@dataclass(slots=True)
class Iteration:
    """One worker's attempt and the evidence about it. It exists once the worker has ended."""

    number: int
    worked: ev.Worked
    before: ev.Version  # what the worker started from
    usage: Usage  # of the worker and of the judges
    context: Context | None
    checkpoint: ev.Checkpointed | None = None
    checks: list[VerifyResult] = field(default_factory=list)
    measurement: Measurement | None = None  # in a run with a metric
    proof: Proof | None = None  # once it is decided, what it came to with or without the gate
    review: Review | None = None
    verdict: Verdict | None = None
    decision: ev.Decided | None = None
    reopened: bool = False  # it is judged again, by checks that its worker did not know
    progressed: bool | None = None  # as first decided

    @property
    def changed(self) -> bool:
        """Whether the worker changed any file."""
        return self.checkpoint is not None and self.checkpoint.version.tree != self.before.tree

    @property
    def kept(self) -> bool:
        """Whether it was an experiment that became the best tree."""
        return self.decision is not None and self.decision.kept is True

    @property
    def undone(self) -> bool:
        """Whether it was an experiment that did not."""
        return self.decision is not None and self.decision.kept is False

    @property
    def failed_check(self) -> VerifyResult | None:
        """The first run of verify that failed, unless passes have outweighed it."""
        return flakiness.failure(self.checks)


@dataclass
class Stretch:
    """The streaks since the run began, or was last resumed after a stop."""

    start: int = 0  # iterations before it
    # For each failure, the iterations after which a new approach was ordered.
    gutters: dict[str, list[int]] = field(default_factory=dict)
    fell_back: ev.FellBack | None = None
    faults: int = 0  # in a row
    waited: float = 0  # seconds, for those faults
    unanswered: list[ev.Unanswered] = field(default_factory=list)  # by judges, in a row

    @property
    def judge_ran_out_of_budget(self) -> bool:
        return any(silence.out_of_budget for silence in self.unanswered)


@dataclass
class Spending:
    """The time and the tokens that this run has taken."""

    seconds: float = 0.0
    seconds_waiting: float = 0.0  # the part of `seconds` that went on waiting for an agent
    earlier_steps: Usage = field(default_factory=Usage)
    this_step: Usage = field(default_factory=Usage)
    # What workers have spent on an iteration that does not exist yet. It is already in the total.
    unassigned: Usage = field(default_factory=Usage)


class State(Lifecycle):
    """All that the journal says of one task's run."""

    def __init__(self, start: ev.RunStarted) -> None:
        super().__init__(start)
        self.start = start
        self.task = start.task
        self.warnings = list(start.warnings)
        self.denials: list[ev.Denial] = []
        self.resumes: list[ev.Resumed] = []

        # The work, and what was found out about it.
        self.prepared = False  # the worker's checkout is ready
        self.touched = False  # a worker has started, whether or not it finished
        self.baseline: VerifyResult | None = None  # verify, before any work
        self.iterations: list[Iteration] = []
        self.stretch = Stretch()
        self.known = KnownTrees(seen={self.base.tree})
        self.flaky = False  # verify has disagreed with itself
        self.flaky_tests: list[str] = []  # those that failed when it did
        self.claimed: tuple[str, ...] = ()  # the criteria that workers have ticked
        self.escalated = False  # a new approach was ordered, so --escalate applies
        self.checklist: ListHistory | None = None  # in a classic loop
        if self.task.checklist:
            self.checklist = ListHistory(self.task.checklist, self.base.tree)
        self.search: Search | None = None  # with --minimize or --maximize
        if self.settings.metric:
            self.search = Search(self.settings.metric, self.base)

        # What the next worker is told.
        self.notes = ""
        self.signs: list[Sign] = []  # learned in this run; `start.lessons` has those of others
        self.overview = start.overview
        self.steering: list[str] = []
        self.heard = 0  # how much of the steering was in a worker's prompt
        self.moved: ev.Moved | None = None  # the work is on a tree that no worker has seen
        self.files_changed: dict[str, None] = {}  # an ordered set, with the most recent last

        # What is going on now.
        self.step: ev.Step | None = None
        self.activity = ""  # the agent's latest tool call or line
        self.context: Context | None = None
        self.restart = False  # the user wants this worker replaced by one that has the steering
        self.fault: ev.Faulted | None = None  # an agent's, with no answer to it yet
        self.waiting: ev.Waiting | None = None
        self.ending: ev.Stopped | None = None  # decided, with the closing gate still to come

        # What it has cost.
        self.spending = Spending()
        self.elsewhere = ev.SpentElsewhere(Usage())  # by the rest of its plan

    @property
    def usage(self) -> Usage:
        return self.spending.earlier_steps + self.spending.this_step

    @property
    def seconds(self) -> float:
        return self.spending.seconds

    @property
    def seconds_waiting(self) -> float:
        return self.spending.seconds_waiting

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The gate's answer for each tree that it has judged."""
        return self.known.verdicts

    @property
    def last(self) -> Iteration | None:
        if not self.iterations:
            return None
        return self.iterations[-1]

    @property
    def undecided(self) -> Iteration | None:
        """The last iteration, while its evidence is still being gathered."""
        if self.last and not self.last.decision:
            return self.last
        return None

    @property
    def result(self) -> ev.Version:
        """The work to hand over. With a metric it is the best tree, even during an experiment."""
        if self.search and self.head.tree != self.search.best.version.tree:
            return self.search.best.version
        return self.head

    @property
    def result_iteration(self) -> Iteration | None:
        """The iteration whose evidence speaks for the work: the last, or the best experiment."""
        if self.search is None:
            return self.last
        if self.search.has_gain:
            return self.iterations[self.search.best.iteration - 1]
        return None

    @property
    def number(self) -> int:
        """The iteration under way, or the one about to be."""
        if self.undecided or self.ending or self.stop:
            return len(self.iterations)
        return len(self.iterations) + 1

    @property
    def verifier_on(self) -> bool:
        """Whether a verifier, and not the worker, says when the work is done."""
        if self.search:  # the number says so
            return False
        if self.checklist:  # the list says so, even with no verify command
            return self.settings.fierce
        return self.settings.fierce or not self.settings.verify

    @property
    def needs_gate(self) -> bool:
        """Whether a passing verify would leave something that only the worker vouches for."""
        if self.task.criteria or self.checklist or self.search:
            return True
        if self.baseline and (self.baseline.passed or self.baseline.no_tests):
            return True
        now = self.undecided
        if now and now.checks and not now.failed_check and self.head.tree == self.base.tree:
            return True  # the baseline failed by chance
        return self.known.passed.get(self.base.tree, False)

    @property
    def gate_on(self) -> bool:
        """Whether the gate must approve the work."""
        if self.verifier_on or not self.settings.verify:
            return True
        return self.needs_gate and not self.settings.no_gate

    @property
    def iteration_cap(self) -> int:
        """The most iterations in all. A classic loop's default grows with its list."""
        added = 0
        if self.checklist:
            added = len(self.checklist.added)
        return iteration_cap(self.task, self.settings, added)

    @property
    def iteration_limit(self) -> int:
        limit = self.iteration_cap
        if self.settings.fierce:
            return min(limit, self.stretch.start + FIERCE_ITERATIONS)
        return limit

    def apply(self, event: ev.Event) -> None:
        """Fold one event in. Each part picks out the events that concern it."""
        self._count_time(event)
        self._apply_step(event)
        self._apply_evidence(event)
        if self.search:
            self._apply_search(self.search, event)
        self._apply_trouble(event)
        self._apply_course(event)
        self.apply_lifecycle(event)

    def _count_time(self, event: ev.Event) -> None:
        """Charge the time since the last event to the run, if it was running and awake."""
        if self.stop or self.step == "rest" or isinstance(event, _AFTER_A_KILL):
            return
        gap = max(0.0, event.at - self.now - event.slept)
        self.spending.seconds += gap
        if self.step == "wait":
            self.spending.seconds_waiting += gap

    def _apply_step(self, event: ev.Event) -> None:
        """Fold the start of any step, and the steps that make the work."""
        match event:
            case ev.StepStarted():
                self._start_step(event.step)
            case ev.Progress():
                self._note_progress(event)
            case ev.Prepared():
                self.prepared = True
                self.warnings += event.warnings
            case ev.Noted():
                self._warn_once(event.warnings)
                self.denials += event.denials
            case ev.Worked():
                self._begin_iteration(event)
            case ev.Checkpointed():
                self._note_checkpoint(event)
            case ev.Listed() if self.checklist:
                self.checklist.note(self.head.tree, event)
                self._warn_once(event.warnings)

    def _warn_once(self, warnings: Iterable[str]) -> None:
        self.warnings += [text for text in warnings if text not in self.warnings]

    def _apply_evidence(self, event: ev.Event) -> None:
        """Fold what was found out about the work."""
        match event:
            case ev.Baselined():
                self.baseline = event.check
                self.known.note_verify(self.base.tree, flakiness.failure([event.check]))
                self.warnings += event.warnings
            case ev.Verified():
                self._note_check(event.check)
            case ev.Proved():
                self._note_proof(event.proof)
            case ev.Reviewed():
                self._settle_usage()
                self.iterations[-1].review = event.review
                self.known.reviews[self.head.tree] = event.review
            case ev.Gated():
                self._settle_usage()
                self._note_verdict(event.verdict)
            case ev.Decided():
                self._close_iteration(event)

    def _apply_search(self, search: Search, event: ev.Event) -> None:
        """Fold the measurements, and what becomes of each experiment."""
        match event:
            case ev.BaseMeasured():
                search.note_base(event)
                self.warnings += event.warnings
            case ev.Measured():
                search.note_measured(event)
                if not event.final:
                    self.iterations[-1].measurement = event.measurement
            case ev.Decided(kept=True):
                last = self.iterations[-1]
                assert last.measurement
                search.keep(Best(self.head, last.number, last.measurement))
            case ev.Decided():
                search.note_miss(self.head.tree)
            case ev.Restored():
                self.head = event.version
                self.moved = None
                self.prepared = False
                self._rewind_files_changed()
            case ev.Moved(edited=False):  # edits may happen to match an earlier tree
                search.rewind(event.version.tree)
            case ev.Resumed():
                search.forget_failed_finals()

    def _apply_trouble(self, event: ev.Event) -> None:
        """Fold an agent's failures to answer, and the answer that ends them."""
        stretch = self.stretch
        match event:
            case ev.Worked() | ev.Reviewed() | ev.Gated():
                stretch.faults = 0
                stretch.waited = 0
                stretch.unanswered = []
            case ev.Unanswered():
                stretch.unanswered.append(event)
            case ev.Faulted():
                self.fault = event
                stretch.faults += 1
            case ev.FellBack():
                self.fault = None
                self.waiting = None
                stretch.fell_back = event
                stretch.faults = 0
            case ev.Waiting():
                self.fault = None
                self.waiting = event
                stretch.waited += max(0.0, event.until - event.at)
            case ev.Waited():
                self.waiting = None
            case ev.Decided() if self.fault:  # it was a judge's, and the loop did without it
                self.fault = None
                stretch.faults = 0
                stretch.waited = 0

    def _apply_course(self, event: ev.Event) -> None:
        """Fold what the user, or the run's plan, did to the run."""
        match event:
            case ev.Steered():
                if event.text not in self.steering:
                    self.steering.append(event.text)
                if event.now:
                    self.restart = True
            case ev.SpentElsewhere():
                self.elsewhere = event
            case ev.Moved():
                self._move(event)
            case ev.Stopped():
                self.step = None
            case ev.Resumed():
                self._resume(event)
            case ev.Revised():
                self._revise(event)

    def _start_step(self, step: ev.Step) -> None:
        self._settle_usage()
        self.step = step
        self.activity = ""
        self.restart = False
        if step == "work":
            self.context = None
            self.touched = True
            self.heard = len(self.steering)

    def _note_progress(self, progress: ev.Progress) -> None:
        """Take what the event has. A heartbeat has nothing but its time."""
        if progress.usage:
            self.spending.this_step = progress.usage
        if progress.context:
            self.context = progress.context
        if progress.activity:
            self.activity = progress.activity

    def _settle_usage(self) -> None:
        """Close the account of the current step.

        A worker's spending waits for its iteration to exist. A judge's joins the last iteration.
        """
        spending = self.spending
        if self.step == "work":
            spending.unassigned += spending.this_step
        elif self.last:
            self.last.usage += spending.this_step
        spending.earlier_steps += spending.this_step
        spending.this_step = Usage()

    def _begin_iteration(self, worked: ev.Worked) -> None:
        self._settle_usage()
        number = len(self.iterations) + 1
        usage = self.spending.unassigned
        self.iterations.append(Iteration(number, worked, self.head, usage, self.context))
        self.spending.unassigned = Usage()
        self.moved = None
        if worked.notes is not None:
            self.notes = worked.notes
        self.signs = with_signs(self.signs, worked.signs)

    def _note_checkpoint(self, checkpoint: ev.Checkpointed) -> None:
        self.iterations[-1].checkpoint = checkpoint
        self.head = checkpoint.version
        self.claimed = checkpoint.claimed
        for path in checkpoint.files_changed:
            self.files_changed.pop(path, None)  # so that it moves to the end
            self.files_changed[path] = None
        if self.checklist:
            self.checklist.revisit(self.head.tree)

    def _note_check(self, check: VerifyResult) -> None:
        checks = self.iterations[-1].checks
        checks.append(check)
        if self.known.disagrees_with(self.head.tree, checks):
            names = [name for each in checks for name in each.failing]
            self._note_flaky([*self.known.failing.get(self.head.tree, ()), *names])

    def _note_flaky(self, tests: Iterable[str]) -> None:
        self.flaky = True
        self.flaky_tests = sorted({*self.flaky_tests, *tests})

    def _note_proof(self, proof: Proof) -> None:
        self.iterations[-1].proof = proof
        if proof.flaky:
            self._note_flaky(proof.flaky_tests)
        self.known.forget_outdated_verdict(self.head.tree, proof, self.settings.allow)

    def _note_verdict(self, verdict: Verdict) -> None:
        self.iterations[-1].verdict = verdict
        now = self.undecided  # a closing gate comes after the decision, and judges no amendments
        amendments = []
        if now and now.proof:
            amendments = now.proof.amendments_to_judge
        view = GateView(frozenset(amendments), self.settings.allow)
        self.known.note_verdict(self.head.tree, verdict, view)

    def _close_iteration(self, decision: ev.Decided) -> None:
        last = self.iterations[-1]
        last.decision = decision
        last.progressed = decision.progressed
        if decision.proof:
            last.proof = decision.proof
        self._recall_judges(last, decision)
        if last.checks:
            self.known.note_verify(self.head.tree, last.failed_check)
        self.known.seen.add(self.head.tree)
        if decision.flaky:
            self.flaky = True
        self.signs = with_signs(self.signs, decision.signs)
        if decision.new_approach:
            self.escalated = True
            self.stretch.gutters.setdefault(decision.failure, []).append(last.number)
        if decision.stop_reason:
            self.ending = ev.Stopped(decision.stop_reason, decision.detail)

    def _recall_judges(self, last: Iteration, decision: ev.Decided) -> None:
        """Give the iteration the answers that it was decided by, even if they were remembered."""
        if self.verifier_on:
            last.review = self.known.reviews.get(self.head.tree)
        if decision.loop_done and (last.proof is None or last.proof.holds):
            last.verdict = self.known.verdicts.get(self.head.tree)

    def _move(self, moved: ev.Moved) -> None:
        self.head = moved.version
        self.moved = moved
        self.overview = moved.overview or self.overview
        self.prepared = False
        self.known.seen = {self.base.tree, self.head.tree}
        if moved.base:
            self.base = moved.base
            self.baseline = None
        self._rewind_files_changed()
        if self.checklist:
            self.checklist.rewind(self.head.tree)
        now = self.undecided
        if now:  # its evidence is about another tree
            now.checks = []
            now.measurement = None
            now.proof = None
            now.review = None
            now.verdict = None
            now.reopened = True
        self.stretch = Stretch(start=len(self.iterations))
        self.ending = None
        if self.stop:
            self.stop = ev.Stopped("interrupted", moved.remark)

    def _rewind_files_changed(self) -> None:
        """If the head is the base or an earlier checkpoint, forget what was changed after it."""
        files: dict[str, None] = {}
        if self.head.tree == self.base.tree:
            self.files_changed = files
            self.claimed = ()
            return
        for iteration in self.iterations:
            if not iteration.checkpoint or iteration.undone:
                continue
            files.update(dict.fromkeys(iteration.checkpoint.files_changed))
            if iteration.checkpoint.version.tree == self.head.tree:
                self.files_changed = files
                self.claimed = iteration.checkpoint.claimed
                return

    def _resume(self, resumed: ev.Resumed) -> None:
        self.resumes.append(resumed)
        if self.stop and self.stop.reason != "interrupted":
            decided = len(self.iterations)
            if self.undecided:
                decided -= 1
            self.stretch = Stretch(start=decided)
            self._clear_obstacles()
        self._settle_usage()
        self.step = None
        # The new settings take effect after this, in `apply_lifecycle`.
        if resumed.settings != self.settings:
            self._forget(outdated_by(self.settings, resumed.settings, self.ending))
            self._clear_obstacles()  # the change may well be their cure

    def _revise(self, revised: ev.Revised) -> None:
        """Make the request a criterion. No judge has seen it, so their answers are forgotten."""
        self.task = replace(self.task, criteria=(*self.task.criteria, criterion_for(revised)))
        self.settings = replace(self.settings, max_iterations=revised.max_iterations, no_gate=False)
        self.known = KnownTrees(
            seen={self.base.tree, self.head.tree},
            passed=self.known.passed,
            failing=self.known.failing,
        )
        self.stretch = Stretch(start=len(self.iterations))
        self.ending = None
        self.moved = ev.Moved(self.head, ONE_MORE_CHANGE)
        if self.checklist:  # a classic loop's prompt has no criteria
            self.steering.append(revised.text)
        if self.accepted:  # its worktree is gone
            self.prepared = False

    def _clear_obstacles(self) -> None:
        """Forget whatever would stop the run, or hold it up, before it has tried again."""
        self.ending = None
        self.fault = None
        self.waiting = None
        self.stretch.unanswered = []

    def _forget(self, outdated: set[Outdated]) -> None:
        if "results" in outdated:
            self.baseline = None
            self.flaky = False
            self.flaky_tests = []
            self.known = KnownTrees(seen=self.known.seen)
        if "failures" in outdated:
            self.known.passed = {tree: True for tree, passed in self.known.passed.items() if passed}
        if "decision" in outdated:
            self._reopen_last_iteration(outdated)

    def _reopen_last_iteration(self, outdated: set[Outdated]) -> None:
        last = self.last
        if last is None:
            return
        if last.decision:
            if self.moved or self.search:  # the work may have left that iteration's tree
                return
            last.reopened = True
        last.decision = None
        last.proof = None
        last.verdict = None
        if "results" in outdated:
            last.checks = []
            last.reopened = True


def fold(events: Iterable[ev.Event]) -> State:
    """Build the state from a journal's events, of which the first starts the run."""
    first, *rest = events
    assert isinstance(first, ev.RunStarted)
    state = State(first)
    for event in rest:
        state.apply(event)
    return state
