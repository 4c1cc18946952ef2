"""Whatever agents, checks and users do, in whatever order, the rules keep their promises.

The model keeps its own account from the events alone, and never asks the state what is true.
"""

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import simulation as sim
from tilldone.journal import log
from tilldone.rules import events as ev
from tilldone.rules.evidence import Proof, VerifyResult
from tilldone.rules.state import fold
from tilldone.rules.steps import next_step
from tilldone.rules.stream import Fault
from tilldone.views.ralph_files import pages_of
from tilldone.views.run_view import view_of

FAULTS = [ev.Faulted("claude", Fault(kind, "Trouble.")) for kind in ("limit", "outage", "fatal")]
FLAKY = Proof(clean="failed", flaky=True)
AMENDED = [sim.AMENDED, sim.ONLY_AMENDED, sim.ALLOWED]
CHECKS = [sim.PASS] * 4 + [sim.fails("a"), sim.fails(""), VerifyResult(exit_code=0, timed_out=True)]
CHOICES = {
    "verify": ["check", "check", "other", None],
    "fierce": [False, False, True],
    "no_gate": [False, True],
    "allow": [(), ("t.py",)],
    "protect": [(), ("data",)],
    "max_iterations": [None, 1, 3, 30],
    "budget": [None, None, 100, 1000],
    "max_time": [None, None, 100, 1000],
    "on_mismatch": ["stop", "continue"],
    "fallback": [None, "codex"],
}


def troubles(role):
    return [ev.Unanswered(role, "no output"), ev.Unanswered(role, "spent", True), *FAULTS]


def any_attempt(random):
    pick = random.choice
    return sim.Attempt(
        tree=pick([None, None, "base", "a", "b"]),
        checks=(pick(CHECKS), pick(CHECKS)),
        promised=pick([True, False]),
        reported=pick([None, None, 0, 1]),
        blocked=pick([None] * 12 + ["No key."]),
        gutter=pick([False] * 8 + [True]),
        end=pick(["finished"] * 6 + ["crashed", "timed_out", "rotated", "gutter", "cut_off"]),
        notes=pick([None, "Notes."]),
        tokens=pick([0, 10, 90]),
        seconds=pick([0, 10, 90]),
        proof=pick([sim.HOLDS, sim.HOLDS, sim.CHEATED, FLAKY, *AMENDED]),
        review=pick([sim.DONE] * 8 + [sim.CLOSER, sim.NO_CLOSER] * 3 + troubles("verifier")),
        verdict=pick([sim.APPROVED, sim.REJECTED] * 6 + troubles("gate")),
    )


def meddle(run, random):
    """What a user may do at any instant."""
    match random.randrange(6):
        case 0:
            run.record(ev.Steered("Use the other API."))
        case 1:
            run.record(ev.Asked(random.choice(["stop", "go_on"])))
        case 2:
            run.record(ev.Moved(ev.Version("moved", random.choice("abm")), "Edited."))
        case 3:
            run.record(ev.Stopped("interrupted"))
        case _:
            resume(run, random)  # after a kill


def resume(run, random):
    name = random.choice(list(CHOICES))
    given = [value for value in CHOICES[name] if value is not None]
    run.resume(**random.choice([{}, {name: random.choice(given)}]))


class Account:
    def __init__(self, start):
        self.settings, self.criteria = start.settings, start.task.criteria
        self.tree, self.promised, self.baseline = "base", False, None
        self.checks, self.proofs, self.reviews, self.verdicts = {}, {}, {}, {}
        self.workers = self.tokens = 0
        self.shown = {}  # by tree: the amendments that its verdict was about
        self.proved = {}  # by tree: its proofs since its verdict
        self.latest, self.deciding = None, False

    def see(self, event):
        given = self.settings
        checked = (self.workers, self.tree, given.verify)
        match event:
            case ev.StepStarted("work"):
                assert self.workers < given.iteration_limit
                assert self.tokens < (given.budget or 10**9)
            case ev.StepStarted("review"):
                assert self.tree not in self.reviews
            case ev.StepStarted("gate"):
                self.require_a_new_question()
            case ev.Resumed(new):
                if new.verify != given.verify:
                    self.reviews, self.verdicts = {}, {}
                self.settings = new
            case ev.Baselined(check):
                self.baseline = check
            case ev.Progress(usage):
                self.tokens += usage.tokens
            case ev.Worked():
                self.workers, self.promised = self.workers + 1, event.claims.promised
                self.deciding = True
            case ev.Checkpointed(version) | ev.Moved(version):
                self.tree = version.tree
            case ev.Verified(check):
                self.checks[checked] = check
            case ev.Proved(proof):
                self.proofs[checked, given.allow, given.protect] = proof
                self.latest, self.deciding = proof, True
                self.proved.setdefault(self.tree, []).append(proof)
            case ev.Reviewed(review):
                self.reviews[self.tree] = review
            case ev.Gated(verdict):
                self.verdicts[self.tree] = verdict
                asked = self.deciding and self.latest
                self.shown[self.tree] = self.latest.amendments_to_judge if asked else []
                self.proved[self.tree] = []
            case ev.Decided():
                self.deciding = False
            case ev.Stopped("completed"):
                self.require_evidence(given, checked)

    def require_a_new_question(self):
        if self.tree in self.verdicts:
            assert any(proof.amendments for proof in self.proved[self.tree])

    def require_evidence(self, given, checked):
        if given.verify:
            assert self.checks[checked] == sim.PASS
            proof = self.proofs[checked, given.allow, given.protect]
            assert proof.holds
            if proof.objections_without_gate:
                assert self.verdicts[self.tree] == sim.APPROVED
                assert self.shown[self.tree] == proof.amendments_to_judge
        judged = given.fierce or not given.verify
        assert self.reviews[self.tree].done if judged else self.promised
        if judged or (not given.no_gate and (self.criteria or self.baseline.passed)):
            assert self.verdicts[self.tree] == sim.APPROVED


def play(random):
    chosen = {name: random.choice(values) for name, values in CHOICES.items()}
    criteria, baseline = random.choice([(), ("It parses",)]), random.choice(CHECKS[3:])
    run = sim.Simulation(criteria=criteria, baseline=baseline, **chosen)
    since_a_worker = 0
    for _ in range(200):
        if run.state.completed:
            break
        step = next_step(run.state)
        if step is None or random.random() < 0.06:
            (meddle if step else resume)(run, random)
            since_a_worker = 0
            continue
        since_a_worker = 0 if step == "work" else since_a_worker + 1
        assert since_a_worker < 50, "the rules spin"
        run.attempt = any_attempt(random)
        if step == "work" and random.random() < 0.1:
            run.attempt = random.choice(FAULTS)
        run.take(step)
    return run


@settings(max_examples=600)
@given(st.randoms(use_true_random=True))
def test_no_course_of_events_completes_without_evidence_passes_a_bound_or_spins(random):
    run = play(random)
    account = Account(run.events[0])
    for event in run.events:
        account.see(event)


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_a_journal_folds_to_the_same_state_and_every_view_can_show_it(random):
    run = play(random)
    events = [log.decode(log.encode(event)) for event in run.events]
    assert vars(fold(events)) == vars(run.state)
    state = fold(events[: random.randint(1, len(events))])
    assert view_of(state).record()["completed"] == state.completed
    assert ("RALPH-001 is done" in "\n".join(view_of(state).summary())) == state.completed
    assert all(list(lines) for lines in pages_of(state).values())


@settings(max_examples=100)
@given(st.randoms(use_true_random=True))
def test_left_alone_every_run_stops(random):
    run = play(random)
    for _ in range(1000):
        if not (step := next_step(run.state)):
            break
        run.attempt = any_attempt(random)
        run.take(step)
    assert run.state.stop
