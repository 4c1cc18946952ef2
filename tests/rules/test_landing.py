"""The landing policy, as tables and as properties of whole plans."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilldone.journal import log
from tilldone.rules import events as ev
from tilldone.rules import landing
from tilldone.rules.evidence import Amendment, Proof
from tilldone.rules.landing import (
    Candidate,
    Failure,
    GiveBack,
    GiveUp,
    Merge,
    NeededProof,
    RollBack,
)
from tilldone.rules.plan_state import PlanState
from tilldone.rules.settings import Settings
from tilldone.rules.state import State
from tilldone.rules.task import Task

BASE = ev.Version("base", "base")
PLACE = ev.Place(root="/", subdir="", base=BASE, branch="b", worktree="/")
SLOW = 10_000


def plan_of(tasks="abcdefgh", *events, **settings):
    """A task that is given as a letter has that letter in upper case as its check."""
    tasks = [Task(goal="", id=t, verify=t.upper()) if isinstance(t, str) else t for t in tasks]
    start = ev.PlanStarted(
        format=1, id="R", tasks=tuple(tasks), settings=Settings(**settings), place=PLACE
    )
    plan = PlanState(start)
    for event in events:
        plan.apply(event)
    return plan


def after(task):
    return ev.Version(task, task)


def merged(tasks, changed_checks=False):
    return [ev.Merged(task, after(task), changed_checks) for task in tasks]


def slow_plan(*events):
    """Six tasks have landed, and their checks are slow."""
    return plan_of("abcdefghij", *merged("abcdef"), ev.Landed(SLOW), *events)


@pytest.mark.parametrize(
    ("plan", "merged_tree", "checks"),
    [
        (plan_of("aj", *merged("a"), ev.Landed(1)), "other", "JA"),
        (plan_of("aj", *merged("a"), ev.Landed(1)), "offered", "A"),
        (slow_plan(), "other", "J"),
        (slow_plan(ev.RolledBack("B")), "other", "JB"),
        (slow_plan(*merged("g")), "other", "J"),
        (slow_plan(*merged("gh")), "other", "JABCDEFGH"),
    ],
)
def test_which_checks_a_candidate_needs(plan, merged_tree, checks):
    assert landing.checks_to_run(plan, Candidate("j", "offered", merged_tree)) == list(checks)


@pytest.mark.parametrize(
    ("earlier_changed", "candidate", "holdout", "proofs"),
    [
        (False, Candidate("b", "t", "other"), None, []),
        (False, Candidate("b", "t", "t"), "H", []),
        (False, Candidate("b", "t", "other"), "H", [NeededProof("B", after("a"), "H")]),
        (False, Candidate("b", "t", "t", True), "H", [NeededProof("A", after("a"))]),
        (True, Candidate("b", "t", "t"), "H", [NeededProof("B", BASE, "H")]),
    ],
)
def test_which_proofs_a_candidate_needs(earlier_changed, candidate, holdout, proofs):
    plan = plan_of("ab", *merged("a", earlier_changed), holdout=holdout)
    assert landing.proofs_to_give(plan, candidate) == proofs


CHANGED = Amendment(path="tests/x.py", kind="test_changed", test="test_x")


@pytest.mark.parametrize(
    ("proof", "agreed", "unjudged"),
    [
        (None, [], False),
        (Proof(), [], False),
        (Proof(changed_checks=("tests/x.py",)), [], True),
        (Proof(amendments=(CHANGED,)), [], True),
        (Proof(amendments=(CHANGED,), changed_checks=("tests/x.py",)), [CHANGED], False),
    ],
)
def test_when_a_task_has_changed_checks_unjudged(proof, agreed, unjudged):
    assert landing.has_unjudged_amendments(proof, agreed) == unjudged


def test_a_task_goes_back_once_for_an_amendment_that_its_gate_was_not_shown():
    def unseen(plan):
        proof = Proof(amendments=(CHANGED,))
        return landing.unseen_paths(plan, "b", proof, "A", ["tests/x.py", "Makefile"])

    assert unseen(plan_of("ab")) == ["Makefile"]
    assert unseen(plan_of("ab", no_gate=True)) == []
    assert unseen(plan_of("ab", ev.Returned("b", check=landing.never_run("A")))) == []


def test_a_task_answers_for_every_check_that_it_was_given_back_for():
    plan = plan_of("abc", ev.Returned("c", check="A"), ev.Returned("c", check="B"))
    assert plan.settings_of("c").verify == "( C ) && ( A ) && ( B )"


def test_the_second_new_stop_in_a_row_from_outside_halts_the_plan():
    def stop(task):
        return ev.TaskStopped(task, "blocked", outside=True)

    def halts(*events):
        return landing.with_halt(plan_of("abc", *events), stop("c")).halts

    resumed = ev.Resumed(Settings())
    assert halts(stop("a"))
    assert not halts()
    assert not halts(stop("a"), *merged("b"))
    assert not halts(stop("c"), resumed, stop("a"))
    assert not halts(stop("a"), resumed, stop("a"))


def test_a_plan_is_not_charged_for_sleep():
    assert plan_of("a", ev.Progress(at=100, slept=90)).seconds == 10


RETURNED = ev.Returned("j", ev.Moved(BASE, ""), "offered")


@pytest.mark.parametrize(
    ("events", "failing", "verdict"),
    [
        (merged("g"), "A", RollBack),
        (merged("g"), "G", RollBack),
        (merged("g"), "J", GiveBack),
        (merged("g"), None, GiveBack),
        ([], "A", GiveBack),
        ([ev.RolledBack("A"), *merged("g")], "A", GiveBack),
        ([RETURNED], "J", GiveBack),
        ([RETURNED, RETURNED], "J", GiveUp),
        ([RETURNED, RETURNED, *merged("g")], "A", RollBack),
    ],
)
def test_who_is_blamed_for_a_failure(events, failing, verdict):
    candidate = Candidate("j", "offered", "other")
    assert type(landing.judge(slow_plan(*events), candidate, Failure(failing, ""))) is verdict


def test_a_task_whose_dependency_was_rolled_back_waits():
    plan = plan_of(["a", Task(goal="", id="b", depends=("a",))], *merged("a"))
    assert [landing.readiness(plan, task) for task in "ab"] == ["merged", "ready"]
    plan.apply(ev.RolledBack("A"))
    assert [landing.readiness(plan, task) for task in "ab"] == ["ready", "waits"]


@pytest.mark.parametrize(
    ("reason", "faulted", "halts"),
    [
        ("budget_exhausted", False, True),
        ("interrupted", False, True),
        ("agent_error", True, True),
        ("agent_error", False, False),
        ("max_iterations", True, False),
    ],
)
def test_which_stops_halt_a_plan(reason, faulted, halts):
    plan = plan_of("ab", landing.stop_of_task("a", ev.Stopped(reason), agent_faulted=faulted))
    assert (landing.is_winding_down(plan), landing.may_start_tasks(plan)) == (halts, not halts)


@pytest.mark.parametrize(("action", "winds_down"), [("pause", False), ("stop", True)])
def test_no_task_starts_after_a_pause_or_a_stop(action, winds_down):
    plan = plan_of("a", ev.Asked(action))
    assert (landing.is_winding_down(plan), landing.may_start_tasks(plan)) == (winds_down, False)


def test_accepting_proves_each_command_once_against_the_checks_that_it_landed_under():
    tasks = [Task(goal="", id="a"), "b", Task(goal="", id="c", verify="B"), "d", "e", "f"]
    landings = [*merged("ab"), *merged("c", changed_checks=True), *merged("de"), ev.Landed(0)]
    assert landing.proofs_to_accept(plan_of(tasks, *landings, *merged("f"), holdout="H")) == {
        "a": NeededProof(None, BASE, "H"),
        "b": NeededProof("B", after("a")),
        "d": NeededProof("D", after("b")),
        "e": NeededProof("E", after("b")),
    }


@given(st.lists(st.none() | st.integers(0, 29), max_size=30), st.sampled_from([0, SLOW]))
def test_the_branch_is_never_red_and_only_those_who_break_a_check_are_given_up(breaks, seconds):
    """Task N breaks the check that `breaks[N]` numbers, if it is an earlier task's, every time."""
    names = [f"t{n}" for n in range(len(breaks))]
    broken_by = {f"t{n}": f"T{b}" for n, b in enumerate(breaks) if b is not None and b < n}
    plan, runs = plan_of(names), Counter()

    def first_failure(checks, tasks):
        runs.update(checks)
        broken = {broken_by.get(task) for task in tasks}
        return next((Failure(check, "") for check in checks if check in broken), None)

    def land():
        assert not first_failure(landing.merged_checks(plan), plan.merged)
        runs.subtract(landing.merged_checks(plan))
        plan.apply(ev.Landed(seconds))

    for _ in range(40 * len(names) + 1):
        task = next((t for t in names if t not in plan.merged and t not in plan.failed), None)
        if task:
            candidate = Candidate(task, "offered", "other")
            failure = first_failure(landing.checks_to_run(plan, candidate), [*plan.merged, task])
            verdict = landing.judge(plan, candidate, failure)
        elif plan.batch:
            verdict = landing.judge_sweep(first_failure(landing.checks_to_sweep(plan), plan.merged))
        else:
            break
        match verdict:
            case None:
                land()
            case Merge():
                plan.apply(ev.Merged(task, after(task)))
                if verdict.closes_batch:
                    land()
            case GiveBack():
                plan.apply(ev.Returned(task, ev.Moved(BASE, ""), "offered", verdict.check))
            case GiveUp():
                plan.apply(verdict.stop)
            case RollBack():
                assert verdict.check not in plan.suspects
                plan.apply(ev.RolledBack(verdict.check))
    assert plan.landed + len(plan.failed) == len(names)
    assert all(broken_by[task].lower() in plan.merged for task in plan.failed)
    if seconds and not broken_by:
        assert runs.total() <= 5 * len(names)


@pytest.mark.parametrize(
    ("stored", "heard_by"),
    [
        (b'{"type":"steered","text":"use teal"}', "ab"),
        (b'{"type":"steered","text":"use teal","task":"b"}', "b"),
        (b'{"type":"steered","text":"For task b only: use teal"}', "b"),
        (b'{"type":"steered","text":"For task z only: use teal"}', "ab"),
        (b'{"type":"steered","text":"For task b only: use teal","task":"a"}', "a"),
    ],
)
def test_steering_reaches_its_addressee_once_also_from_a_released_journal(stored, heard_by):
    event = log.decode(stored)
    plan = plan_of("ab", event)
    for task in plan.start.tasks:
        state = State(ev.RunStarted(format=1, id="R", task=task, settings=Settings(), place=PLACE))
        news = list(plan.news_for(state))
        assert [each.text for each in news] == [event.text] * (task.id in heard_by)
        state.apply(event)
        assert not list(plan.news_for(state))
